import type { z } from 'zod';
import { isRecord } from '../base/json.ts';
import { groupOf } from '../kube/paths.ts';
import { expectOptions, expectText, within, wrong } from '../manifest/expect.ts';
import { checkResource, RESOURCE_FIELDS } from '../manifest/validate-declaration.ts';
import { RESOURCE, type ResourceInternals } from './brands.ts';
import { checkSpec } from './check-spec.ts';
import { buildCrd, type CrdOptions } from './crd.ts';
import type { Condition, Metadata, Resource, Scope } from '../kinds/objects.ts';

type Schema = z.core.$ZodType;
type Flat<T> = { [K in keyof T]: T[K] } & {};

/** Status is written a field at a time, so each may be missing. */
type Status<S> = S extends Schema
  ? 'conditions' extends keyof NonNullable<z.output<S>>
    ? Partial<NonNullable<z.output<S>>>
    : Flat<Partial<NonNullable<z.output<S>>> & { conditions?: Condition[] }>
  : { conditions?: Condition[] };

type SpecField<S> = S extends Schema
  ? undefined extends z.output<S>
    ? { spec?: z.output<S> }
    : { spec: z.output<S> }
  : unknown;

const OPTIONS = [
  ...RESOURCE_FIELDS,
  ...['spec', 'status', 'description', 'shortNames', 'categories'],
  ...['subresources', 'additionalPrinterColumns', 'validations'],
];

/** English's regular plurals. Any other is given as `plural`. */
function pluralOf(kind: string): string {
  const word = kind.toLowerCase();
  if (/(s|x|z|ch|sh)$/.test(word)) return `${word}es`;
  return /[^aeiou]y$/.test(word) ? `${word.slice(0, -1)}ies` : `${word}s`;
}

/** Defines a custom resource: its type, its CRD and the check of its objects, from one schema. */
export function defineResource<
  const ApiVersion extends string,
  const Kind extends string,
  SpecSchema extends Schema | undefined = undefined,
  StatusSchema extends Schema | undefined = undefined,
>(
  definition: {
    /** `group/version`, such as `example.com/v1`. */
    apiVersion: ApiVersion;
    kind: Kind;
    /** Default: the kind's regular English plural, in lower case. */
    plural?: string;
    /** Default: `'Namespaced'`. */
    scope?: Scope;
    spec?: SpecSchema;
    /** `conditions` is always allowed beside these fields. */
    status?: StatusSchema;
  } & CrdOptions,
): Resource<
  Flat<
    { apiVersion: ApiVersion; kind: Kind; metadata: Metadata; status?: Status<StatusSchema> } & SpecField<SpecSchema>
  >
> {
  const options: unknown = definition;
  if (!isRecord(options)) throw wrong("defineResource's argument", options, 'an object: { apiVersion, kind, spec }');
  const place = typeof options.kind === 'string' ? `Resource ${JSON.stringify(options.kind)}` : 'defineResource';
  const names = within(place, () => {
    expectOptions(options, 'the definition', OPTIONS);
    const { apiVersion, kind, plural = pluralOf(kind), scope = 'Namespaced' } = checkResource(options, '');
    expectText(apiVersion, 'apiVersion', "a group with a dot in it and a version, such as 'example.com/v1'", (text) =>
      groupOf(text).includes('.'),
    );
    for (const part of ['spec', 'status']) {
      const schema = options[part];
      if (schema !== undefined && !(isRecord(schema) && '_zod' in schema)) {
        throw wrong(part, schema, "a schema such as z.object({ … }), with z from 'evenkeel'");
      }
    }
    return { apiVersion, kind, plural, scope };
  });

  const { spec } = definition;
  let crd: ReturnType<ResourceInternals['crd']> | undefined;
  const internals: ResourceInternals = {
    crd: () => (crd ??= within(place, () => buildCrd({ ...definition, ...names }))),
    check: (object) => spec && checkSpec(names.kind, spec, (object as { spec?: unknown }).spec),
  };
  // The object type exists for the compiler alone, which cannot work it out while the schemas are generic.
  return Object.freeze({ ...names, [RESOURCE]: internals }) as never;
}
