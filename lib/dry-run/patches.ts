// Kubernetes' kinds of patch, worked out without a server. Nothing here changes its arguments.
import { isDeepStrictEqual } from 'node:util';
import { isRecord, own } from '../base/json.ts';

type Fields = Record<string, unknown>;

/** RFC 7386. */
export function mergePatched(current: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return patch;
  const fields = new Map(Object.entries(isRecord(current) ? current : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) fields.delete(key);
    else fields.set(key, mergePatched(fields.get(key), value));
  }
  return Object.fromEntries(fields);
}

/** The merge patch that turns one object into the other. */
export function mergePatchBetween(before: Fields, after: Fields): Fields {
  const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])];
  return Object.fromEntries(
    keys.flatMap((key) => {
      const [from, to] = [own(before, key), own(after, key)];
      if (isDeepStrictEqual(from, to)) return [];
      return [[key, isRecord(from) && isRecord(to) ? mergePatchBetween(from, to) : (to ?? null)]];
    }),
  );
}

/** The fields by which built-in kinds tell a list's items apart. Only the server knows which list has which. */
const ITEM_KEYS = ['uid', 'mountPath', 'containerPort', 'port', 'name', 'type'];

/**
 * An estimate of a strategic patch or an apply. `owned` is the `fieldsV1` of the manager's last apply: what it had
 * and no longer gives is removed. With `keyed`, lists are merged by item even where `owned` does not say so.
 */
export function merged(current: unknown, given: unknown, owned: Fields | undefined, keyed: boolean): unknown {
  if (owned && Object.keys(owned).length === 0) current = undefined;
  if (Array.isArray(given)) return mergedItems(Array.isArray(current) ? current : [], given, owned ?? {}, keyed);
  if (!isRecord(given)) return given;
  const fields = new Map(Object.entries(isRecord(current) && given.$patch !== 'replace' ? current : {}));
  for (const [key, value] of fields) {
    const ours = own(owned, `f:${key}`) as Fields | undefined;
    if (!ours || Object.hasOwn(given, key)) continue;
    const rest = typeof value === 'object' && merged(value, Array.isArray(value) ? [] : {}, ours, keyed);
    if (rest && Object.keys(rest).length > 0) fields.set(key, rest);
    else fields.delete(key);
  }
  for (const [key, value] of Object.entries(given)) {
    if (/^\$(patch$|retainKeys$|setElementOrder\/|deleteFromPrimitiveList\/)/.test(key)) continue;
    const ours = own(owned, `f:${key}`) as Fields | undefined;
    if (value === null || (isRecord(value) && value.$patch === 'delete')) fields.delete(key);
    else fields.set(key, merged(fields.get(key), value, ours, keyed || key === 'metadata'));
  }
  return Object.fromEntries(fields);
}

function mergedItems(current: unknown[], given: unknown[], owned: Fields, keyed: boolean): unknown[] {
  const slots = Object.keys(owned).filter((slot) => slot.startsWith('k:'));
  const all = [...current, ...given];
  const key = ITEM_KEYS.find((each) => all.every((item) => isRecord(item) && Object.hasOwn(item, each)));
  if (!key || !(keyed || slots.length > 0)) return given;
  const [had, wanted] = [current as Fields[], given as Fields[]];
  const kept = had.flatMap((item) => {
    const slot = slots.find((each) => isDeepStrictEqual(mergePatched(item, JSON.parse(each.slice(2))), item));
    const change = wanted.find((each) => each[key] === item[key]);
    if (!change) return slot ? [] : [item];
    return change.$patch === 'delete' ? [] : [merged(item, change, slot ? (owned[slot] as Fields) : undefined, keyed)];
  });
  return [...kept, ...wanted.filter((item) => !item.$patch && !had.some((each) => each[key] === item[key]))];
}

/** The `fieldsV1` of an apply, with each list owned as a whole. */
export function fieldsOf(value: unknown): Fields {
  const entries = Object.entries(isRecord(value) ? value : {});
  return Object.fromEntries(entries.map(([key, inner]) => [`f:${key}`, fieldsOf(inner)]));
}
