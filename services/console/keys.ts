import { describeSource, type Manifest } from '../../lib/manifest/manifest.ts';
import { bindingsOf } from '../../lib/manifest/bindings.ts';
import { isPaused, PAUSED_ANNOTATION } from '../../lib/manifest/paused.ts';
import { chunks } from '../../lib/store/pages.ts';
import { everyKeyOf, topicWakes } from '../../lib/store/outside.ts';
import type { Wake } from '../../lib/store/queue.ts';
import type { ErrorGroup, Failing, Keys, Triggered } from './answers.ts';
import { shortened } from './failing.ts';
import { findFunction, locate, Refused } from './scope.ts';
import type { Inspected } from './status.ts';
import { standingBy } from './words.ts';

const MATCHES_LIMIT = 50;
/** A search gives up after this many keys. */
const SEARCH_LIMIT = 50_000;
const GROUPS_PAGE = 20;
const KEYS_PAGE = 50;
/** How many of its keys a group shows beside other groups. */
const KEYS_BESIDE = 5;

/** Case is ignored. A key that is the whole text comes first, however many others contain it. */
export async function searchKeys(inspected: Inspected, functionName: string, text: string): Promise<Keys> {
  await findFunction(inspected, functionName);
  const found = new Set<string>();
  const wanted = text.toLowerCase();
  for (const key of new Set([text, wanted])) {
    if ((await inspected.store.inspect(functionName, key)).state) found.add(key);
  }
  const exact = [...found];
  const answer = (more: boolean): Keys => ({
    keys: [...new Set([...exact, ...[...found].sort()])].slice(0, MATCHES_LIMIT),
    more,
  });
  let searched = 0;
  for await (const keys of chunks((cursor) => inspected.store.keys(functionName, cursor))) {
    for (const key of keys) if (key.toLowerCase().includes(wanted)) found.add(key);
    if (found.size > MATCHES_LIMIT || (searched += keys.length) >= SEARCH_LIMIT) return answer(true);
  }
  return answer(false);
}

/** A page of a function's errors, or with `group`, of the keys that have that one. */
export async function listFailing(
  inspected: Inspected,
  functionName: string,
  { group, offset: given = '0' }: { group?: string; offset?: string },
): Promise<Failing> {
  if (!/^\d{1,9}$/.test(given)) throw new Refused(400, `"offset" is ${JSON.stringify(given)}. Give a whole number.`);
  await findFunction(inspected, functionName);
  const offset = Number(given);
  const { count, groups } = await inspected.failing.of(functionName);
  const page = (shown: ErrorGroup[], size: number, total: number): Failing => ({
    ...{ at: Date.now(), count, groups: shown },
    previous: offset > 0 ? Math.max(0, Math.min(offset, total) - size) : undefined,
    next: offset + size < total ? offset + size : undefined,
  });
  if (group === undefined) {
    const shown = groups.slice(offset, offset + GROUPS_PAGE).map((each) => shortened(each, KEYS_BESIDE));
    return page(shown, GROUPS_PAGE, groups.length);
  }
  const chosen = groups.find(({ id }) => id === group);
  return page(chosen ? [shortened(chosen, KEYS_PAGE, offset)] : [], KEYS_PAGE, chosen?.count ?? 0);
}

/** Queues one key or a topic's keys ahead of the backlog, or with neither, every key behind the live changes. */
export async function trigger(
  inspected: Inspected,
  functionName: string,
  key?: string,
  topic?: string,
): Promise<Triggered> {
  if (key !== undefined && topic !== undefined) throw new Refused(400, 'Give a key or a topic, not both.');
  const { manifest } = await findFunction(inspected, functionName);
  const { election } = inspected.membership.report().functions[functionName] ?? {};
  if (election?.leads === false) throw new Refused(409, `Nothing was queued. ${standingBy(functionName, election)}`);
  const cause = { reason: 'triggered', at: Date.now() } as const;
  let wakes: Wake[];
  if (topic !== undefined) {
    wakes = topicWakes(functionName, topic, cause);
  } else if (key === undefined) {
    await expectSynced(inspected, manifest);
    wakes = [{ cause, lane: 'backlog', keys: everyKeyOf(manifest) }];
  } else {
    const { entry, obstacle } = await locate(inspected, manifest, key);
    if (entry && !obstacle && isPaused(entry.object)) {
      throw new Refused(
        409,
        `Nothing was queued. It is paused: \`evenkeel resume ${manifest.name} ${key}\` removes its annotation ${PAUSED_ANNOTATION}, and it runs.`,
      );
    }
    if (obstacle)
      throw new Refused(obstacle.state === 'not-found' ? 404 : 409, `Nothing was queued. ${obstacle.summary}`);
    wakes = [{ cause, lane: 'fresh', keys: [key] }];
  }
  return { function: functionName, queued: await inspected.store.wake(functionName, wakes) };
}

async function expectSynced({ store }: Inspected, manifest: Manifest): Promise<void> {
  const [primary] = bindingsOf(manifest);
  for (const source of primary.sources) {
    const { state } = await store.summary(source.id);
    if (state.checkpoint !== '' && state.views.includes(primary.view.id)) continue;
    throw new Refused(
      409,
      `Nothing was queued. ${describeSource(source)} is not synced; \`evenkeel status\` says why.`,
    );
  }
}
