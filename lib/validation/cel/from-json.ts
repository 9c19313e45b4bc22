// An object's JSON as CEL values. The schema decides the types: 1 may be a double, and a string a timestamp.
import { isRecord, own } from '../../base/json.ts';
import { parseDurationFormat } from '../formats.ts';
import { typeOf } from '../keywords.ts';
import { fieldSchema, identity, itemKey, type JsonObject, type Schema } from '../schema.ts';
import { callStandard } from './standard.ts';
import { CannotEvaluate, equal, itemIdentity, Opaque, schemaOf, type Value } from './values.ts';

const TEXT: Schema = { type: 'string' };
/** What a rule can read of any resource, whatever its schema says. */
const RESOURCE_FIELDS: Record<string, Schema> = {
  apiVersion: TEXT,
  kind: TEXT,
  metadata: { type: 'object', properties: { name: TEXT, generateName: TEXT } },
};
const ESCAPES: Record<string, string> = { underscores: '__', dot: '.', dash: '-', slash: '/' };

/** An object with named fields, each converted when it is read. */
export class Fields extends Opaque {
  readonly type = 'object';
  readonly json: JsonObject;
  readonly #schema: Schema;

  constructor(json: JsonObject, schema: Schema) {
    super();
    this.json = json;
    this.#schema = schema;
  }

  /** `written` is as in a rule, where `x-y` is `x__dash__y` and `if` is `__if__`. A field that is null is absent. */
  get(written: string): Value | undefined {
    const name = written.replace(/__([a-z]+)__/g, (_, word: string) => own(ESCAPES, word) ?? word);
    const schema = this.#schemaOf(name);
    if (!schema) throw new CannotEvaluate(`the schema has no field ${name}`);
    const value = own(this.json, name) ?? undefined;
    return value === undefined ? undefined : fromJson(value, schema);
  }

  equals(other: this): boolean {
    const fields = Object.entries(this.json);
    if (fields.length !== Object.keys(other.json).length) return false;
    return fields.every(([name, value]) => {
      const [schema, theirs] = [this.#schemaOf(name), own(other.json, name)];
      return theirs !== undefined && equal(fromJson(value, schema), fromJson(theirs, schema));
    });
  }

  #schemaOf(name: string): Schema | undefined {
    const declared = own(this.#schema.properties, name);
    const standard = this.#schema['x-kubernetes-embedded-resource'] && own(RESOURCE_FIELDS, name);
    if (!standard) return declared;
    return { ...standard, properties: { ...declared?.properties, ...standard.properties } };
  }
}

export function fromJson(value: unknown, schema: Schema = {}): Value {
  if (typeof value === 'string') return schema.type === 'string' ? fromString(value, schema.format) : value;
  if (typeOf(value) === 'integer') return schema.type === 'number' ? Number(value) : BigInt(value as number);
  if (Array.isArray(value)) return fromList(value, schema);
  if (!isRecord(value)) return value as Value;
  if (schema.type === 'object' && !schema.additionalProperties) return new Fields(value, schema);
  const map = new Map(Object.entries(value).map(([key, each]) => [key, fromJson(each, fieldSchema(schema, key))]));
  schemaOf.set(map, schema);
  return map;
}

function fromString(text: string, format: string | undefined): Value {
  switch (format) {
    case 'byte':
      return new Uint8Array(Buffer.from(text, 'base64'));
    case 'date':
      return callStandard('timestamp', [`${text}T00:00:00Z`]);
    case 'date-time':
      return callStandard('timestamp', [text]);
    case 'duration':
      return callStandard('duration', [`${parseDurationFormat(text)}ns`]);
    default:
      return text;
  }
}

function fromList(json: unknown[], schema: Schema): Value[] {
  const items = json.map((item) => fromJson(item, schema.items));
  schemaOf.set(items, schema);
  const type = schema['x-kubernetes-list-type'];
  if (type === 'set' || type === 'map') {
    itemIdentity.set(items, (item) =>
      type === 'map' && item instanceof Fields ? itemKey(item.json, schema) : identity(plain(item)),
    );
  }
  return items;
}

function plain(value: Value): unknown {
  if (value instanceof Fields) return value.json;
  if (value instanceof Map) return Object.fromEntries([...value].map(([key, each]) => [String(key), plain(each)]));
  if (Array.isArray(value)) return value.map(plain);
  if (value instanceof Uint8Array) return [...value];
  return typeof value === 'object' && value !== null ? callStandard('string', [value]) : value;
}
