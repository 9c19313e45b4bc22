// Turns a zod schema into a structural OpenAPI schema. zod's own JSON Schema output is not structural, and it drops
// what it cannot say in silence.
import { z } from 'zod';
import { UserError } from '../base/errors.ts';
import { addPattern, applyChecks, cannotSay, escapePattern, toRe2, USE_CEL } from './crd-checks.ts';
import { applyMeta } from './crd-meta.ts';
import type { CrdSchema } from './crd-types.ts';

type Schema = z.core.$ZodType;

const FREE_FORM = 'x-kubernetes-preserve-unknown-fields';
const IN_FUNCTION = 'Objects reach the function as on the wire, so convert them there';
const INSTEAD: Partial<Record<string, string>> = {
  date: 'Use z.iso.datetime()',
  bigint: 'Use z.int() or z.string()',
  map: 'Use z.record(z.string(), …)',
  set: "Use z.array(…).meta({ 'x-kubernetes-list-type': 'set' })",
  tuple: 'Use z.array() or z.object()',
  intersection: 'Use .extend()',
  null: 'Use .nullable() on another type',
  catch: 'Use .default()',
  custom: USE_CEL,
  pipe: IN_FUNCTION,
  transform: IN_FUNCTION,
};

/** Whether a field may be left out, because it is optional or has a default. */
export function isOptional(schema: Schema): boolean {
  return schema._zod.optin !== undefined;
}

function typeOfValue(value: unknown): string {
  return Number.isInteger(value) ? 'integer' : typeof value;
}

function choices(all: readonly unknown[], path: string): CrdSchema {
  const values = [...new Set(all)].filter((value) => value !== null);
  const types = new Set(values.map(typeOfValue));
  if (types.has('number')) types.delete('integer');
  const nullable = all.includes(null) && { nullable: true };
  if (types.size === 2 && types.has('integer') && types.has('string')) {
    return { 'x-kubernetes-int-or-string': true, enum: values, ...nullable };
  }
  const [type = ''] = types;
  if (types.size !== 1 || !['string', 'integer', 'number', 'boolean'].includes(type)) {
    throw cannotSay(path, 'has choices that are not of one JSON type', 'Use strings alone, or numbers alone');
  }
  return { type, enum: values, ...nullable };
}

const anyOfPattern = (values: unknown[]): string =>
  `^(${values.map((value) => escapePattern(String(value))).join('|')})$`;

/** The API server holds null against `enum` even where it is nullable and listed, so the choices are said another way. */
function admitNull(schema: CrdSchema): CrdSchema {
  const { enum: values, ...rest } = schema;
  if (!schema.nullable || !values) return schema;
  if (schema.type === 'string') {
    addPattern(rest, anyOfPattern(values));
    return rest;
  }
  return { ...rest, allOf: [...(rest.allOf ?? []), { enum: values }] };
}

function union(options: CrdSchema[], path: string): CrdSchema {
  if (options.length === 1) return options[0]!;
  const nullable = options.some((option) => option.nullable) && { nullable: true };
  if (options.every((option) => option.enum)) {
    return {
      ...choices(
        options.flatMap((option) => option.enum!),
        path,
      ),
      ...nullable,
    };
  }
  const integer = options.find(({ type }) => type === 'integer');
  const strings = options.filter(({ type }) => type === 'string');
  const words = strings.every((option) => option.enum) ? strings.flatMap((option) => option.enum!) : undefined;
  if (!integer || integer.enum || strings.length !== options.length - 1 || (strings.length > 1 && !words)) {
    throw cannotSay(
      path,
      'is a union other than of literals, or of z.int() and z.string()',
      'Use one object with optional fields and a CEL rule, or z.unknown()',
    );
  }
  // Each remaining keyword binds one of the two types only, so they can stand side by side.
  const { type, format, ...limits } = {
    ...integer,
    ...(words ? { pattern: anyOfPattern(words) } : strings[0]),
  } as CrdSchema;
  return {
    'x-kubernetes-int-or-string': true,
    anyOf: [{ type: 'integer' }, { type: 'string' }],
    ...limits,
    ...nullable,
  };
}

function isFreeForm(schema: Schema): boolean {
  return schema._zod.def.type === 'unknown' || schema._zod.def.type === 'any';
}

function object(fields: [string, Schema][], path: string, parents: Schema[]): CrdSchema {
  const required = fields.filter(([, field]) => !isOptional(field)).map(([name]) => name);
  const properties = Object.fromEntries(
    fields.map(([name, field]) => [name, toCrdSchema(field, `${path}.${name}`, parents)]),
  );
  return { type: 'object', ...(fields.length > 0 && { properties }), ...(required.length > 0 && { required }) };
}

