import type { z } from 'zod';
import { UserError } from '../base/errors.ts';
import { own } from '../base/json.ts';
import { expectInteger, expectList, expectOneOf, expectOptions, expectText } from '../manifest/expect.ts';
import { isDnsLabel } from '../manifest/names.ts';
import { checkValidations } from './crd-meta.ts';
import { isOptional, toCrdSchema } from './crd-schema.ts';
import type { CrdSchema, Validation } from './crd-types.ts';
import type { ResourceName } from '../kinds/objects.ts';

const COLUMN_TYPES = ['string', 'integer', 'number', 'boolean', 'date'] as const;

/** What goes into the CRD beside names and schemas, in Kubernetes' spelling. */
export interface CrdOptions {
  description?: string;
  shortNames?: readonly string[];
  categories?: readonly string[];
  /** `status` is on whether or not it is named. */
  subresources?: {
    status?: Record<string, never>;
    scale?: { specReplicasPath: string; statusReplicasPath: string; labelSelectorPath?: string };
  };
  additionalPrinterColumns?: readonly {
    name: string;
    type: (typeof COLUMN_TYPES)[number];
    jsonPath: string;
    description?: string;
    format?: string;
    priority?: number;
  }[];
  /** CEL rules over the whole object, which is `self`. */
  validations?: readonly Validation[];
}

export type Definition = Required<ResourceName> & CrdOptions & { spec?: z.core.$ZodType; status?: z.core.$ZodType };

function conditionFields(): Record<string, CrdSchema> {
  return {
    type: { type: 'string', maxLength: 316 },
    status: { type: 'string', enum: ['True', 'False', 'Unknown'] },
    reason: { type: 'string', maxLength: 1024 },
    message: { type: 'string', maxLength: 32768 },
    observedGeneration: { type: 'integer', format: 'int64', minimum: 0 },
    lastTransitionTime: { type: 'string', format: 'date-time' },
  };
}

function objectSchema(schema: z.core.$ZodType, what: string): CrdSchema {
  const converted = toCrdSchema(schema, what);
  if (converted.type !== 'object') throw new UserError(`${what} must be an object: z.object({ … }).`);
  return converted;
}

function statusSchema(status: z.core.$ZodType | undefined): CrdSchema {
  // No field is required, or the first setCondition on a new object would be refused.
  const { required, ...schema }: CrdSchema = status ? objectSchema(status, 'status') : { type: 'object' };
  if (schema.additionalProperties) {
    throw new UserError(
      'status is a record, which leaves no room for conditions. Put the record in a field of z.object.',
    );
  }
  const conditions = schema.properties?.conditions ?? {
    type: 'array',
    items: { type: 'object', required: ['type', 'status'] },
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['type'],
  };
  if (conditions.items?.type !== 'object' || conditions.items.additionalProperties) {
    throw new UserError('status.conditions must be a list of objects. Leave it out to get the standard one.');
  }
  conditions.items.properties = { ...conditionFields(), ...conditions.items.properties };
  return { ...schema, properties: { ...schema.properties, conditions } };
}

function rootSchema({ spec, status, description, validations }: Definition): CrdSchema {
  const specSchema = spec && objectSchema(spec, 'spec');
  const needsSpec = specSchema && !isOptional(spec);
  // A spec with nothing required may be left out; the function still gets one, with its defaults.
  const defaulted = needsSpec && !specSchema.required && !specSchema['x-kubernetes-validations'];
  if (defaulted) specSchema.default = {};
  return {
    type: 'object',
    ...(description !== undefined && { description: expectText(description, 'description') }),
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      ...(specSchema && { spec: specSchema }),
      status: statusSchema(status),
    },
    ...(needsSpec && !defaulted && { required: ['spec'] }),
    ...(validations !== undefined && { 'x-kubernetes-validations': checkValidations(validations, 'validations') }),
  };
}

/** The server takes a scale path that leads nowhere, and `kubectl scale` then changes nothing. */
function checkScalePath(value: unknown, what: string, root: CrdSchema, under: string[], type: string): void {
  const path = expectText(value, what, `a path under .${under.join(' or .')}`, (text) =>
    under.some((field) => text.startsWith(`.${field}.`)),
  );
  let schema: CrdSchema | undefined = root;
  for (const key of path.slice(1).split('.')) {
    const field: CrdSchema | undefined = own(schema?.properties, key) ?? schema?.additionalProperties;
    if (!field && schema?.['x-kubernetes-preserve-unknown-fields']) return;
    schema = field;
  }
  if (schema?.type !== type)
    throw new UserError(`${what} is ${path}, but the schema has no ${type} there. Add that field.`);
}

function checkSubresources(value: unknown, root: CrdSchema): object {
  const given = expectOptions(value, 'subresources', ['status', 'scale']);
  if (given.status !== undefined) expectOptions(given.status, 'subresources.status', []);
  if (given.scale === undefined) return { status: {} };
  const what = 'subresources.scale';
  const scale = expectOptions(given.scale, what, ['specReplicasPath', 'statusReplicasPath', 'labelSelectorPath']);
  checkScalePath(scale.specReplicasPath, `${what}.specReplicasPath`, root, ['spec'], 'integer');
  checkScalePath(scale.statusReplicasPath, `${what}.statusReplicasPath`, root, ['status'], 'integer');
  if (scale.labelSelectorPath !== undefined) {
    checkScalePath(scale.labelSelectorPath, `${what}.labelSelectorPath`, root, ['spec', 'status'], 'string');
  }
  return { status: {}, scale: { ...scale } };
}

function checkColumn(value: unknown, what: string): object {
  const column = expectOptions(value, what, ['name', 'type', 'jsonPath', 'description', 'format', 'priority']);
  expectText(column.name, `${what}.name`, 'a heading', (text) => text !== '');
  expectOneOf(column.type, `${what}.type`, COLUMN_TYPES);
  expectText(column.jsonPath, `${what}.jsonPath`, 'a JSONPath such as .spec.size', (text) => text.startsWith('.'));
  if (column.priority !== undefined) expectInteger(column.priority, `${what}.priority`, 0);
  return { ...column };
}

function checkAlias(value: unknown, what: string): string {
  return expectText(value, what, 'a lower-case name', (text) => isDnsLabel(text) && /^[a-z]/.test(text));
}

export function buildCrd(definition: Definition): { metadata: { name: string }; [field: string]: unknown } {
  const { kind, plural, scope, shortNames, categories, additionalPrinterColumns: columns } = definition;
  const [group, version] = definition.apiVersion.split('/');
  const openAPIV3Schema = rootSchema(definition);
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        ...(shortNames !== undefined && { shortNames: expectList(shortNames, 'shortNames', checkAlias) }),
        ...(categories !== undefined && { categories: expectList(categories, 'categories', checkAlias) }),
      },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: checkSubresources(definition.subresources ?? {}, openAPIV3Schema),
          ...(columns !== undefined && {
            additionalPrinterColumns: expectList(columns, 'additionalPrinterColumns', checkColumn),
          }),
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}
