// What a change of a CRD would do to its stored objects. It makes no requests: lib/deployment/crd-check.ts feeds it.
import { own } from '../base/json.ts';
import { fieldSchema, identity, rootSchema, showPath, versionOf } from './schema.ts';
import type { Crd, CrdVersion, JsonObject, Path, Schema, Violation } from './schema.ts';
import { asServed } from './serve.ts';
import { violationsOf, withoutConsequences } from './validate.ts';

/** One way in which a change harms an object. */
export type Harm =
  /** `field` is as in the schema, such as `spec.ports[*].name`. */
  | { type: 'pruned'; version: string; field: string }
  /** `reason` is the violation's message. `check` is the schema keyword, or the text of the CEL rule. */
  | { type: 'invalid'; version: string; field: string; reason: string; check: string }
  /** `stored`: objects may be stored in it, so the API server refuses to let it go. */
  | { type: 'version-dropped'; version: string; stored: boolean }
  /** A field manager of the object last wrote in that version. */
  | { type: 'version-in-use'; version: string }
  /** Objects may be stored in that version, and would be taken for another's as they are. */
  | { type: 'converter-dropped'; version: string }
  | { type: 'scope-changed'; from: string; to: string };

/** Objects are read in version `from` of the old CRD, and held against version `to` of the new one. */
export interface Comparison {
  /** Undefined if the old CRD serves no version. */
  from: string | undefined;
  to: string;
}

/** On a CRD: the storage version that `evenkeel migrate` last brought every object to. */
export const MIGRATED_ANNOTATION = 'evenkeel.dev/migrated-to';

export const storageOf = (crd: Crd): string => crd.spec.versions.find((version) => version.storage)!.name;

export const hasConverter = (crd: Crd): boolean => crd.spec.conversion?.strategy === 'Webhook';

/** Whether the API server would call the CRD's converter. */
export const needsConverter = (live: Crd): boolean => hasConverter(live) && live.spec.versions.length > 1;

export const versionNamed = (crd: Crd, name: string): CrdVersion | undefined =>
  crd.spec.versions.find((version) => version.name === name);

const isStored = (crd: Crd, { name, storage }: CrdVersion): boolean =>
  storage || (crd.status?.storedVersions?.includes(name) ?? false);

/** The version in which objects are closest to how they are stored. */
export function readableVersion(crd: Crd): string | undefined {
  const served = crd.spec.versions.filter((version) => version.served);
  return (served.find((version) => version.storage) ?? served[0])?.name;
}

/** What harms every object, whatever it holds. */
export function generalHarms(before: Crd, after: Crd): Harm[] {
  const [from, to] = [before.spec.scope, after.spec.scope];
  const harms: Harm[] = from === to ? [] : [{ type: 'scope-changed', from, to }];
  const migrated = before.metadata.annotations?.[MIGRATED_ANNOTATION] === storageOf(before);
  const converterLeaves = needsConverter(before) && !hasConverter(after);
  for (const version of before.spec.versions) {
    const next = versionNamed(after, version.name);
    const stored = !next && isStored(before, version);
    if (stored || (version.served && !next?.served && (!migrated || version.storage))) {
      harms.push({ type: 'version-dropped', version: version.name, stored });
    }
    // No read shows which objects these are, nor what the converter would have made of them.
    if (next && !next.storage && isStored(before, version) && converterLeaves) {
      harms.push({ type: 'converter-dropped', version: version.name });
    }
  }
  return harms;
}

/** The versions that would go, or would no longer be served. */
export function versionsLeaving(before: Crd, after: Crd): string[] {
  const isLeaving = ({ name, served }: CrdVersion): boolean =>
    !(versionNamed(after, name)?.served ?? false) && (served || !versionNamed(after, name));
  return before.spec.versions.filter(isLeaving).map(({ name }) => name);
}

/** A manager in such a version is a client that still uses it. Once the version has gone, it makes every apply fail. */
export function managerHarms(leaving: string[], general: Harm[], { metadata }: JsonObject): Harm[] {
  const entries = ((metadata as JsonObject).managedFields ?? []) as { apiVersion?: string }[];
  return leaving
    .filter((version) => !general.some((harm) => harm.type === 'version-dropped' && harm.version === version))
    .filter((version) => entries.some(({ apiVersion }) => apiVersion?.endsWith(`/${version}`)))
    .map((version) => ({ type: 'version-in-use', version }));
}

/** All that decides what a version keeps and accepts. */
const essence = ({ schema, subresources }: CrdVersion): string => identity([schema, subresources?.scale]);

/** One for each version that objects will be read or stored in, unless nothing about it changes. */
export function comparisons(before: Crd, after: Crd): Comparison[] {
  return after.spec.versions.flatMap((next) => {
    const earlier = versionNamed(before, next.name);
    if (!next.served && !next.storage && !(earlier && isStored(before, earlier))) return [];
    // With no converter, an object takes on another version as it is, and loses what that version's schema lacks.
    const relabelled = !hasConverter(after) && (hasConverter(before) || (next.storage && !earlier?.storage));
    const comesIntoUse = !earlier?.served && (next.served || (next.storage && !earlier?.storage));
    if (earlier && !relabelled && !comesIntoUse && essence(earlier) === essence(next)) return [];
    return [{ from: earlier?.served && !relabelled ? next.name : readableVersion(before), to: next.name }];
  });
}

/**
 * `stored` is an object as the old CRD serves it, and `moved` is that object in a version of the new one. A violation
 * that the object has already is no harm of this change.
 */
export function harmsTo(before: Crd, after: Crd, stored: JsonObject, moved: JsonObject): Harm[] {
  const [from, to] = [versionOf(before, stored.apiVersion), versionOf(after, moved.apiVersion)];
  const harms: Harm[] = [];
  const served = asServed(after, moved, (path) => {
    harms.push({ type: 'pruned', version: to.name, field: fieldOf(path, rootSchema(from)) });
  });
  // As an update that changes nothing, so that a rule which binds only new objects does not count.
  const violations = violationsOf(after, served, served);
  const known = new Set(violations.length > 0 ? violationsOf(before, stored, stored).flatMap(signatures) : []);
  const fresh = violations.filter((violation) => !signatures(violation).some((each) => known.has(each)));
  for (const { path, message: reason, check, rule } of withoutConsequences(fresh)) {
    harms.push({
      type: 'invalid',
      version: to.name,
      field: fieldOf(path, rootSchema(to)),
      reason,
      check: rule ?? check,
    });
  }
  return harms;
}

/** Two violations are the same if they share one of these. So a rule may have its text or its message reworded. */
function signatures({ path, check, rule, message }: Violation): string[] {
  return [identity([path, check, rule]), identity([path, check, message])];
}

/** The path with its indexes and map keys left open, so that it is the same for every object. */
function fieldOf(path: Path, root: Schema): string {
  let schema: Schema | undefined = root;
  return showPath(
    path.map((step) => {
      const parent = schema;
      schema = typeof step === 'number' ? parent?.items : fieldSchema(parent, step);
      return typeof step === 'number' || (parent?.additionalProperties && !own(parent.properties, step)) ? null : step;
    }),
  );
}
