// Names, for people, the fields that an object's annotations keep.
import { own } from '../base/json.ts';
import { fieldSchema, rootSchema, showPath, type Crd, type JsonObject, type Schema } from '../validation/schema.ts';
import { fromAnnotation, KEPT_PREFIX, type Kept } from './kept.ts';

/** Those that belong to these versions, each once, such as `v2 spec.size`. */
export function keptFieldsOf(crd: Crd, { metadata }: JsonObject, versions: string[]): string[] {
  const annotations = Object.entries(((metadata as JsonObject).annotations ?? {}) as JsonObject);
  const fields = annotations.flatMap(([key, text]) => {
    const kept = key.startsWith(KEPT_PREFIX) ? fromAnnotation(text) : undefined;
    const version = crd.spec.versions.find(({ name }) => name === kept?.of && versions.includes(name));
    return kept && version ? `${kept.of} ${fieldOf(kept.path, rootSchema(version))}` : [];
  });
  return [...new Set(fields)];
}

/** As the schema has it: down to the last field that it names, with `[*]` for any index or key on the way. */
export function fieldOf(path: Kept['path'], root: Schema): string {
  let schema: Schema | undefined = root;
  const steps = path.map((step) => {
    const named = typeof step === 'string' && own(schema?.properties, step) ? step : null;
    schema = typeof step === 'string' ? fieldSchema(schema, step) : schema?.items;
    return named;
  });
  return showPath(steps.slice(0, steps.findLastIndex((step) => step !== null) + 1));
}
