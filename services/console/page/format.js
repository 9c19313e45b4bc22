const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (n) => n.toLocaleString('en');

export const amount = (n) => (n >= 100 ? COMPACT.format(n) : String(Number(n.toFixed(1))));

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export function span(ms) {
  const [size, unit] = [
    [86_400_000, 'd'],
    [3_600_000, 'h'],
    [60_000, 'min'],
    [1000, 's'],
  ].find(([size]) => ms >= size) ?? [1, 'ms'];
  const n = ms / size;
  return `${n < 10 ? Number(n.toFixed(1)) : Math.round(n)} ${unit}`;
}

/** Both times are the instance's, so the browser's clock does not matter. */
export function relative(at, now) {
  const ms = Math.round(Math.abs(at - now) / 1000) * 1000;
  return ms === 0 ? 'now' : at > now ? `in ${span(ms)}` : `${span(ms)} ago`;
}

export const total = (items, pick) => items.reduce((sum, item) => sum + pick(item), 0);
