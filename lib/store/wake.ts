import { bindingsOf, type Binding } from '../manifest/bindings.ts';
import { addedFinalizers } from '../manifest/finalizers.ts';
import type { Manifest } from '../manifest/manifest.ts';
import { FAN_OUT_ABOVE, type Lane, type WorkQueue } from '../queue/queue.ts';
import type { KeyRuns } from './key-runs.ts';
import type { Cause } from './key-state.ts';
import { shortTopic, topicDependency, type Outside } from './outside.ts';
import { chunks } from './pages.ts';
import type { Digest, SourceCache } from './source-cache.ts';

// Wakes that no event of the cluster brings. Each resolves once the queue has its keys, and gives their count.

export interface Waker {
  store: Pick<KeyRuns, 'addCause'> & Pick<SourceCache, 'scan'> & Pick<Outside, 'dependents'>;
  queue: Pick<WorkQueue, 'add'>;
}

const KEYS_PER_STEP = 1000;

/** Whether a cached primary is one of the function's keys. */
export function isKey(manifest: Manifest, { view }: Binding, digest: Digest): boolean {
  return view.id in digest.views || (digest.terminating === true && addedFinalizers(manifest).length > 0);
}

export async function wakeKeys(to: Waker, name: string, keys: string[], cause: Cause, lane: Lane): Promise<number> {
  for (let start = 0; start < keys.length; start += KEYS_PER_STEP) {
    const some = keys.slice(start, start + KEYS_PER_STEP);
    await to.store.addCause(name, some, cause);
    await to.queue.add(name, some, lane);
  }
  return keys.length;
}

/** It goes by the cache, since a key in its first run has no state yet. A paused key runs anyway when it is resumed. */
export async function wakeEveryKey(to: Waker, manifest: Manifest, cause: Cause, lane: Lane): Promise<number> {
  const { name } = manifest;
  if (manifest.standalone) return wakeKeys(to, name, [name], cause, lane);
  const [primary] = bindingsOf(manifest);
  let woken = 0;
  for (const { id } of primary.sources) {
    for await (const chunk of chunks((cursor) => to.store.scan(id, cursor, false))) {
      const keys = chunk.filter(({ digest }) => isKey(manifest, primary, digest) && !digest.paused);
      woken += await wakeKeys(
        to,
        name,
        keys.map((each) => each.name),
        cause,
        lane,
      );
    }
  }
  return woken;
}

/** A key that depends on several of the topics is woken once, by the first. */
export async function wakeTopics(to: Waker, name: string, topics: string[], cause: Cause): Promise<number> {
  const found = await Promise.all(topics.map((topic) => to.store.dependents(name, topicDependency(name, topic))));
  const woken = new Set<string>();
  const wakes = found.map((dependents, index) => {
    const keys = dependents.filter((key) => !woken.has(key) && woken.add(key));
    const lane = dependents.length > FAN_OUT_ABOVE ? 'fan-out' : 'fresh';
    return wakeKeys(to, name, keys, { ...cause, topic: shortTopic(topics[index]!) }, lane);
  });
  await Promise.all(wakes);
  return woken.size;
}
