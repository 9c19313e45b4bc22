import type { z } from 'zod';
import { UserError } from '../base/errors.ts';
import { own } from '../base/json.ts';
import type { CrdSchema } from './crd-types.ts';

const FLOAT32_MAX = 3.4028234663852886e38;
const NUMBER_FORMATS: Record<string, [type: string, format?: string, minimum?: number, maximum?: number]> = {
  safeint: ['integer', 'int64', Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER],
  int32: ['integer', 'int32', -(2 ** 31), 2 ** 31 - 1],
  uint32: ['integer', 'int64', 0, 2 ** 32 - 1],
  float32: ['number', undefined, -FLOAT32_MAX, FLOAT32_MAX],
  float64: ['number'],
};

/** Formats that zod checks in code or by lookahead, and the API server's nearest. */
const STRING_FORMATS: Record<string, { format?: string; pattern?: string }> = {
  email: { format: 'email', pattern: "^[A-Za-z0-9_'+.-]+@([A-Za-z0-9][A-Za-z0-9-]*\\.)+[A-Za-z]{2,}$" },
  url: { format: 'uri', pattern: '^[A-Za-z][A-Za-z0-9+.-]*:' },
  hostname: {
    pattern: '^[A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?(\\.[A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?)*\\.?$',
  },
  ipv6: { format: 'ipv6' },
  cidrv6: { format: 'cidr', pattern: ':' },
  base64: { pattern: '^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$' },
};

export const USE_CEL = "Use a CEL rule: .meta({ 'x-kubernetes-validations': [{ rule }] })";

export function cannotSay(path: string, what: string, fix: string): UserError {
  return new UserError(`${path} ${what}, which a CRD cannot say. ${fix}.`);
}

export function escapePattern(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

/** The same expression for Go's RE2, which the API server uses. */
export function toRe2({ source, flags }: RegExp, path: string): string {
  const refuse = (what: string): never => {
    throw cannotSay(path, `has a pattern with ${what}`, `The API server matches with RE2. Rewrite it. Or: ${USE_CEL}`);
  };
  if (/[vy]/.test(flags)) refuse('the flag v or y');
  const escapes = (text: string): string =>
    text.replace(/\\u\{(\w+)\}|\\u([\da-fA-F]{4})|\\([pP])\{(?:Script|sc)=|\\./gs, (all, long, short, property) => {
      if (/^\\[1-9kc]/.test(all)) refuse('a backreference or control escape');
      return long || short ? `\\x{${long ?? short}}` : property ? `\\${property}{` : all;
    });
  // Escapes and classes are matched first, so that what is inside them is not taken for syntax.
  const syntax = /\\u\{\w+\}|\\.|\[(?:\\.|[^\]\\])*\]|\(\?<?[=!]|\{\d+(?:,\d*)?\}/gs;
  const rewritten = source.replace(syntax, (token) => {
    if (token.startsWith('(')) refuse('a lookahead or lookbehind');
    if (token.startsWith('{') && token.match(/\d+/g)!.some((count) => Number(count) > 1000))
      refuse('a count over 1000');
    if (token === '[]') refuse('an empty class');
    return token === '[^]' ? '[\\s\\S]' : token;
  });
  const modes = flags.replace(/[^ims]/g, '');
  return (modes && `(?${modes})`) + escapes(rewritten);
}

export function addPattern(schema: CrdSchema, pattern: string): void {
  if (schema.pattern === undefined) schema.pattern = pattern;
  else (schema.allOf ??= []).push({ pattern });
}

function addBound(schema: CrdSchema, side: 'minimum' | 'maximum', value: number, inclusive: boolean): void {
  const flag = side === 'minimum' ? 'exclusiveMinimum' : 'exclusiveMaximum';
  const current = schema[side] ?? (side === 'minimum' ? -Infinity : Infinity);
  const tighter = side === 'minimum' ? value > current : value < current;
  if (!Number.isFinite(value) || !(tighter || (value === current && !inclusive))) return;
  schema[side] = value;
  if (inclusive) delete schema[flag];
  else schema[flag] = true;
}

function addLength(schema: CrdSchema, side: 'min' | 'max', value: number): void {
  const key = `${side}${schema.type === 'array' ? 'Items' : 'Length'}` as const;
  schema[key] = Math[side === 'min' ? 'max' : 'min'](schema[key] ?? value, value);
}

function addFormat(schema: CrdSchema, def: z.core.$ZodCheckStringFormatDef, path: string): void {
  const settings = def as { protocol?: RegExp; hostname?: RegExp; local?: boolean; precision?: number };
  if (settings.protocol || settings.hostname) {
    throw cannotSay(path, "limits a URL's protocol or host", 'Use z.url().regex(…)');
  }
  const known = own(STRING_FORMATS, def.format);
  if (!known && !def.pattern) throw cannotSay(path, `has the format ${def.format}`, 'Use z.string().regex(…)');
  if (known?.format) schema.format = known.format;
  if (def.format === 'datetime' && !settings.local && settings.precision !== -1) schema.format = 'date-time';
  const pattern = known ? known.pattern : toRe2(def.pattern!, path);
  if (pattern) addPattern(schema, pattern);
}

/** Adds a zod schema's own checks. One that the API server could not enforce is refused, not dropped. */
export function applyChecks(schema: CrdSchema, source: z.core.$ZodType, path: string): CrdSchema {
  // A format such as z.int() is its own first check.
  const checks = [...(source._zod.traits.has('$ZodCheck') ? [source] : []), ...(source._zod.def.checks ?? [])];
  for (const check of checks) {
    const def = (check as z.core.$ZodChecks)._zod.def;
    switch (def.check) {
      case 'greater_than':
      case 'less_than':
        addBound(schema, def.check === 'less_than' ? 'maximum' : 'minimum', Number(def.value), def.inclusive);
        break;
      case 'multiple_of':
        if (schema.multipleOf === undefined) schema.multipleOf = Math.abs(Number(def.value));
        else (schema.allOf ??= []).push({ multipleOf: Math.abs(Number(def.value)) });
        break;
      case 'number_format': {
        const [type, format, minimum = -Infinity, maximum = Infinity] = NUMBER_FORMATS[def.format]!;
        if (type === 'integer') Object.assign(schema, { type, format });
        addBound(schema, 'minimum', minimum, true);
        addBound(schema, 'maximum', maximum, true);
        break;
      }
      case 'min_length':
        addLength(schema, 'min', def.minimum);
        break;
      case 'max_length':
        addLength(schema, 'max', def.maximum);
        break;
      case 'length_equals':
        addLength(schema, 'min', def.length);
        addLength(schema, 'max', def.length);
        break;
      case 'string_format':
        addFormat(schema, def, path);
        break;
      case 'overwrite':
        throw cannotSay(path, 'rewrites its value, as .trim() does', 'Do that in the function');
      default:
        // z.describe() and z.meta() pose as checks.
        if (!['describe', 'meta'].includes(def.check)) throw cannotSay(path, 'has a refinement in JavaScript', USE_CEL);
    }
  }
  // The API server wants an integer's bounds to be whole.
  for (const [side, flag, round] of [
    ['minimum', 'exclusiveMinimum', Math.ceil],
    ['maximum', 'exclusiveMaximum', Math.floor],
  ] as const) {
    const bound = schema[side];
    if (schema.type !== 'integer' || bound === undefined || Number.isInteger(bound)) continue;
    schema[side] = round(bound);
    delete schema[flag];
  }
  return schema;
}
