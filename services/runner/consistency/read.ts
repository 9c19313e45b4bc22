import { pause } from '../../../lib/base/clock.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import { describeSource, type Source } from '../../../lib/manifest/manifest.ts';
import { kindOf } from '../../../lib/manifest/plan.ts';
import { UNSURE } from '../../../lib/store/key-state.ts';
import { reached, type Answer, type Query, type Stored } from '../../../lib/store/store.ts';
import { earlierMark, getLive } from './live.ts';
import type { Call, Declared } from '../run.ts';
import type { Target } from '../address.ts';

/** How long a read waits for a sync before it gives its slot up. The key is woken when the sync ends. */
const SYNC_WAIT_MS = 5000;

/** Reads the cache and registers the topics, once the source is synced. */
export async function readCache(
  { run }: Call,
  declared: Declared,
  source: Source,
  query: Omit<Query, 'source' | 'view'>,
): Promise<Answer> {
  const whole = { ...query, source: source.id, view: declared.view.id };
  if (query.topics.length > 0) run.seen.add(kindOf(source));
  for (let waited = 0, wait = 5; ; waited += wait, wait = Math.min(wait * 2, 100)) {
    const answer = await run.locked((store, lock) => store.read(lock, whole));
    if (answer.checkpoint !== '') {
      for (const topic of query.topics) run.depend(source.id, topic);
      if (!run.stamps.has(source.id)) run.stamps.set(source.id, answer.stamp);
      return answer;
    }
    if (waited >= SYNC_WAIT_MS) {
      run.sawAhead(source.id, answer.stamp);
      throw new Error(
        `${describeSource(source)} is not synced, so it cannot be read yet; \`evenkeel status\` says why. The key runs again when it is.`,
      );
    }
    await pause(wait);
  }
}

export interface Found {
  stored?: Stored;
  /** Whether it is in the declaration's scope. */
  inside: boolean;
  /** False when it came from the cache, which may hold metadata alone. */
  whole: boolean;
}

/** Whether an object that the cache has not judged yet is in scope. `fallback` stands when `where` fails. */
export function admitted({ judge }: Declared, object: KubeObject, fallback: boolean): boolean {
  try {
    return judge.admits(object);
  } catch {
    return fallback;
  }
}

/** The cache's answer for one object, unless this key has written or seen something newer. */
export async function freshest(
  call: Call,
  target: Target,
  from: { declared: Declared; source: Source; answer: Answer },
  live = false,
): Promise<Found> {
  const { run } = call;
  const { declared, source, answer } = from;
  const entry = answer.entries[0];
  const wasInside = entry !== undefined && declared.view.id in entry.digest.views;
  const cached = { stored: entry, inside: wasInside, whole: !declared.view.metadataOnly };
  const versionOf = (stored: Stored): string => stored.object.metadata.resourceVersion;

  let newer = live ? UNSURE : run.ledger.object(target.id);
  if (newer === undefined) {
    const mark = await earlierMark(call, target);
    if (mark === undefined || reached(answer.checkpoint, mark)) return cached;
    const response = run.scope.responses.get(target.id);
    newer = response && reached(versionOf(response), mark) ? response : UNSURE;
  } else if (newer !== UNSURE && reached(answer.checkpoint, versionOf(newer))) return cached;

  const stored = newer === UNSURE ? await getLive(call, target) : newer;
  if (!stored) return { inside: false, whole: true };
  if (entry?.digest.resourceVersion === versionOf(stored)) return { stored, inside: wasInside, whole: true };
  run.sawAhead(source.id, answer.stamp, versionOf(stored));
  const inside = declared.selects(stored.object) && admitted(declared, stored.object, wasInside);
  return { stored, inside, whole: true };
}
