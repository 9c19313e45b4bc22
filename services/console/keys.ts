import { describeSource, type Manifest } from '../../lib/manifest/manifest.ts';
import { bindingsOf } from '../../lib/manifest/bindings.ts';
import type { Lane } from '../../lib/queue/queue.ts';
import { chunks } from '../../lib/store/pages.ts';
import type { Keys, Triggered } from './answers.ts';
import { findFunction, isKey, locate, Refused } from './scope.ts';
import type { Inspected } from './status.ts';

const MATCHES_LIMIT = 50;
/** A search gives up after this many keys. */
const SEARCH_LIMIT = 50_000;

export async function searchKeys(inspected: Inspected, functionName: string, text: string): Promise<Keys> {
  await findFunction(inspected, functionName);
  const found = new Set<string>();
  const answer = (more: boolean): Keys => ({ keys: [...found].sort().slice(0, MATCHES_LIMIT), more });
  let searched = 0;
  for await (const keys of chunks((cursor) => inspected.store.keys(functionName, cursor))) {
    for (const key of keys) if (key.includes(text)) found.add(key);
    if (found.size > MATCHES_LIMIT || (searched += keys.length) >= SEARCH_LIMIT) return answer(true);
  }
  return answer(false);
}

/** Queues one key ahead of the backlog, or with none, every key behind the live changes. */
export async function trigger(inspected: Inspected, functionName: string, key: string | undefined): Promise<Triggered> {
  const { manifest } = await findFunction(inspected, functionName);
  let queued = 0;
  const wake = async (keys: string[], lane: Lane): Promise<void> => {
    if (keys.length === 0) return;
    await inspected.store.addCause(functionName, keys, { reason: 'triggered', at: Date.now() });
    await inspected.queue.add(functionName, keys, lane);
    queued += keys.length;
  };
  if (key === undefined) {
    for await (const keys of everyKey(inspected, manifest)) await wake(keys, 'backlog');
  } else {
    const { obstacle } = await locate(inspected, manifest, key);
    if (obstacle)
      throw new Refused(obstacle.state === 'not-found' ? 404 : 409, `Nothing was queued. ${obstacle.summary}`);
    await wake([key], 'fresh');
  }
  return { function: functionName, queued };
}

async function* everyKey({ store }: Inspected, manifest: Manifest): AsyncGenerator<string[]> {
  const [primary] = bindingsOf(manifest);
  for (const source of primary.sources) {
    const { state } = await store.summary(source.id);
    if (state.checkpoint !== '' && state.views.includes(primary.view.id)) continue;
    throw new Refused(
      409,
      `Nothing was queued. ${describeSource(source)} is not synced; \`evenkeel status\` says why.`,
    );
  }
  for (const { id } of primary.sources) {
    for await (const chunk of chunks((cursor) => store.scan(id, cursor, false))) {
      yield chunk.filter(({ digest }) => isKey(manifest, primary, digest)).map(({ name }) => name);
    }
  }
}
