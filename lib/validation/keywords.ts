// The checks that a schema's keywords ask for. Messages never quote the value, which may be secret.
import { messageOf } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';
import { hasFormat } from './formats.ts';
import { RESOURCE_SCHEMA, resourceViolations } from './metadata.ts';
import { pattern } from './pattern.ts';
import { fieldSchema, identity, itemKey, showPath } from './schema.ts';
import type { JsonObject, Path, Schema, Violation } from './schema.ts';

type Report = (check: string, message: string, ...within: Path) => void;

export function typeOf(value: unknown): string {
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return 'integer';
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
}

function allowedTypes(schema: Schema): string[] | undefined {
  if (schema['x-kubernetes-int-or-string']) return ['integer', 'string'];
  return schema.type ? [schema.type] : undefined;
}

export function hasType(value: unknown, schema: Schema): boolean {
  const type = typeOf(value);
  if (type === 'null' ? schema.nullable : type === 'integer' && schema.type === 'number') return true;
  return allowedTypes(schema)?.includes(type) ?? true;
}

const named = (type: string): string => (type === 'null' ? type : `${/^[aio]/.test(type) ? 'an' : 'a'} ${type}`);

/** For a value that has been pruned and has its defaults. */
export function keywordViolations(value: unknown, schema: Schema, path: Path = []): Violation[] {
  const found: Violation[] = [];
  visit(value, schema, path, found);
  return found;
}

function visit(value: unknown, schema: Schema, path: Path, found: Violation[]): void {
  const report: Report = (check, message, ...within) => void found.push({ path: [...path, ...within], message, check });
  if (!hasType(value, schema)) {
    return report('type', `must be ${allowedTypes(schema)!.map(named).join(' or ')}, not ${named(typeOf(value))}`);
  }
  // The server holds null against an enum, even one that lists it.
  if (schema.enum?.length && (value === null || !isAmong(value, schema.enum))) {
    report('enum', `must be one of ${schema.enum.map(identity).join(', ')}`);
  }
  if (value === null) return;
  for (const part of schema.allOf ?? []) visit(value, part, path, found);
  checkAlternatives(value, schema, report);

  if (typeof value === 'string') checkString(value, schema, report);
  else if (typeof value === 'number' || typeof value === 'bigint') checkNumber(value, schema, report);
  else if (Array.isArray(value)) {
    checkList(value, schema, report);
    if (schema.items) for (const [index, item] of value.entries()) visit(item, schema.items, [...path, index], found);
  } else if (isRecord(value)) {
    if (schema['x-kubernetes-embedded-resource']) {
      const before = found.length;
      visit(value, RESOURCE_SCHEMA, path, found);
      if (found.length === before) for (const each of resourceViolations(value, path)) found.push(each);
    }
    checkObject(value, schema, report);
    for (const [key, field] of Object.entries(value)) {
      const inner = fieldSchema(schema, key);
      if (inner) visit(field, inner, [...path, key], found);
    }
  }
}

function isAmong(value: unknown, choices: unknown[]): boolean {
  return typeof value === 'object' ? choices.map(identity).includes(identity(value)) : choices.includes(value);
}

function checkAlternatives(value: unknown, schema: Schema, report: Report): void {
  for (const keyword of ['anyOf', 'oneOf'] as const) {
    const failures = schema[keyword]?.map((alternative) => keywordViolations(value, alternative)[0]);
    if (!failures?.length) continue;
    const matched = failures.filter((failure) => !failure).length;
    if (matched === 0) {
      const reasons = failures.map((failure) => `${showPath(failure!.path) || 'it'} ${failure!.message}`);
      report(keyword, `must match a schema of ${keyword}: ${reasons.join(', or ')}`);
    } else if (matched > 1 && keyword === 'oneOf') {
      report(keyword, `must match exactly one schema of oneOf, and matches ${matched}`);
    }
  }
  if (schema.not && keywordViolations(value, schema.not).length === 0) {
    report('not', `must not match the schema ${identity(schema.not)}`);
  }
}

