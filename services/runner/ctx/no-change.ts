import { canonical, digest, isRecord, own } from '../../../lib/base/json.ts';
import type { Stored } from '../../../lib/store/store.ts';

/** Proofs that a write would change nothing. In doubt they say no, and the write is sent. */

type Fields = Record<string, unknown>;

const equal = (a: unknown, b: unknown): boolean => a === b || (typeof a === 'object' && canonical(a) === canonical(b));
const isEmpty = (value: unknown): boolean =>
  typeof value === 'object' && value !== null && Object.keys(value).length === 0;

export function mergeChangesNothing(patch: unknown, current: unknown): boolean {
  if (patch === null) return current === undefined;
  if (!isRecord(patch)) return current !== undefined && equal(patch, current);
  // An empty object can say something, as `emptyDir: {}` does.
  if (current === undefined ? isEmpty(patch) : !isRecord(current)) return false;
  return Object.entries(patch).every(([key, value]) => mergeChangesNothing(value, own(current as Fields, key)));
}

/**
 * Whether the server left out a value that was written, as it does with a field that its schema lacks. It also leaves
 * out empty values, and the parts of a condition that a kind's own conditions do not have; those do not count.
 */
export function pruned(write: unknown, result: unknown): boolean {
  if (typeof write !== 'object' || write === null) return !!write && result === undefined;
  if (Array.isArray(write)) {
    if (!Array.isArray(result)) return write.length > 0;
    return write.length === result.length && write.some((item, index) => pruned(item, result[index]));
  }
  const kept = isRecord(result) ? result : undefined;
  return Object.entries(write).some(
    ([key, value]) => key !== 'conditions' && !key.startsWith('$') && pruned(value, own(kept, key)),
  );
}

/** True when the manager's last apply set exactly these fields, and they still have these values. */
export function applyChangesNothing(
  body: Record<string, unknown>,
  { object, applied }: Stored,
  manager: string,
): boolean {
  const { apiVersion, kind, metadata, ...content } = body;
  const { name, namespace, ...meta } = metadata as Record<string, unknown>;
  const wanted = isEmpty(meta) ? content : { ...content, metadata: meta };
  const fields = own(applied, manager);
  return fields ? holds(wanted, object, fields) : isEmpty(wanted);
}

function holds(wanted: unknown, actual: unknown, fields: Fields): boolean {
  const owned = Object.keys(fields).filter((key) => key !== '.');
  if (owned.length === 0) return actual === undefined ? isEmpty(wanted) : equal(wanted, actual);
  if (Array.isArray(wanted)) return Array.isArray(actual) && holdsItems(wanted, actual, fields, owned);
  if (!isRecord(wanted) || !isRecord(actual)) return false;
  const entries = Object.entries(wanted);
  return (
    entries.length === owned.length &&
    entries.every(([key, value]) => {
      const inner = own(fields, `f:${key}`);
      return isRecord(inner) && holds(value, own(actual, key), inner);
    })
  );
}

/** A list's items are owned by value (`v:`) or by their merge keys (`k:`), of which the server may default some. */
function holdsItems(wanted: unknown[], actual: unknown[], fields: Fields, owned: string[]): boolean {
  if (wanted.length !== owned.length || !owned.every((key) => /^[kv]:/.test(key))) return false;
  const slots = owned.map((key) => {
    const id: unknown = JSON.parse(key.slice(2));
    const matches = (item: unknown): boolean =>
      key.startsWith('k:') ? isRecord(item) && mergeChangesNothing(id, item) : equal(id, item);
    return { position: actual.findIndex(matches), fields: fields[key] as Fields };
  });
  // Order is part of what was applied, so the nth item wanted must be the nth item owned.
  slots.sort((a, b) => a.position - b.position);
  return slots.every(({ position, fields }, index) => position >= 0 && holds(wanted[index], actual[position], fields));
}

/**
 * A digest of the part of an object that a write touches. The server rewrites some values (`1000m` becomes `1`), so
 * comparing proves nothing; but the same write cannot change what it has already produced.
 */
export function touchedPart(write: unknown, { object, applied }: Stored, manager: string): string {
  const project = (shape: unknown, value: unknown): unknown =>
    isRecord(shape) && isRecord(value) && !Object.keys(shape).some((key) => key.startsWith('$'))
      ? Object.keys(shape).map((key) => project(shape[key], own(value, key)))
      : value;
  return digest([object.metadata.uid, project(write, object), own(applied, manager)]);
}