function map(values: Schema, path: string, parents: Schema[]): CrdSchema {
  if (isFreeForm(values)) return { type: 'object', [FREE_FORM]: true };
  return { type: 'object', additionalProperties: toCrdSchema(values, `${path}[*]`, parents) };
}

function shapeOf(schema: Schema, path: string, parents: Schema[]): CrdSchema {
  const def = (schema as z.core.$ZodTypes)._zod.def;
  if ('coerce' in def && def.coerce) throw cannotSay(path, 'uses z.coerce', IN_FUNCTION);
  switch (def.type) {
    case 'string':
    case 'number':
    case 'boolean':
      return { type: def.type };
    case 'template_literal':
      return { type: 'string', pattern: toRe2(schema._zod.pattern!, path) };
    case 'enum':
    case 'literal':
      return choices([...schema._zod.values!], path);
    case 'any':
    case 'unknown':
      return { [FREE_FORM]: true, nullable: true };
    case 'array':
      return { type: 'array', items: toCrdSchema(def.element, `${path}[*]`, parents) };
    case 'object': {
      const fields = Object.entries(def.shape);
      if (!def.catchall || def.catchall._zod.def.type === 'never') return object(fields, path, parents);
      if (fields.length === 0) return map(def.catchall, path, parents);
      if (isFreeForm(def.catchall)) return { ...object(fields, path, parents), [FREE_FORM]: true };
      throw cannotSay(path, 'has both fields and a typed catchall', 'Use z.looseObject(), or a z.record() in a field');
    }
    case 'record': {
      const { values, def: key, traits } = def.keyType._zod;
      if (key.type === 'string' && !key.checks?.length && !traits.has('$ZodCheck'))
        return map(def.valueType, path, parents);
      const names = values ?? (key.type === 'enum' ? Object.values((key as z.core.$ZodEnumDef).entries) : undefined);
      if (!names) throw cannotSay(path, "limits a record's keys", `Use z.string() for them. ${USE_CEL}`);
      const { required, ...fixed } = object(
        [...names].map((name) => [String(name), def.valueType]),
        path,
        parents,
      );
      return values && required && !('partial' in def && def.partial) ? { ...fixed, required } : fixed;
    }
    case 'union': {
      const options = def.options.filter((option) => option._zod.def.type !== 'null');
      const merged = union(
        options.map((option) => convert(option, path, parents)),
        path,
      );
      return options.length < def.options.length ? { ...merged, nullable: true } : merged;
    }
    case 'nullable':
      return { ...convert(def.innerType, path, parents), nullable: true };
    case 'default':
    case 'prefault': {
      const inner = convert(def.innerType, path, parents);
      const json = JSON.stringify(def.defaultValue) as string | undefined;
      if (json === undefined || json !== JSON.stringify(def.defaultValue)) {
        throw cannotSay(path, 'has a default that is not one fixed JSON value', 'Work it out in the function');
      }
      if (!z.safeParse(def.innerType, def.defaultValue).success) {
        throw new UserError(`${path} has a default that its own schema rejects. Change one of them.`);
      }
      return { ...inner, default: JSON.parse(json) };
    }
    case 'optional':
    case 'nonoptional':
    case 'readonly':
      return convert(def.innerType, path, parents);
    case 'lazy':
      return convert(def.getter(), path, parents);
    default:
      throw cannotSay(
        path,
        def.type === 'pipe' ? 'has a transform or pipe' : `is of type ${def.type}`,
        INSTEAD[def.type] ?? 'Use a JSON type',
      );
  }
}

/** A getter may make a new schema at each level, so recursion also shows as sheer depth. */
const DEEPEST = 200;

function convert(schema: Schema, path: string, parents: Schema[]): CrdSchema {
  if (parents.includes(schema) || parents.length > DEEPEST) {
    throw cannotSay(path.slice(0, 200), 'is recursive', 'Use z.unknown() or z.looseObject({}) for the nested part');
  }
  const converted = applyChecks(shapeOf(schema, path, [...parents, schema]), schema, path);
  return applyMeta(converted, z.globalRegistry.get(schema) ?? {}, path);
}

/** `path` names the field in errors. */
export function toCrdSchema(schema: Schema, path: string, parents: Schema[] = []): CrdSchema {
  return admitNull(convert(schema, path, parents));
}
