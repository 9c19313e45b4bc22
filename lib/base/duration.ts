import { UserError } from './errors.ts';

const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;
const WHOLE = new RegExp(`^(?:${PART.source})+$`);

/** Milliseconds in a duration such as `500ms` or `1h30m`. `what` names the setting in the error. */
export function parseDuration(value: unknown, what: string): number {
  if (typeof value !== 'string' || !WHOLE.test(value)) {
    const shown = typeof value === 'string' ? JSON.stringify(value) : String(value);
    throw new UserError(
      `${what} is ${shown}, which is not a duration. Write a string with a unit (ms, s, m, h or d), such as '500ms', '5m' or '1h30m'.`,
    );
  }
  let total = 0;
  for (const [, amount, unit] of value.matchAll(PART)) total += Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS];
  return Math.min(Math.round(total), Number.MAX_SAFE_INTEGER);
}

/** The two largest units of a duration, for people: `1h30m`, `250ms`. */
export function formatDuration(ms: number): string {
  const parts: string[] = [];
  let left = Math.round(ms);
  for (const [unit, size] of Object.entries(UNIT_MS)) {
    const amount = Math.floor(left / size);
    if (amount > 0 || parts.length > 0) parts.push(amount > 0 ? `${amount}${unit}` : '');
    left %= size;
  }
  return parts.slice(0, 2).join('') || '0s';
}