const COUNTED = {
  Length: ['character', 'characters'],
  Items: ['item', 'items'],
  Properties: ['field', 'fields'],
};

function checkSize(size: number, of: keyof typeof COUNTED, schema: Schema, report: Report): void {
  const [least = 0, most = Infinity] = [schema[`min${of}`], schema[`max${of}`]];
  const counted = (count: number): string => `${count} ${COUNTED[of][count === 1 ? 0 : 1]}`;
  if (size < least) report(`min${of}`, `must have at least ${counted(least)}`);
  if (size > most) report(`max${of}`, `must have at most ${counted(most)}`);
}

function checkString(text: string, schema: Schema, report: Report): void {
  if (schema.minLength || schema.maxLength !== undefined) checkSize([...text].length, 'Length', schema, report);
  if (schema.format && !hasFormat(text, schema.format)) report('format', `must have the format ${schema.format}`);
  if (!schema.pattern) return;
  try {
    if (!pattern(schema.pattern).test(text)) report('pattern', `must match ${schema.pattern}`);
  } catch (error) {
    report('pattern', `cannot be matched against ${schema.pattern}: ${messageOf(error)}`);
  }
}

function checkNumber(value: number | bigint, schema: Schema, report: Report): void {
  const { exclusiveMinimum, exclusiveMaximum } = schema;
  const whole = typeOf(value) === 'integer';
  // Against a whole number, the server drops the fraction of a limit.
  const [minimum, maximum, factor] = [schema.minimum, schema.maximum, schema.multipleOf].map((limit) =>
    whole && typeof limit === 'number' ? Math.trunc(limit) : limit,
  );
  if (minimum !== undefined && (exclusiveMinimum ? value <= minimum : value < minimum)) {
    report('minimum', `must be ${exclusiveMinimum ? 'greater than' : 'at least'} ${minimum}`);
  }
  if (maximum !== undefined && (exclusiveMaximum ? value >= maximum : value > maximum)) {
    report('maximum', `must be ${exclusiveMaximum ? 'less than' : 'at most'} ${maximum}`);
  }
  if (factor !== undefined && !(factor > 0 && isMultiple(value, factor, whole))) {
    const cut = factor === schema.multipleOf ? '' : `, which the API server cuts to ${factor} for a whole number`;
    report('multipleOf', `must be a multiple of ${schema.multipleOf}${cut}`);
  }
}

function isMultiple(value: number | bigint, factor: number, whole: boolean): boolean {
  if (whole) return BigInt(value) % BigInt(factor) === 0n;
  const times = factor < 1 ? (1 / factor) * Number(value) : Number(value) / factor;
  // The server forgives a rounding error only above a positive whole number.
  return Number.isSafeInteger(times) || (times > 1 && (times % 1) / (2 * times) < 1e-9);
}

function checkList(items: unknown[], schema: Schema, report: Report): void {
  checkSize(items.length, 'Items', schema, report);
  const type = schema['x-kubernetes-list-type'];
  if (type !== 'set' && type !== 'map') return;
  const same = type === 'set' ? 'value' : schema['x-kubernetes-list-map-keys']?.join(' and ');
  const firstAt = new Map<string, number>();
  for (const [index, item] of items.entries()) {
    if (type === 'map' && !isRecord(item)) continue;
    const key = type === 'set' ? identity(item) : itemKey(item as JsonObject, schema);
    if (firstAt.has(key)) report('duplicate', `is a duplicate: item ${firstAt.get(key)} has the same ${same}`, index);
    else firstAt.set(key, index);
  }
}

function checkObject(object: JsonObject, schema: Schema, report: Report): void {
  const keys = Object.keys(object);
  checkSize(keys.length, 'Properties', schema, report);
  for (const key of schema.required ?? []) if (!Object.hasOwn(object, key)) report('required', 'is required', key);
  if (schema.additionalProperties !== false) return;
  for (const key of keys) if (!fieldSchema(schema, key)) report('additionalProperties', 'is not allowed', key);
}
