// The API server fills in only the defaults of the version that an object is stored in, before it converts.
import { UserError } from '../base/errors.ts';
import { isRecord, own } from '../base/json.ts';
import { storageOf } from '../validation/crd-change.ts';
import { rootSchema, showPath, versionOf, type JsonObject, type Path, type Schema } from '../validation/schema.ts';
import { asServed } from '../validation/serve.ts';
import { convert, type Conversion } from './convert.ts';

const SIMPLEST: Record<string, unknown> = { string: '1', integer: 1, number: 1, boolean: true };

/** Has every object and list of the schema, and of the rest only what every stored object has. */
function outline(schema: Schema | undefined, needed = true): unknown {
  if (schema?.type === 'array')
    return schema.items?.type === 'object' || needed ? [outline(schema.items)] : schema.default;
  if (schema?.type !== 'object') {
    return schema?.default ?? (needed ? (schema?.enum?.[0] ?? SIMPLEST[schema?.type ?? 'string']) : undefined);
  }
  if (isRecord(schema.additionalProperties)) return { key: outline(schema.additionalProperties) };
  const fields = Object.entries(schema.properties ?? {}).map(([key, field]) => {
    return [key, outline(field, schema.required?.includes(key) ?? false)] as const;
  });
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}

function firstAdded(before: unknown, after: unknown, path: Path): Path | undefined {
  if (before === undefined) return path;
  if (typeof after !== 'object' || after === null) return undefined;
  for (const [key, value] of Object.entries(after)) {
    const added = firstAdded(own(Object(before), key), value, [...path, Array.isArray(after) ? Number(key) : key]);
    if (added) return added;
  }
  return undefined;
}

/** Refuses a default of the hub that an object in the storage version would be read without. */
export function expectDefaultsReached(conversion: Conversion): void {
  const { crd, hub } = conversion;
  const storage = storageOf(crd);
  if (storage === hub) return;
  const apiVersion = `${crd.spec.group}/${storage}`;
  const stored = {
    ...(outline(rootSchema(versionOf(crd, apiVersion))) as JsonObject),
    apiVersion,
    kind: crd.spec.names.kind,
  };
  let read: JsonObject;
  try {
    read = { ...convert(conversion, stored, `${crd.spec.group}/${hub}`), metadata: {} };
  } catch {
    // A converter may well need real values, and the outline has none.
    return;
  }
  const path = firstAdded(read, asServed(crd, read), []);
  if (!path) return;
  throw new UserError(
    `Resource "${crd.spec.names.kind}": ${showPath(path)} has a default in ${hub} that objects stored in ${storage} would never get: a read fills in only the stored version's defaults. Give ${storage} a default that becomes it, have versions.${storage}.up supply it, or make it optional until storage is '${hub}' and the objects are migrated.`,
  );
}
