import { isApiError } from '../../../lib/kube/api-error.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeObject, OwnerReference } from '../../../lib/kube/types.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import { kindFor, type Address } from '../address.ts';
import { unlessAbsent } from '../consistency/live.ts';
import { readBeforeWrite, type Current } from '../consistency/read.ts';
import type { Write } from '../consistency/write.ts';
import type { Call } from '../run.ts';
import {
  childWrite,
  collectorMayHaveActed,
  referenceIn,
  referencesOf,
  stateOfPrimary,
  type ChildState,
  type PrimaryState,
} from './ownership.ts';

/** Every write that names the primary as an owner passes through here. ownership.ts has the rules. */

type Body = Record<string, unknown>;

/** A child that others keep changing must still be written. After this many conflicts, the primary is asked instead. */
export const CONDITIONAL_ATTEMPTS = 3;
const COLLECTOR_POLL_MS = 1000;

/**
 * The primary as the API server has it now. A deletion cannot be taken back, so one that is known needs no request,
 * unless `again` asks whether it has ended.
 */
export async function livePrimaryState({ run, traceparent }: Call, { again = false } = {}): Promise<PrimaryState> {
  if (run.primaryState !== 'alive' && !again) return run.primaryState;
  const { metadata } = run.object;
  const { info } = await kindFor(run, run.scope.manifest.for);
  const request = { method: 'GET', path: resourcePath(info, metadata) };
  const state = stateOfPrimary(metadata.uid, await run.request<KubeObject>(request, traceparent).catch(unlessAbsent));
  if (state !== 'alive') run.primaryState = state;
  return state;
}

function withReference(body: Body, uid: string, change: Partial<OwnerReference> | undefined): Body {
  const references = referencesOf(body).flatMap((each) =>
    each.uid !== uid ? each : change ? { ...each, ...change } : [],
  );
  const { ownerReferences, ...metadata } = body.metadata as Body;
  return { ...body, metadata: references.length > 0 ? { ...metadata, ownerReferences: references } : metadata };
}

export function holdBack({ run }: Call, verb: Write['verb'], { info, key }: Address): void {
  run.heldBack.add(`${verb} ${info.kind} ${key}`);
}

/**
 * Calls `write` with the body as it may be sent, or gives the object without a write. With `onlyAt`, the write must land
 * on that version or not at all: the collector may have orphaned the child since the cache saw it.
 */
export async function writeAsChild(
  call: Call,
  address: Address,
  { verb, body, found }: { verb: Write['verb']; body: Body; found: Current },
  write: (body: Body, found: Current, onlyAt?: Stored) => Promise<KubeObject>,
): Promise<KubeObject> {
  const { run } = call;
  const { uid } = run.object.metadata;
  if (!referenceIn(body, uid)) return write(body, found);

  // An apply would adopt an object that exists and that the cache has not seen yet.
  if (verb === 'apply' && !found.stored && run.primaryState !== 'alive')
    found = await readBeforeWrite(call, address, { live: true });

  for (let attempt = 1; ; attempt++) {
    const { stored } = found;
    const reference = referenceIn(stored?.object, uid);
    // Each child with a generated name is another, so one that `finalize` makes is never one that was deleted.
    const fresh = run.handler === 'finalize' && !(body.metadata as Body).name && verb === 'create';
    const absent = (): ChildState => (fresh ? 'new' : verb === 'patch' ? 'unowned' : run.children.absent(address.id));
    const child = stored ? (reference ? 'owned' : 'unowned') : absent();
    const lastResort = attempt > CONDITIONAL_ATTEMPTS;
    if (run.primaryState === 'alive' && (collectorMayHaveActed(child) || lastResort)) {
      await livePrimaryState(call);
      // Time has passed since the lock was checked.
      found = { ...found, announced: false };
    }
    const alive = run.primaryState === 'alive';
    const how = childWrite(run.primaryState, child, run.handler);
    // What has no reference wakes no owner, so it is followed by name.
    if (how !== 'as-given' && how !== 'not-blocking') await readBeforeWrite(call, address, { track: true });
    if (how === 'held-back' || how === 'held-back-briefly') {
      if (how === 'held-back-briefly') run.recheckMs = COLLECTOR_POLL_MS;
      holdBack(call, verb, address);
      return stored?.object ?? (body as KubeObject);
    }

    const blocking = { blockOwnerDeletion: reference?.blockOwnerDeletion ?? false };
    const allowed = alive ? body : withReference(body, uid, how === 'without-owner' ? undefined : blocking);
    const conditional = !(alive && lastResort) && !(body.metadata as Body).resourceVersion;
    const onlyAt = conditional ? stored : undefined;
    try {
      const result = await write(allowed, found, onlyAt);
      if (alive) run.children.add(address.id);
      return result;
    } catch (error) {
      // A write that is refused for its version is an ordinary conflict. Any other 409 is the function's to see.
      if (!onlyAt || !isApiError(error, 409) || error.cause || attempt > 2 * CONDITIONAL_ATTEMPTS) throw error;
      found = await readBeforeWrite(call, address, { live: true });
    }
  }
}
