import type { KubeObject } from '../../lib/kube/types.ts';
import { commonTags, isLabelTag, nameTag, isPerNamespace, relabelViewTag, viewTag } from '../../lib/manifest/tags.ts';
import type { View } from '../../lib/manifest/view.ts';
import type { Cause } from '../../lib/store/key-state.ts';
import { splitName, type Digest } from '../../lib/store/store.ts';
import type { Primary } from './needs.ts';

export interface Judging {
  views: View[];
  primaries: Primary[];
  sync: string;
  now: number;
  onWhereError(view: View, object: KubeObject, error: unknown): void;
}

export interface Verdict {
  reason: Cause['reason'];
  /** The functions that run this object's key. */
  functions: string[];
  viewTags: string[];
}

/** For an object nested too deep to project, any change counts. It must not stop its source. */
function fingerprintOf(view: View, object: KubeObject): string {
  try {
    return view.fingerprint(object);
  } catch (error) {
    if (error instanceof RangeError) return `@${object.metadata.resourceVersion}`;
    throw error;
  }
}

/** What to remember of an object, given what was remembered of it before. */
export function digestOf(object: KubeObject, before: Digest | undefined, judging: Judging): Digest {
  const { uid, resourceVersion, deletionTimestamp } = object.metadata;
  const tags = commonTags(object.metadata);
  const digest: Digest = { uid, resourceVersion, sync: judging.sync, seenAt: judging.now, tags, views: {} };
  if (deletionTimestamp) digest.terminating = true;
  for (const view of judging.views) {
    let inside: boolean;
    try {
      inside = view.selects(object) && view.admits(object);
    } catch (error) {
      judging.onWhereError(view, object, error);
      inside = before?.uid === uid && view.spec.id in before.views;
    }
    if (!inside) continue;
    digest.views[view.spec.id] = fingerprintOf(view, object);
    tags.push(...view.indexTags(object));
  }
  return digest;
}

/** Why an event passes a view's predicate, or nothing if it does not. */
function passes({ spec }: View, before: Digest | undefined, after: Digest | undefined): Cause['reason'] | undefined {
  const was = before?.views[spec.id];
  const is = after?.views[spec.id];
  if (was === undefined && is === undefined) return undefined;
  if (!after) return 'deleted';
  if (before?.uid !== after.uid) return 'created';
  if (was === undefined) return 'entered-scope';
  if (is === undefined) return 'left-scope';
  if (after.terminating && !before.terminating) return 'terminating';
  const forgotten = after.seenAt - before.seenAt > (spec.dedupeTtlMs ?? Infinity);
  return was !== is || forgotten ? 'changed' : undefined;
}

/** Whatever the predicate says, a finalizer must get on to an object in scope, and off one that is being deleted. */
function finalizerDue({ finalizer, view }: Primary, before?: Digest, after?: Digest, object?: KubeObject): boolean {
  if (!finalizer || !after) return !!finalizer && !!before?.terminating;
  const held = object?.metadata.finalizers?.includes(finalizer) ?? false;
  return after.terminating ? held && !(before?.terminating && before.uid === after.uid) : !held && view in after.views;
}

export function difference(tags: string[], others: string[]): string[] {
  if (others.length === 0) return tags;
  if (tags.length === others.length && tags.every((tag, index) => tag === others[index])) return [];
  const known = new Set(others);
  return tags.filter((tag) => !known.has(tag));
}

/** Whom one event wakes. With no `after`, the object was deleted. */
export function judge(
  name: string,
  before: Digest | undefined,
  after: Digest | undefined,
  object: KubeObject | undefined,
  { views, primaries }: Pick<Judging, 'views' | 'primaries'>,
): Verdict | undefined {
  const oldTags = before?.tags ?? [];
  const newTags = after?.tags ?? [];
  const gained = difference(newTags, oldTags);
  const moved = [...gained, ...difference(oldTags, newTags)];
  const viewTags: string[] = [];
  const passed = new Set<string>();
  let reason: Cause['reason'] | undefined;

  for (const view of views) {
    const { id } = view.spec;
    const wake = (tags: string[], toViewTag: typeof viewTag): void => {
      const { namespace } = splitName(name);
      for (const tag of tags) {
        if (tag.startsWith('index:') && !tag.startsWith(`index:${id}:`)) continue;
        viewTags.push(toViewTag(id, tag));
        if (namespace && isPerNamespace(tag)) viewTags.push(toViewTag(id, tag, namespace));
      }
    };
    const why = passes(view, before, after);
    if (why) {
      reason ??= why;
      passed.add(id);
      wake([nameTag(name), ...oldTags, ...gained], viewTag);
    } else if (moved.length > 0 && after && id in after.views) {
      // The predicate drops the event, but the object has entered or left somebody's list.
      wake(moved, viewTag);
      if (moved.some(isLabelTag)) wake(newTags, relabelViewTag);
    }
  }

  const due = primaries.filter((primary) => passed.has(primary.view) || finalizerDue(primary, before, after, object));
  if (due.length === 0 && viewTags.length === 0) return undefined;
  reason ??= !after ? 'deleted' : after.terminating && !before?.terminating ? 'terminating' : 'changed';
  return { reason, functions: due.map(({ functionName }) => functionName), viewTags };
}
