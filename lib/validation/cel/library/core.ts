// Equality, types and optionals, and the conversions in which the CEL library differs from the API server.
import { ANY, DOUBLE, fail, func, instanceOf, INT, method, STRING, type Overload } from '../overload.ts';
import { callStandard } from '../standard.ts';
import { equal, Opaque, Optional, schemaOf, TypeName, typeName, type Value } from '../values.ts';

const OPTIONAL = instanceOf(Optional);

function isZero(value: Value): boolean {
  // To the server, a list or map of the object's own is never zero.
  if (schemaOf.has(value as object)) return false;
  if (value instanceof Map) return value.size === 0;
  if (Array.isArray(value) || value instanceof Uint8Array) return value.length === 0;
  if (typeof value !== 'object' || value === null) return !value;
  return !(value instanceof Opaque) && ['0', '0s'].includes(callStandard('string', [value]) as string);
}

/** The library takes what JavaScript takes, such as an empty string for 0. */
const fromText = (name: string, syntax: RegExp): Overload =>
  func(name, [STRING], (text) => (syntax.test(text) ? callStandard(name, [text]) : fail(`the text is no ${name}`)));

/** Go writes an exponent for smaller numbers than JavaScript does, and with two digits. */
function showDouble(value: number): string {
  const size = Math.abs(value);
  if (size === Infinity) return value > 0 ? '+Inf' : '-Inf';
  return size >= 1e6 || (size > 0 && size < 1e-4) ? value.toExponential().replace(/e(.)(\d)$/, 'e$10$2') : `${value}`;
}

export const CORE: Overload[] = [
  func('_==_', [ANY, ANY], equal),
  func('_!=_', [ANY, ANY], (a, b) => !equal(a, b)),
  func('type', [ANY], (value) => new TypeName(typeName(value))),
  func('dyn', [ANY], (value) => value),

  fromText('int', /^[+-]?\d+$/),
  fromText('uint', /^\d+$/),
  fromText('double', /^[+-]?((\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?|Infinity)$|^NaN$/),
  fromText('duration', /\d/),
  func('string', [DOUBLE], showDouble),
  func('timestamp', [INT], (seconds) => callStandard('timestamp', [new Date(Number(seconds) * 1000).toISOString()])),

  func('optional.of', [ANY], (value) => new Optional(value)),
  func('optional.ofNonZeroValue', [ANY], (value) => new Optional(isZero(value) ? undefined : value)),
  func('optional.none', [], () => new Optional()),
  method('hasValue', [OPTIONAL], ({ value }) => value !== undefined),
  method('value', [OPTIONAL], ({ value }) => (value === undefined ? fail('the optional has no value') : value)),
];
