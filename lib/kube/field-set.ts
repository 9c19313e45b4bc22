// `metadata.managedFields`: the API server's record of who set which fields. Nothing here changes its arguments.
import { canonical, isRecord, own } from '../base/json.ts';

/**
 * A set of fields, in the server's `fieldsV1` form. A step is `f:NAME` for a field, `k:KEYS` for the list item with these
 * keys, or `v:VALUE` for an item of a set. A step with nothing below it, or with `.` below it, is itself in the set.
 */
export interface FieldSet {
  [step: string]: FieldSet;
}

export type FieldPath = string[];

export interface ManagedFields {
  manager: string;
  operation: 'Apply' | 'Update';
  apiVersion?: string;
  subresource?: string;
  time?: string;
  fieldsType?: 'FieldsV1';
  fieldsV1: FieldSet;
}

export function managedFieldsOf({ managedFields }: Record<string, unknown>): ManagedFields[] {
  if (!Array.isArray(managedFields)) return [];
  return managedFields.filter(
    (entry): entry is ManagedFields => isRecord(entry) && typeof entry.manager === 'string' && isRecord(entry.fieldsV1),
  );
}

/** Whether the entry is this manager's last apply to the object itself. */
export const isApplyOf = (entry: ManagedFields, manager: string): boolean =>
  entry.manager === manager && entry.operation === 'Apply' && !entry.subresource;

export const fieldPath = (...names: string[]): FieldPath => names.map((name) => `f:${name}`);
export const stepsOf = (set: FieldSet | undefined): string[] => Object.keys(set ?? {}).filter((step) => step !== '.');
export const isLeaf = (set: FieldSet): boolean => stepsOf(set).length === 0;
export const below = (set: FieldSet | undefined, path: FieldPath): FieldSet | undefined =>
  path.reduce((inner, step) => own(inner, step), set);
export const setOf = (path: FieldPath): FieldSet =>
  path.reduceRight<FieldSet>((inner, step) => ({ [step]: inner }), {});

export function union(sets: FieldSet[]): FieldSet {
  const steps = new Set(sets.flatMap((set) => Object.keys(set)));
  return Object.fromEntries(
    [...steps].map((step) => {
      const inner = sets.flatMap((set) => own(set, step) ?? []);
      const all = inner.length === 1 ? inner[0]! : union(inner);
      return [step, !isLeaf(all) && inner.some(isLeaf) ? { '.': {}, ...all } : all];
    }),
  );
}

/** The set without this field and all that is below it. */
export function without(set: FieldSet, [step, ...rest]: FieldPath): FieldSet {
  const { [step!]: inner, ...others } = set;
  if (!inner || (rest.length > 0 && isLeaf(inner))) return set;
  const left = rest.length > 0 ? without(inner, rest) : {};
  return Object.keys(left).length > 0 ? { ...others, [step!]: left } : others;
}

/** Whether the list item has these keys. A function may leave out a key that has a default, as a port's protocol. */
export function hasKeys(item: unknown, keys: Record<string, unknown>): boolean {
  if (!isRecord(item)) return false;
  return Object.entries(keys).every(([name, value]) =>
    Object.hasOwn(item, name) ? item[name] === value : name !== 'protocol' || value === 'TCP',
  );
}

/** The key of a field in an object, or the index of an item in a list. Nothing if it is not there. */
export function placeOf(value: unknown, step: string): string | number | undefined {
  const text = step.slice(2);
  if (step.startsWith('f:')) return isRecord(value) && own(value, text) !== undefined ? text : undefined;
  if (!Array.isArray(value) || !/^[kv]:/.test(step)) return undefined;
  const id = JSON.parse(text) as Record<string, unknown>;
  const index = value.findIndex((item) => (step[0] === 'k' ? hasKeys(item, id) : canonical(item) === canonical(id)));
  return index < 0 ? undefined : index;
}

export function stepInto(value: unknown, step: string): unknown {
  const place = placeOf(value, step);
  return place === undefined ? undefined : (value as Record<string | number, unknown>)[place];
}

export const valueAt = (value: unknown, path: FieldPath): unknown => path.reduce(stepInto, value);

/** Whether the body has every field of the set, so that an apply of it drops none. */
export function givesAll(body: unknown, set: FieldSet): boolean {
  return stepsOf(set).every((step) => {
    const value = stepInto(body, step);
    return value !== undefined && givesAll(value, set[step]!);
  });
}

/** For people, as in `spec.ports[{"port":81}].name`. */
export const describePath = (path: FieldPath): string =>
  path
    .map((step) => (step.startsWith('f:') ? `.${step.slice(2)}` : `[${step.slice(2)}]`))
    .join('')
    .slice(1);
