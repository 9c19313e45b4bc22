// Quantities such as `500m` and `1.5Gi`, with exact arithmetic.
import { fail, func, instanceOf, INT, method, ordering, STRING, type Overload } from '../overload.ts';
import { CannotEvaluate, Opaque } from '../values.ts';

const NANO = 10n ** 9n;
const MAX_INT = 2n ** 63n - 1n;
const MAX_DIGITS = 1000;
const POWERS: Record<string, number> = { n: -9, u: -6, m: -3, '': 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

class Quantity extends Opaque {
  readonly type = 'kubernetes.Quantity';
  /** In billionths, which is as fine as a quantity gets. */
  readonly nanos: bigint;
  /** The server goes by how it was written: `1k` is an integer to it, and `1000m` and `1.5Gi` are not. */
  readonly isInteger: boolean;

  constructor(nanos: bigint, writtenWhole: boolean) {
    super();
    this.nanos = nanos;
    this.isInteger = writtenWhole && BigInt.asIntN(64, nanos / NANO) === nanos / NANO;
  }
  equals(other: this): boolean {
    return this.nanos === other.nanos;
  }
}

function parse(text: string): Quantity | undefined {
  const parts = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|[eE]([+-]?\d+)|([numkMGTPE]?))$/.exec(text);
  if (!parts || text === '') return undefined;
  const [, sign, padded = '', fraction = '', binary, exponent, suffix = ''] = parts;
  const whole = padded.replace(/^0+/, '') || '0';
  const bits = binary ? 10 * ('KMGTPE'.indexOf(binary) + 1) : 0;
  const scale = Number(exponent ?? POWERS[suffix]) - fraction.length;
  if (Math.abs(scale) + whole.length > MAX_DIGITS) throw new CannotEvaluate('a quantity has over 1,000 digits');
  // The server keeps a quantity as an integer only if the count of its digits shows that it fits one.
  const fits = binary ? whole.length + (bits * 3) / 10 <= 14 : whole.length + fraction.length <= 18;
  const writtenWhole = fits && scale >= 0;
  if (!padded && !fraction && (!fits || scale < -9)) return undefined;

  const amount = (BigInt(whole + fraction) << BigInt(bits)) * 10n ** BigInt(Math.max(scale + 9, 0));
  const divisor = 10n ** BigInt(Math.max(-scale - 9, 0));
  const roundedUp = (amount + divisor - 1n) / divisor;
  const nanos = binary && roundedUp > MAX_INT * NANO ? MAX_INT * NANO : roundedUp;
  return new Quantity(sign === '-' ? -nanos : nanos, writtenWhole);
}

const QUANTITY = instanceOf(Quantity);

const arithmetic = (name: string, sign: bigint): Overload[] => [
  method(name, [QUANTITY, QUANTITY], (a, b) => new Quantity(a.nanos + sign * b.nanos, a.isInteger && b.isInteger)),
  method(name, [QUANTITY, INT], (a, b) => new Quantity(a.nanos + sign * b * NANO, a.isInteger)),
];

const signOf = ({ nanos }: Quantity): bigint => BigInt(Math.sign(Number(nanos)));

export const QUANTITIES: Overload[] = [
  func('quantity', [STRING], (text) => parse(text) ?? fail('the text is no quantity')),
  func('isQuantity', [STRING], (text) => parse(text) !== undefined),
  func('sign', [QUANTITY], signOf),
  method('isInteger', [QUANTITY], ({ isInteger }) => isInteger),
  method('asInteger', [QUANTITY], (q) => (q.isInteger ? q.nanos / NANO : fail('the quantity is no integer'))),
  method('asApproximateFloat', [QUANTITY], ({ nanos }) => Number(`${nanos}e-9`)),
  ...arithmetic('add', 1n),
  ...arithmetic('sub', -1n),
  ...ordering(QUANTITY, (a, b) => Number(a.nanos - b.nanos)),
];
