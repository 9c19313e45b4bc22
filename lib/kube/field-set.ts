// `metadata.managedFields`: the API server's record of who set which fields. This is the only file that knows how a
// step is spelt. Nothing here changes its arguments.
import { fromJson } from '../base/deep-json.ts';
import { canonical, isRecord, own, sameJson } from '../base/json.ts';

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

/** The step that puts a field itself in the set, beside what is below it. */
export const ITSELF = '.';

export const fieldStep = (name: string): string => `f:${name}`;
export const keysStep = (keys: Record<string, unknown>): string => `k:${canonical(keys)}`;
export const valueStep = (value: unknown): string => `v:${canonical(value)}`;
export const fieldPath = (...names: string[]): FieldPath => names.map(fieldStep);

export type Step =
  | { type: 'field'; name: string }
  | { type: 'keys'; keys: Record<string, unknown> }
  | { type: 'value'; value: unknown };

export const isFieldStep = (step: string): boolean => step.startsWith('f:');

/** Any client may write `managedFields`, so a step may have some other form. That gives nothing. */
export function readStep(step: string | undefined = ''): Step | undefined {
  const text = step.slice(2);
  if (isFieldStep(step)) return { type: 'field', name: text };
  try {
    if (step.startsWith('v:')) return { type: 'value', value: fromJson(text) };
    const keys = step.startsWith('k:') && fromJson(text);
    return isRecord(keys) ? { type: 'keys', keys } : undefined;
  } catch {
    return undefined;
  }
}

/** The step as this file spells it. Go escapes some characters in JSON that JavaScript does not. */
export function respelt(step: string): string {
  const read = readStep(step);
  return read?.type === 'keys' ? keysStep(read.keys) : read?.type === 'value' ? valueStep(read.value) : step;
}

/** The names of the fields on a path, without its list items. */
export const namesIn = (path: FieldPath): string[] => path.filter(isFieldStep).map((step) => step.slice(2));

export function stepsOf(set: FieldSet | undefined): string[] {
  const steps = set ? Object.keys(set) : [];
  return set && ITSELF in set ? steps.filter((step) => step !== ITSELF) : steps;
}

export const isLeaf = (set: FieldSet): boolean => stepsOf(set).length === 0;
/** Whether the field is owned as one value, so that its parts are not merged. */
export const isAtomic = (set: FieldSet | undefined): boolean => set !== undefined && Object.keys(set).length === 0;
/** Whether the field itself is in the set, and not only something below it. */
export const hasItself = (set: FieldSet): boolean => ITSELF in set || isLeaf(set);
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
      return [step, !isLeaf(all) && inner.some(isLeaf) ? { [ITSELF]: {}, ...all } : all];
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
  const read = readStep(step);
  if (read?.type === 'field') return isRecord(value) && own(value, read.name) !== undefined ? read.name : undefined;
  if (!read || !Array.isArray(value)) return undefined;
  const index = value.findIndex((item) =>
    read.type === 'keys' ? hasKeys(item, read.keys) : sameJson(item, read.value),
  );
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

/** The fields of an apply, with each list owned as a whole. */
export function fieldsOf(value: unknown): FieldSet {
  const entries = Object.entries(isRecord(value) ? value : {});
  return Object.fromEntries(entries.map(([name, inner]) => [fieldStep(name), fieldsOf(inner)]));
}

/** For people, as in `spec.ports[{"port":81}].name`. */
export const describePath = (path: FieldPath): string =>
  path
    .map((step) => (isFieldStep(step) ? `.${step.slice(2)}` : `[${step.slice(2)}]`))
    .join('')
    .slice(1);
