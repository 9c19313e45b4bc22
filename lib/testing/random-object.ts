import { createHash } from 'node:crypto';
import { isRecord } from '../base/json.ts';
import { identity, itemKey, type JsonObject, type Schema } from '../validation/schema.ts';

/** Gives a whole number below `bound`. */
export type Random = (bound: number) => number;

export function seeded(seed: number): Random {
  let drawn = 0;
  return (bound) => createHash('sha256').update(`${seed} ${drawn++}`).digest().readUInt32BE() % bound;
}

const WORDS = ['a', 'b', 'web', 'db-1', 'x9', '0', '42', '', 'two words', 'a:b/c.d,e', 'ünï☃'];
const FORMATS: Record<string, string> = {
  ...{ 'date-time': '2030-01-02T03:04:05Z', date: '2030-01-02', duration: '90s', byte: 'aGk=' },
  ...{ email: 'a@example.com', hostname: 'example.com', uri: 'https://example.com/a' },
  ...{ ipv4: '192.0.2.1', ipv6: '2001:db8::1', cidr: '192.0.2.0/24', uuid: '5f0c6f6e-8f3b-4c55-9a53-0d6b1c1f7a10' },
};

/** A value of the schema's shape. It heeds bounds, but no pattern and no CEL rule. */
export function randomValue(schema: Schema, random: Random): unknown {
  const pick = <T>(items: readonly T[]): T => items[random(items.length)]!;
  const count = (least = 0, most = Infinity): number => Math.min(most, least + random(4));
  if (schema.enum) return pick(schema.enum);
  if (schema.nullable && random(5) === 0) return null;
  switch (schema.type) {
    case 'object': {
      const { properties = {}, required = [], additionalProperties: values } = schema;
      const fields = Object.entries(properties).filter(([key]) => required.includes(key) || random(3) > 0);
      if (isRecord(values) || schema['x-kubernetes-preserve-unknown-fields']) {
        for (let left = count(); left > 0; left--) fields.push([pick(WORDS) || 'key', isRecord(values) ? values : {}]);
      }
      return Object.fromEntries(fields.map(([key, field]) => [key, randomValue(field, random)]));
    }
    case 'array': {
      const items = Array.from({ length: count(schema.minItems, schema.maxItems) }, () =>
        randomValue(schema.items ?? {}, random),
      );
      const type = schema['x-kubernetes-list-type'];
      const idOf = (item: unknown, at: number): unknown =>
        type === 'map' ? itemKey(item as JsonObject, schema) : type === 'set' ? identity(item) : at;
      return [...new Map(items.map((item, at) => [idOf(item, at), item])).values()];
    }
    case 'string':
      return (
        FORMATS[schema.format ?? ''] ??
        pick(WORDS)
          .padEnd(schema.minLength ?? 0, 'x')
          .slice(0, schema.maxLength)
      );
    case 'integer':
    case 'number': {
      const { minimum = -Infinity, maximum = Infinity } = schema;
      return Math.max(
        minimum,
        Math.min(maximum, pick([0, 1, 2, 7, 80, -3, 65_536, schema.type === 'number' ? 0.25 : 3])),
      );
    }
    case 'boolean':
      return random(2) === 0;
    default:
      return pick([1, 'any']);
  }
}

/** The value with some of its fields left out, as server-side apply hands it to a converter. */
export function someOf(value: unknown, random: Random): unknown {
  if (Array.isArray(value)) return value.map((item) => someOf(item, random));
  if (!isRecord(value)) return value;
  const fields = Object.entries(value).filter(() => random(3) > 0);
  return Object.fromEntries(fields.map(([key, field]) => [key, someOf(field, random)]));
}
