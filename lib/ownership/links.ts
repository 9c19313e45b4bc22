// A link ties a child to its primary. It is a controller reference where Kubernetes allows one, and a mark where it does
// not, or where the child is to be kept. Either lands in the same write as the child, so no list of children is needed.
import { isRecord } from '../base/json.ts';
import { kindOf } from '../kube/paths.ts';
import type { KubeObject, Metadata, OwnerReference, ResourceRef } from '../kube/types.ts';

export const MARK = 'evenkeel.dev/owner';
/** With the value `true`, the consent of whoever made the object. */
export const ADOPT = 'evenkeel.dev/adopt';

/** An object as it is stored, or as a function gives it. */
export interface Named extends ResourceRef {
  metadata: Partial<Metadata>;
}

/** The annotation's value, as JSON. It is stored in clusters, so its form must not change. */
export interface Mark {
  /** The primary, by name, so that the mark holds through a restore. */
  owner: string;
  /** The primary's. A kept child that `prune` has let go of has none. */
  uid?: string;
  /** The object that bears the mark. Other controllers copy annotations, as from a Deployment to its ReplicaSets. */
  object: string;
  keep?: true;
  /** It was made after the primary's deletion had begun, as a cleanup Job is. */
  late?: true;
}

/** As in `Deployment.apps prod/web`. */
export function identityOf(object: Named): string {
  const { namespace, name } = object.metadata;
  return `${kindOf(object)} ${namespace ? `${namespace}/` : ''}${name}`;
}

/** Anybody may write an annotation, and these become tags in the store. */
const isName = (text: unknown): boolean => typeof text === 'string' && text.length < 1000 && text.isWellFormed();

/** The object's own mark, whoever wrote it. */
export function markOf(object: Named): Mark | undefined {
  const text = object.metadata.annotations?.[MARK];
  if (text === undefined) return undefined;
  try {
    const mark = JSON.parse(text) as Mark;
    const sound = isName(mark.owner) && (mark.uid === undefined || isName(mark.uid));
    return sound && mark.object === identityOf(object) ? mark : undefined;
  } catch {
    return undefined;
  }
}

export const consents = ({ metadata }: Named): boolean => metadata.annotations?.[ADOPT] === 'true';

/** The owner references of an object, or of what a function gave for one. */
export function referencesOf(object: { metadata?: unknown } | undefined): OwnerReference[] {
  const references = isRecord(object?.metadata) ? object.metadata.ownerReferences : undefined;
  return Array.isArray(references) ? (references.filter(isRecord) as unknown as OwnerReference[]) : [];
}

export const controllerOf = (object: Named): OwnerReference | undefined =>
  referencesOf(object).find(({ controller }) => controller);

/** A strategic patch names an owner also in order to remove it. */
export function referenceIn(object: { metadata?: unknown } | undefined, uid: string): OwnerReference | undefined {
  return referencesOf(object).find((reference) => reference.uid === uid && !('$patch' in reference));
}

/** Whether it refers to the primary or to an earlier object of its name, such as the one in a backup. */
export const hasNameOf = (primary: KubeObject, reference: ResourceRef & { name: string }): boolean =>
  reference.name === primary.metadata.name && kindOf(reference) === kindOf(primary);

/** Kubernetes looks for an owner in its dependent's namespace, or in none. */
export const canRefer = (primary: KubeObject, { namespace }: Partial<Metadata>): boolean =>
  !primary.metadata.namespace || primary.metadata.namespace === namespace;

/** The body as the primary's child. */
export function withLink<Body extends Named>(primary: KubeObject, body: Body, keep: boolean): Body {
  const { apiVersion, kind } = primary;
  const { name, uid } = primary.metadata;
  const others = referencesOf(body).filter((each) => each.uid !== uid);
  if (!keep && canRefer(primary, body.metadata)) {
    const reference = { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
    return { ...body, metadata: { ...body.metadata, ownerReferences: [...others, reference] } };
  }
  const mark: Mark = { owner: identityOf(primary), uid, object: identityOf(body), keep: keep || undefined };
  const annotations = { ...body.metadata.annotations, [MARK]: JSON.stringify(mark) };
  const { ownerReferences, ...metadata } = body.metadata;
  return { ...body, metadata: { ...metadata, annotations, ...(others.length > 0 && { ownerReferences: others }) } };
}

/** Whether the object, or what a function gave for one, names this primary in a reference or a mark. */
export function isLinked(object: { metadata?: unknown }, uid: string): boolean {
  return referenceIn(object, uid) !== undefined || (isRecord(object.metadata) && markOf(object as Named)?.uid === uid);
}

type Body = Record<string, unknown>;

/** The body with its reference to this owner changed, or with no `change`, left out. */
function withReference(body: Body, uid: string, change?: Partial<OwnerReference>): Body {
  const references = referencesOf(body).flatMap((each) =>
    each.uid !== uid ? each : change ? { ...each, ...change } : [],
  );
  const { ownerReferences, ...metadata } = body.metadata as Body;
  return { ...body, metadata: references.length > 0 ? { ...metadata, ownerReferences: references } : metadata };
}

/** The link to a primary that is being deleted. A new child blocks no deletion, and one that is `stored` stays as it is. */
export function withLateLink(body: Body, uid: string, stored: KubeObject | undefined): Body {
  const blockOwnerDeletion = referenceIn(stored, uid)?.blockOwnerDeletion ?? false;
  if (referenceIn(body, uid)) return withReference(body, uid, { blockOwnerDeletion });
  if (stored && !markOf(stored)?.late) return body;
  const { metadata } = body as KubeObject;
  const mark = JSON.stringify({ ...markOf(body as KubeObject), late: true });
  return { ...body, metadata: { ...metadata, annotations: { ...metadata.annotations, [MARK]: mark } } };
}

export function withoutLink(body: Body, uid: string): Body {
  if (referenceIn(body, uid)) return withReference(body, uid);
  const { annotations: { [MARK]: mark, ...annotations } = {}, ...metadata } = body.metadata as Partial<Metadata>;
  return { ...body, metadata: Object.keys(annotations).length > 0 ? { ...metadata, annotations } : metadata };
}

/** The merge patch that lets go of a marked child. A kept one stays reserved for primaries of that name. */
export function lettingGo(mark: Mark): { metadata: { annotations: Record<string, string | null> } } {
  return { metadata: { annotations: { [MARK]: mark.keep ? JSON.stringify({ ...mark, uid: undefined }) : null } } };
}
