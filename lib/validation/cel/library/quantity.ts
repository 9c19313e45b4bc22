// Quantities such as `500m` and `1.5Gi`, with exact arithmetic.
import { fromNanos, NANO, readQuantity } from '../../../base/quantity.ts';
import { fail, func, instanceOf, INT, method, ordering, STRING, type Overload } from '../overload.ts';
import { CannotEvaluate, Opaque } from '../values.ts';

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
  const exact = readQuantity(text);
  if (exact === 'too long') throw new CannotEvaluate('a quantity has over 1,000 digits');
  return exact === 'malformed' ? undefined : new Quantity(exact.nanos, exact.writtenWhole);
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
  method('asApproximateFloat', [QUANTITY], ({ nanos }) => fromNanos(nanos)),
  ...arithmetic('add', 1n),
  ...arithmetic('sub', -1n),
  ...ordering(QUANTITY, (a, b) => Number(a.nanos - b.nanos)),
];
