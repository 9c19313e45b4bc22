// The checks of `apiVersion`, `kind` and `metadata`, which no schema spells out.
import { isRecord } from '../base/json.ts';
import { isDnsLabel, isDnsSubdomain, isLabelValue, isQualifiedName } from '../manifest/names.ts';
import type { JsonObject, Path, Schema, Violation } from './schema.ts';

const TEXT: Schema = { type: 'string', nullable: true };
const TIME: Schema = { type: 'string', format: 'date-time' };
const FLAG: Schema = { type: 'boolean', nullable: true };
const TEXT_MAP: Schema = { type: 'object', additionalProperties: TEXT };
const NEEDED: Schema = { type: 'string', minLength: 1 };

/** The types of those fields, in a whole object and in an embedded one. */
export const RESOURCE_SCHEMA: Schema = {
  required: ['apiVersion', 'kind'],
  properties: {
    apiVersion: NEEDED,
    kind: NEEDED,
    metadata: {
      type: 'object',
      nullable: true,
      properties: {
        ...{ name: TEXT, generateName: TEXT, namespace: TEXT, uid: TEXT, resourceVersion: TEXT },
        ...{ creationTimestamp: TIME, deletionTimestamp: TIME, labels: TEXT_MAP, annotations: TEXT_MAP },
        generation: { type: 'integer' },
        finalizers: { type: 'array', items: { type: 'string' } },
        ownerReferences: {
          type: 'array',
          items: {
            type: 'object',
            required: ['apiVersion', 'kind', 'name', 'uid'],
            properties: {
              ...{ apiVersion: NEEDED, kind: NEEDED, name: NEEDED, uid: NEEDED },
              ...{ controller: FLAG, blockOwnerDeletion: FLAG },
            },
          },
        },
      },
    },
  },
};

interface WellTyped {
  apiVersion: string;
  kind: string;
  metadata?: {
    name?: string;
    generateName?: string;
    namespace?: string;
    labels?: Record<string, string | null>;
    annotations?: Record<string, string | null>;
    finalizers?: string[];
    ownerReferences?: { apiVersion: string; controller?: boolean }[];
  } | null;
}

const MAX_ANNOTATION_BYTES = 256 * 1024;
const SUBDOMAIN = 'must be up to 253 lower-case letters, digits, dashes and dots, with a letter or digit at each end';
const LABEL = 'must be up to 63 lower-case letters, digits and dashes, with a letter or digit at each end';
const WORD = 'up to 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end';
const QUALIFIED = `${WORD}, after an optional prefix such as example.com/`;

/** A name's prefix may end in a dash. */
export const asWholeName = (prefix: string): string => prefix.replace(/.-$/s, 'a');

export const isDns1035Label = (text: string): boolean => isDnsLabel(text) && /^[a-z]/.test(text);

/** For a value that has passed `RESOURCE_SCHEMA`. An embedded one needs no name, and may be of a kind with laxer ones. */
export function resourceViolations(resource: JsonObject, path: Path): Violation[] {
  const { apiVersion, kind, metadata } = resource as unknown as WellTyped;
  const found: Violation[] = [];
  const expect = (holds: boolean, field: Path, message: string): void => {
    if (!holds) found.push({ path: [...path, ...field], message, check: 'metadata' });
  };
  expect(apiVersion.split('/').length <= 2, ['apiVersion'], 'must be a version, or a group and a version');
  expect(isDns1035Label(kind.toLowerCase()), ['kind'], 'must be up to 63 letters, digits and dashes, from a letter');

  const { name, generateName, namespace, labels = {}, annotations = {}, finalizers = [] } = metadata ?? {};
  if (path.length === 0) {
    expect(name !== undefined, ['metadata', 'name'], 'is required, unless there is a generateName');
    expect(!name || isDnsSubdomain(name), ['metadata', 'name'], SUBDOMAIN);
    expect(!generateName || isDnsSubdomain(asWholeName(generateName)), ['metadata', 'generateName'], SUBDOMAIN);
  } else {
    expect(!/^\.\.?$|[/%]/.test(name ?? ''), ['metadata', 'name'], 'must not be . or .., or hold / or %');
    expect(!/[/%]/.test(generateName ?? ''), ['metadata', 'generateName'], 'must not hold / or %');
  }
  expect(!namespace || isDnsLabel(namespace), ['metadata', 'namespace'], LABEL);

  for (const [key, value] of Object.entries(labels)) {
    expect(isQualifiedName(key), ['metadata', 'labels', key], `must have a key of ${QUALIFIED}`);
    expect(isLabelValue(value ?? ''), ['metadata', 'labels', key], `must be empty, or ${WORD}`);
  }
  let bytes = 0;
  for (const [key, value] of Object.entries(annotations)) {
    expect(isQualifiedName(key.toLowerCase()), ['metadata', 'annotations', key], `must have a key of ${QUALIFIED}`);
    bytes += Buffer.byteLength(key + (value ?? ''));
  }
  expect(bytes <= MAX_ANNOTATION_BYTES, ['metadata', 'annotations'], 'must be at most 256 KiB in all');

  finalizers.forEach((each, at) =>
    expect(isQualifiedName(each), ['metadata', 'finalizers', at], `must be ${QUALIFIED}`),
  );
  const opposed = finalizers.includes('orphan') && finalizers.includes('foregroundDeletion');
  expect(!opposed, ['metadata', 'finalizers'], 'must not hold both orphan and foregroundDeletion');

  const owners = metadata?.ownerReferences ?? [];
  for (const [at, owner] of owners.entries()) {
    const valid = /^([^/]*\/)?[^/]+$/.test(owner.apiVersion);
    expect(valid, ['metadata', 'ownerReferences', at, 'apiVersion'], 'must be a version, or a group and a version');
  }
  const controllers = owners.filter((owner) => owner.controller).length;
  expect(controllers <= 1, ['metadata', 'ownerReferences'], 'must have at most one controller');
  return found;
}

/** The server makes up the name before it validates, so rules and patterns see one. */
export function withGeneratedName(object: JsonObject): JsonObject {
  const { metadata } = object;
  if (!isRecord(metadata)) return { ...object, metadata: metadata ?? {} };
  if (metadata.name !== undefined || typeof metadata.generateName !== 'string') return object;
  return { ...object, metadata: { ...metadata, name: `${metadata.generateName.slice(0, 58)}xxxxx` } };
}
