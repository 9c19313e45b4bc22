import { UserError } from '../base/errors.ts';
import { own } from '../base/json.ts';
import { expectList, expectOneOf, expectOptions, expectText } from '../manifest/expect.ts';
import type { CrdSchema, Validation } from './crd-types.ts';

const LIST_TYPE = 'x-kubernetes-list-type';
const LIST_KEYS = 'x-kubernetes-list-map-keys';
const MAP_TYPE = 'x-kubernetes-map-type';
const EMBEDDED = 'x-kubernetes-embedded-resource';
const VALIDATIONS = 'x-kubernetes-validations';
const FOR_OTHER_TOOLS = ['id', 'deprecated', 'examples'];
const KEYS = [
  'description',
  'title',
  'example',
  LIST_TYPE,
  LIST_KEYS,
  MAP_TYPE,
  EMBEDDED,
  VALIDATIONS,
  ...FOR_OTHER_TOOLS,
];

export function checkValidations(value: unknown, what: string): Validation[] {
  return expectList(value, what, (entry, place) => {
    const known = ['rule', 'message', 'messageExpression', 'reason', 'fieldPath', 'optionalOldSelf'];
    const given = expectOptions(entry, place, known);
    return { ...given, rule: expectText(given.rule, `${place}.rule`, 'a string of CEL', (text) => text.trim() !== '') };
  });
}

function isScalar(schema: CrdSchema): boolean {
  return schema.type !== 'object' && schema.type !== 'array';
}

function checkList(schema: CrdSchema, path: string): void {
  const { items } = schema;
  if (!items) throw new UserError(`${path} has ${LIST_TYPE} or ${LIST_KEYS}, but is no list. Put it on the z.array.`);
  const type = expectOneOf(schema[LIST_TYPE], `${path}'s ${LIST_TYPE}`, ['atomic', 'set', 'map']);
  if (type !== 'atomic' && items.nullable)
    throw new UserError(`${path} is a ${type}, so its items cannot be nullable.`);
  if (type === 'set' && items.type === 'object') items[MAP_TYPE] ??= 'atomic';
  if (type !== 'map') {
    if (schema[LIST_KEYS]) throw new UserError(`${path} has ${LIST_KEYS}, so its ${LIST_TYPE} must be "map".`);
    return;
  }
  const keys = expectList(schema[LIST_KEYS] ?? [], `${path}'s ${LIST_KEYS}`, expectText);
  if (keys.length === 0) throw new UserError(`${path} is a map. Name its items' key fields in ${LIST_KEYS}.`);
  for (const key of keys) {
    const field = own(items.properties, key);
    if (!field || !isScalar(field) || field.nullable || !(items.required?.includes(key) || 'default' in field)) {
      throw new UserError(
        `${path}[*].${key} is a merge key, so it must be a string, number or boolean field that is required or has a default.`,
      );
    }
  }
}

/** Adds what `.describe()` and `.meta()` say of the field at `path`. */
export function applyMeta(schema: CrdSchema, meta: unknown, path: string): CrdSchema {
  const given = expectOptions(meta, `${path}'s .meta()`, KEYS);
  for (const [key, value] of Object.entries(given)) {
    if (value === undefined || FOR_OTHER_TOOLS.includes(key)) continue;
    if (key === VALIDATIONS) schema[key] = [...(schema[key] ?? []), ...checkValidations(value, `${path}'s ${key}`)];
    else schema[key] = structuredClone(value);
  }
  if (schema[LIST_KEYS]) schema[LIST_TYPE] ??= 'map';
  if (schema[LIST_TYPE]) checkList(schema, path);
  if (schema[MAP_TYPE]) expectOneOf(schema[MAP_TYPE], `${path}'s ${MAP_TYPE}`, ['atomic', 'granular']);
  const forObjects = [MAP_TYPE, EMBEDDED].find((key) => schema[key]);
  if (forObjects && schema.type !== 'object') throw new UserError(`${path} has ${forObjects}, but is no object.`);
  return schema;
}
