// Converts an object between the versions of a resource. The author's converters go to and from one of them, the hub.
import { afterToJson, fold } from '../base/deep-json.ts';
import { messageOf } from '../base/errors.ts';
import { copyJson, isRecord, own } from '../base/json.ts';
import { checkBody } from '../kube/check-body.ts';
import { rootSchema, versionOf, type Crd, type JsonObject } from '../validation/schema.ts';
import { pruneInPlace } from '../validation/serve.ts';
import { differences, fromAnnotation, KEPT_PREFIX, restore, toAnnotation, type Kept } from './kept.ts';

export type Converter = (parts: JsonObject) => unknown;

export interface Conversion {
  crd: Crd;
  /** The version of the resource's own `apiVersion`. */
  hub: string;
  /** By the name of the other version. One that has none is the same as the hub, as far as its schema goes. */
  converters: Record<string, { up: Converter; down: Converter }>;
}

const PARTS = ['spec', 'status'] as const;
/** The API server's own limit on an object's annotations. */
const MAX_ANNOTATION_BYTES = 256 * 1024;

/** An object on its way, in one version. */
interface Stage {
  version: string;
  parts: JsonObject;
  kept: Kept[];
}

/**
 * The object in another version. It may be partial, as server-side apply sends it, so nothing is validated or defaulted.
 * The argument is left as it is, and the result shares its metadata's fields.
 */
export function convert(conversion: Conversion, object: JsonObject, apiVersion: string): JsonObject {
  const { crd, hub } = conversion;
  const [from, to] = [versionOf(crd, object.apiVersion).name, versionOf(crd, apiVersion).name];
  const { annotations: given, ...metadata } = isRecord(object.metadata) ? object.metadata : ({} as JsonObject);
  if (from === to) return { ...object, metadata: object.metadata ?? {} };

  const entries = Object.entries((given ?? {}) as Record<string, string>);
  const plain = entries.filter(([key]) => !key.startsWith(KEPT_PREFIX));
  const kept = entries.flatMap(([key, text]) => (key.startsWith(KEPT_PREFIX) && fromAnnotation(text)) || []);
  const { name, namespace, labels } = metadata;
  const shown = { name, namespace, labels, annotations: Object.fromEntries(plain) };
  const move = (stage: Stage, version: string): Stage => step(conversion, stage, version, shown);

  let stage = move({ version: from, parts: partsOf(object), kept }, hub);
  // What was kept for an earlier hub is brought home to that version first, and to today's hub from there.
  for (const earlier of new Set(stage.kept.flatMap(({ of, via }) => (via === hub || of === hub ? [] : of)))) {
    const version = crd.spec.versions.find((each) => each.name === earlier);
    if (!version) continue;
    const away = move({ ...stage, kept: stage.kept.filter(({ of }) => of !== earlier) }, earlier);
    restore(
      away.parts,
      stage.kept.filter(({ of }) => of === earlier),
      rootSchema(version),
    );
    stage = move(away, hub);
  }
  stage = move(stage, to);

  const annotations = [...plain, ...stage.kept.map(toAnnotation)];
  if (stage.kept.length > 0) expectRoom(annotations, to);
  if (annotations.length > 0) metadata.annotations = Object.fromEntries(annotations);
  return { apiVersion, kind: object.kind, metadata, ...stage.parts };
}

/** One move between the hub and another version. It tries the way back too, to learn what would be lost. */
function step(conversion: Conversion, { version: from, parts, kept }: Stage, to: string, metadata: object): Stage {
  if (from === to) return { version: to, parts, kept };
  const schemaOf = (version: string) => rootSchema(versionOf(conversion.crd, apiVersionOf(conversion, version)));
  let moved = call(conversion, from, to, parts, metadata);
  const home = kept.filter(({ of }) => of === to);
  if (home.length > 0) {
    restore(moved, home, schemaOf(to));
    moved = fitted(conversion, to, moved);
  }
  const lost = differences(parts, call(conversion, to, from, moved, metadata), schemaOf(from));
  const others = kept.filter(({ of }) => of !== to && of !== from);
  return { version: to, parts: moved, kept: [...others, ...lost.map((each) => ({ of: from, via: to, ...each }))] };
}

/** What the author's converter makes of the parts, with those that it leaves out passed through. */
function call(conversion: Conversion, from: string, to: string, parts: JsonObject, metadata: object): JsonObject {
  const [version, direction] = to === conversion.hub ? [from, 'up' as const] : [to, 'down' as const];
  const converter = own(conversion.converters, version)?.[direction];
  if (!converter) return fitted(conversion, to, parts);
  try {
    const given = copyJson({ metadata, ...parts });
    const result = converter(given);
    if (!isRecord(result) || typeof result.then === 'function') {
      throw new Error('it must return an object such as { spec }, and cannot be async');
    }
    if (result.metadata !== undefined && result.metadata !== given.metadata) {
      throw new Error('it returned metadata, which a converter cannot change');
    }
    const made = { ...parts };
    for (const part of PARTS) {
      if (!(part in result)) continue;
      const allowRounded = true;
      if (result[part] !== undefined) checkBody(result[part], [part], Infinity, allowRounded);
      const value = withoutHollows(result[part]);
      // A part is there if the original has it, or if there is something in it.
      if (isRecord(value) && Object.keys(value).length > 0) made[part] = value;
      else if (part in parts && result[part] !== undefined) made[part] = {};
      else delete made[part];
    }
    return fitted(conversion, to, made);
  } catch (cause) {
    throw new Error(`versions.${version}.${direction} failed: ${messageOf(cause)}`, { cause });
  }
}

/** Without undefined fields, and without the objects that had no others. An object that is given as `{}` stays. */
function withoutHollows(value: unknown): unknown {
  return fold<unknown>(value, {
    replace: afterToJson,
    leaf: (leaf) => leaf,
    list: (items) => items.map((item) => (item === undefined ? {} : item)),
    record(all) {
      const filled = all.filter(([, field]) => field !== undefined);
      return filled.length === 0 && all.length > 0 ? undefined : Object.fromEntries(filled);
    },
  });
}

const apiVersionOf = ({ crd }: Conversion, version: string): string => `${crd.spec.group}/${version}`;

const partsOf = (object: JsonObject): JsonObject =>
  Object.fromEntries(PARTS.filter((part) => object[part] != null).map((part) => [part, object[part]]));

/** A copy without what the version's schema does not know. */
const fitted = (conversion: Conversion, version: string, parts: JsonObject): JsonObject =>
  partsOf(pruneInPlace(conversion.crd, { apiVersion: apiVersionOf(conversion, version), ...copyJson(parts) }));

function expectRoom(annotations: [string, string][], version: string): void {
  const bytes = annotations.reduce((sum, [key, text]) => sum + key.length + Buffer.byteLength(text), 0);
  if (bytes <= MAX_ANNOTATION_BYTES) return;
  throw new Error(
    `the fields that have no home in ${version} need ${Math.ceil(bytes / 1024)} KiB of annotations, and Kubernetes allows 256 KiB. Give them a field in that version`,
  );
}
