import { pause } from '../../../lib/base/clock.ts';
import { expectFits } from '../../../lib/function-host/limits.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import { hasSelector, kindOf, sourceFor } from '../../../lib/manifest/bindings.ts';
import { letsIn, needsData, type CompiledDeclaration } from '../../../lib/manifest/declared.ts';
import { describeSource, type Source } from '../../../lib/manifest/manifest.ts';
import { getThrough } from '../../../lib/manifest/reads.ts';
import { nameTag, relinkViewTag, viewTag } from '../../../lib/manifest/tags.ts';
import type { Evidence } from '../../../lib/ownership/rule.ts';
import type { CacheRead, Query } from '../../../lib/store/key-runs.ts';
import { UNKNOWN_VERSION } from '../../../lib/store/key-state.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import { watching, type Address } from '../address.ts';
import type { Call } from '../run.ts';
import { fetchedSecret, getLive, writtenEarlier } from './live.ts';
import { cacheHolds, whereToRead } from './read-your-writes.ts';

/** Reads of one object: from the cache, unless the key knows of something newer. */

/** How long a read waits for a sync before it gives its slot up. The key is woken when the sync ends. */
const SYNC_WAIT_MS = 5000;

/** What the cache has said of one object. */
export interface Cached {
  declared: CompiledDeclaration;
  source: Source;
  answer: CacheRead;
}

export interface Found {
  stored?: Stored;
  /** Whether it is in the declaration's scope. */
  inside: boolean;
  /** False when it came from a cache that holds metadata alone. */
  whole: boolean;
}

/** Reads the cache once the source is synced. The same step makes the key depend on what it read. */
export async function readCache(
  call: Call,
  declared: CompiledDeclaration,
  source: Source,
  query: Omit<Query, 'source' | 'view'>,
): Promise<Cached> {
  const whole = { ...query, source: source.id, view: declared.view.id };
  if (query.viewTags.length > 0) call.journal.read(kindOf(source), { namespace: source.namespace, ...query.find });
  const listId = 'tag' in query.find && `${source.id} ${query.find.namespace ?? ''} ${query.find.tag}`;
  for (let waited = 0, wait = 5; ; waited += wait, wait = Math.min(wait * 2, 100)) {
    const answer = await (listId ? call.pace.list(listId, () => call.read(whole)) : call.read(whole));
    if (answer.checkpoint !== '') {
      for (const viewTag of query.viewTags) call.dependencies.add(source.id, viewTag);
      call.dependencies.readAt(source.id, answer.stamp);
      expectFits(answer);
      return { declared, source, answer };
    }
    if (waited >= SYNC_WAIT_MS) {
      call.dependencies.readAhead(source.id, answer.stamp);
      // Its version may no longer be served, which the next run then learns from discovery.
      call.scope.client.forget(source);
      throw new Error(
        `${describeSource(source)} is not synced, so it cannot be read yet; \`evenkeel status\` says why. The key runs again when it is.`,
      );
    }
    await pause(wait, undefined, call.scope.clock);
  }
}

/** The key runs again when an event has one of these view tags. */
function readNamed(call: Call, at: Address, declared: CompiledDeclaration, viewTags: string[], writing?: string) {
  return readCache(call, declared, sourceFor(declared, at.namespace)!, { find: { name: at.key }, viewTags, writing });
}

const byName = ({ view }: CompiledDeclaration, { key }: Address): string => viewTag(view.id, nameTag(key));

/** The cache's answer for one object, unless this key has written or seen something newer. */
export async function freshest(call: Call, address: Address, cached: Cached, live = false): Promise<Found> {
  const { declared, source, answer } = cached;
  const entry = answer.entries[0];
  const wasInside = entry !== undefined && declared.view.id in entry.digest.views;
  const unsure = live || !cacheHolds(answer.checkpoint, call.journal.writtenUnnamed(address));
  const seen = unsure ? UNKNOWN_VERSION : call.journal.object(address.id);
  const from = whereToRead({
    checkpoint: answer.checkpoint,
    seen,
    writtenEarlier: seen === undefined ? await writtenEarlier(call, address, source) : undefined,
    response: call.scope.responses.get(address.id),
  });
  if (from === 'cache') {
    const secret = wasInside && needsData(declared) ? fetchedSecret(call, entry.digest) : undefined;
    return { stored: secret ?? entry, inside: wasInside, whole: !!secret || !declared.view.metadataOnly };
  }

  const stored = from === 'live' ? await getLive(call, address) : from;
  if (!stored) return { inside: false, whole: true };
  const { resourceVersion } = stored.object.metadata;
  if (entry?.digest.resourceVersion === resourceVersion) return { stored, inside: wasInside, whole: true };
  call.dependencies.readAhead(source.id, answer.stamp, resourceVersion);
  return { stored, inside: letsIn(declared, stored.object, wasInside), whole: true };
}

/** As `freshest`, but only if the declaration lets the object in, and with a Secret's data if that is wanted. */
export async function ifInside(call: Call, at: Address, cached: Cached, live: boolean): Promise<Stored | undefined> {
  let found = await freshest(call, at, cached, live);
  if (found.inside && needsData(cached.declared) && !found.whole) found = await freshest(call, at, cached, true);
  return found.inside ? found.stored : undefined;
}

/** `ctx.get`. The key runs again when the object changes. */
export function get(call: Call, address: Address, live: boolean): Promise<KubeObject | undefined> {
  return getThrough(address, address.namespace, async (declared) => {
    return (await ifInside(call, address, await readNamed(call, address, declared, [byName(declared, address)]), live))
      ?.object;
  });
}

/**
 * The whole object as it stands before a write, from the cache where that can say. With `track`, the key runs again when
 * it changes. With `likelyNew`, the write is safe if the object exists after all, so its absence is not confirmed.
 */
export async function readBeforeWrite(
  call: Call,
  address: Address,
  { track = false, live = false, likelyNew = false } = {},
): Promise<Evidence | undefined> {
  call.journal.lookedUp.add(address.id);
  const declared = watching(address);
  if (!declared) return getLive(call, address);
  const cached = await readNamed(call, address, declared, track ? [byName(declared, address)] : [], address.groupKind);
  const found = await freshest(call, address, cached, live);
  // Changes to an object that is out of scope wake nobody, so a stale copy of one must not excuse a write.
  const unwatched = !found.inside && found.stored === cached.answer.entries[0];
  const confirm = !live && (found.stored ? !found.whole || unwatched : hasSelector(declared) && !likelyNew);
  return (confirm ? await freshest(call, address, cached, true) : found).stored;
}

/**
 * The key runs again when the object changes or goes, and whatever `changed` says, when its owners do or it is offered
 * for adoption. Gives a test of whether the watch sees such an object at all.
 */
export async function followOwnership(call: Call, address: Address): Promise<(object: KubeObject) => boolean> {
  const declared = watching(address);
  if (!declared) return () => false;
  await readNamed(call, address, declared, [byName(declared, address), relinkViewTag(declared.view.id, address.key)]);
  return (object) => letsIn(declared, object);
}
