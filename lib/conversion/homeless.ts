// With no converter the API server only relabels an object, and prunes it to the schema of the version that stores it.
import { UserError } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';
import { hasConverter, storageOf, versionNamed } from '../validation/crd-change.ts';
import { fieldSchema, rootSchema, showPath, type Schema } from '../validation/schema.ts';
import type { Conversion } from './convert.ts';

/** A `null` stands for any index or key. */
type Field = (string | null)[];

const isOpen = (schema: Schema): boolean => schema['x-kubernetes-preserve-unknown-fields'] === true;

/** The first field that `given` names and `stored` would prune. */
function firstPruned(given: Schema, stored: Schema, path: Field): Field | undefined {
  const places: [step: string | null, given: unknown, stored: unknown][] = [
    [null, given.items, stored.items],
    [null, given.additionalProperties, stored.additionalProperties],
  ];
  for (const [key, field] of Object.entries(given.properties ?? {}))
    places.push([key, field, fieldSchema(stored, key)]);
  for (const [step, inner, home] of places) {
    if (!isRecord(inner)) continue;
    if (!isRecord(home) && !isOpen(stored)) return [...path, step];
    const pruned = isRecord(home) && firstPruned(inner, home, [...path, step]);
    if (pruned) return pruned;
  }
  return undefined;
}

/** Refuses a field of the hub that every write would lose, without an error, on its way into storage. */
export function expectFieldsStored({ crd, hub }: Conversion): void {
  if (hasConverter(crd)) return;
  const storage = versionNamed(crd, storageOf(crd))!;
  const field = firstPruned(rootSchema(versionNamed(crd, hub)!), rootSchema(storage), []);
  if (!field) return;
  throw new UserError(
    `Resource "${crd.spec.names.kind}": ${showPath(field)} of ${hub} would be lost at every write: objects are stored in ${storage.name}, which has no such field and no converter. Add the field to ${storage.name}, set storage: '${hub}', or give versions.${storage.name} an up and a down; if no field is renamed, both can be () => ({}).`,
  );
}
