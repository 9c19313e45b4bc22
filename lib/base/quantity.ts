// Kubernetes' quantities, such as `500m` and `1.5Gi`, read as the API server reads them.
import { UserError } from './errors.ts';

export const NANO = 10n ** 9n;
const MAX_INT = 2n ** 63n - 1n;
const MAX_DIGITS = 1000;
const POWERS: Record<string, number> = { n: -9, u: -6, m: -3, '': 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

interface ExactQuantity {
  /** In billionths, which is as fine as a quantity gets. */
  nanos: bigint;
  /** Whether the server would keep it as an integer, as it does `1k` but not `1000m` or `1.5Gi`. */
  writtenWhole: boolean;
}

/** Gives `'too long'` beyond 1,000 digits, so that a text such as `1e999999999` cannot use up the memory. */
export function readQuantity(text: string): ExactQuantity | 'malformed' | 'too long' {
  const parts = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|[eE]([+-]?\d+)|([numkMGTPE]?))$/.exec(text);
  if (!parts || text === '') return 'malformed';
  const [, sign, padded = '', fraction = '', binary, exponent, suffix = ''] = parts;
  const whole = padded.replace(/^0+/, '') || '0';
  const bits = binary ? 10 * ('KMGTPE'.indexOf(binary) + 1) : 0;
  const scale = Number(exponent ?? POWERS[suffix]) - fraction.length;
  if (Math.abs(scale) + whole.length > MAX_DIGITS) return 'too long';
  // The server keeps a quantity as an integer only if the count of its digits shows that it fits one.
  const fits = binary ? whole.length + (bits * 3) / 10 <= 14 : whole.length + fraction.length <= 18;
  const writtenWhole = fits && scale >= 0;
  if (!padded && !fraction && (!fits || scale < -9)) return 'malformed';

  const amount = (BigInt(whole + fraction) << BigInt(bits)) * 10n ** BigInt(Math.max(scale + 9, 0));
  const divisor = 10n ** BigInt(Math.max(-scale - 9, 0));
  const roundedUp = (amount + divisor - 1n) / divisor;
  const nanos = binary && roundedUp > MAX_INT * NANO ? MAX_INT * NANO : roundedUp;
  return { nanos: sign === '-' ? -nanos : nanos, writtenWhole };
}

/** The number that is nearest to so many billionths. */
export function fromNanos(nanos: bigint): number {
  return Number(`${nanos}e-9`);
}

/**
 * The number that a Kubernetes quantity stands for: 0.5 for `'500m'`, and 1024 for `'1Ki'`. A number is given back as
 * it is. Beyond 2^53, which is `'8Pi'`, the result is rounded. Throws if the value is not a quantity.
 */
export function parseQuantity(text: string | number): number {
  if (Number.isFinite(text)) return text as number;
  // The server takes a bare suffix such as `Mi` for zero. In a function, it means that the number was left out.
  const exact = typeof text === 'string' && /^[+-]?\.?\d/.test(text) ? readQuantity(text) : 'malformed';
  if (exact === 'malformed') {
    throw new UserError(
      `${shown(text)} is not a quantity. Write a number, with no spaces, and at most one suffix (n, u, m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi or Ei), such as '500m' or '1.5Gi'.`,
    );
  }
  const number = exact === 'too long' ? Infinity : fromNanos(exact.nanos);
  if (Number.isFinite(number)) return number;
  throw new UserError(`The quantity ${shown(text)} does not fit a number. Use fewer digits or a smaller exponent.`);
}

function shown(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.length > 40 ? `${value.slice(0, 40)}…` : value);
  return typeof value === 'object' && value !== null ? 'An object' : String(value);
}
