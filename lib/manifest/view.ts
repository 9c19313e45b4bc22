import { fold } from '../base/deep-json.ts';
import { canonical, digestOfText } from '../base/json.ts';
import { mayBeRounded } from '../base/large-integers.ts';
import type { KubeObject } from '../kube/types.ts';
import { compilePath, parsePath } from './path.ts';
import type { ViewSpec } from './bindings.ts';
import { compileFieldSelector, matchesLabels, parseLabelSelector } from './selector.ts';
import { indexTag } from './tags.ts';
import { compileWhere } from './where.ts';

export interface View {
  spec: ViewSpec;
  /** Checks only the selectors that the source does not send to the server. */
  selects(object: KubeObject): boolean;
  /** Throws when the expression cannot be evaluated. */
  matchesWhere(object: KubeObject): boolean;
  /** Differs between two states of an object if something in `changed` does, or holds a number that may hide an edit. */
  fingerprint(object: KubeObject): string;
  indexTags(object: KubeObject): string[];
}

type Projection = (object: KubeObject) => unknown;

/** A quick test, so that few objects need to be searched for a rounded number. */
const LONG_NUMBER = /\d{16}/;

const anyChange = (object: KubeObject): string => object.metadata.resourceVersion;

const NAMED: Record<string, Projection> = {
  generation: ({ metadata }) => metadata.generation ?? `@${metadata.resourceVersion}`,
  labels: ({ metadata }) => metadata.labels ?? {},
  annotations: ({ metadata }) => metadata.annotations ?? {},
  finalizers: ({ metadata }) => metadata.finalizers ?? [],
  resourceVersion: anyChange,
};

function projection(part: string, metadataOnly: boolean): Projection {
  if (Object.hasOwn(NAMED, part)) return NAMED[part]!;
  // What lies outside a metadata-only object's metadata is never seen, so any change may be a change to it.
  return metadataOnly && !/^\.?(metadata\b|\[["']metadata["']\])/.test(part) ? anyChange : compilePath(part);
}

function fingerprinter({ changed, metadataOnly }: ViewSpec): View['fingerprint'] {
  if (!changed) return anyChange;
  const parts = changed.map((part) => projection(part, metadataOnly));
  if (changed.length === 1 && changed[0] === 'generation') return (object) => String(parts[0]!(object));
  const versions = changed.map((part) => (parsePath(part)[0] === 'spec' ? NAMED.generation! : anyChange));
  return (object) => {
    const values = parts.map((part) => part(object));
    const text = canonical(values);
    if (!LONG_NUMBER.test(text)) return digestOfText(text);
    // An edit to the last digits of a large integer is lost in parsing, so whatever may be such an edit counts.
    const unsure = versions.filter((_, index) => holdsRounded(values[index]));
    return digestOfText(text + unsure.map((version) => version(object)).join());
  };
}

function holdsRounded(value: unknown): boolean {
  return fold(value, {
    leaf: (leaf) => typeof leaf === 'number' && mayBeRounded(leaf),
    list: (items) => items.includes(true),
    record: (entries) => entries.some(([, holds]) => holds),
  });
}

export async function compileView(spec: ViewSpec): Promise<View> {
  const labels = spec.labelSelector ? parseLabelSelector(spec.labelSelector) : undefined;
  const fields = spec.fieldSelector ? compileFieldSelector(spec.fieldSelector) : undefined;
  const indexes = Object.entries(spec.indexes ?? {}).flatMap(([name, paths]) => {
    return paths.map((path) => ({ name, find: compilePath(path) }));
  });
  return {
    spec,
    selects: (object) => (!labels || matchesLabels(labels, object.metadata.labels)) && (!fields || fields(object)),
    matchesWhere: spec.where ? await compileWhere(spec.where) : () => true,
    fingerprint: fingerprinter(spec),
    indexTags(object) {
      if (indexes.length === 0) return [];
      const tags = indexes.flatMap(({ name, find }) => {
        const values = find(object).flat();
        return values.filter((value) => typeof value !== 'object').map((value) => indexTag(spec.id, name, value));
      });
      return [...new Set(tags)];
    },
  };
}
