import { backoff } from '../../lib/base/backoff.ts';
import { parseDuration } from '../../lib/base/duration.ts';
import { LONGEST_DELAY_MS } from '../../lib/queue/queue.ts';
import type { KubeObject } from '../../lib/kube/types.ts';
import { HOT_LOOP_STREAK, type Cause, type KeyState } from '../../lib/store/key-state.ts';
import { CAUSE_LIMIT } from '../../lib/store/store.ts';
import { partOfFight, requestOf } from './fights.ts';

const RETRY = { minMs: 5, maxMs: 300_000 };
const SHORTEST_REQUEUE_MS = 50;
/** A busy key waits at most this many times its `debounce`. */
const DEBOUNCE_PATIENCE = 5;
const HOT_LOOP = { minMs: 100, maxMs: 30_000 };
const FIGHT_PAUSE_MS = 5000;

export const retryDelay = (failures: number, random?: () => number): number => backoff(failures, RETRY, random);

const loopDelay = (streak: number): number =>
  streak < HOT_LOOP_STREAK ? 0 : backoff(streak - HOT_LOOP_STREAK, HOT_LOOP, () => 1);

/** For how long after a round a fight still goes on. The other side may be slowed too, and be a step further. */
export const fightLasts = (rounds: number): number => FIGHT_PAUSE_MS + 2 * loopDelay(rounds);

export function requeueDelay(requeueAfter: unknown): number {
  return Math.min(Math.max(parseDuration(requeueAfter, 'requeueAfter'), SHORTEST_REQUEUE_MS), LONGEST_DELAY_MS);
}

export function wokenByItself(causes: Cause[], { echoes }: KeyState): boolean {
  return causes.length > 0 && causes.every(({ version }) => version !== undefined && echoes?.includes(version));
}

export const sparedEvent = (version = '', name = ''): string => `${version} ${name}`;

/** Whether nothing has happened since the key's last run but the events that it was to be spared. */
export function nothingNew({ spared, putOff, nextAt = Infinity }: KeyState, causes: Cause[], now: number): boolean {
  // This rests on every wake but a timer's leaving a cause. A full list of causes may have lost one.
  if (!spared || putOff || nextAt <= now || causes.length === 0 || causes.length >= CAUSE_LIMIT) return false;
  return causes.every(({ version, name }) => spared.includes(sparedEvent(version, name)));
}

export interface PutOff {
  why: NonNullable<KeyState['putOff']>['why'];
  ms: number;
}

/** When the key may next run, if all that has woken it belongs to a hot loop or a fight. */
function slowedUntil(state: KeyState, causes: Cause[], primary: KubeObject | undefined): number {
  const { streak = 0, fight, history } = state;
  const [last] = history;
  if (streak >= HOT_LOOP_STREAK && last && wokenByItself(causes, state)) {
    return last.at + last.durationMs + loopDelay(streak);
  }
  if (!fight || fight.rounds < HOT_LOOP_STREAK || causes.length === 0 || !primary) return 0;
  const fighting = causes.every((cause) => partOfFight(fight, cause) || wokenByItself([cause], state));
  return fighting && requestOf(primary) === fight.request ? fight.at + loopDelay(fight.rounds) : 0;
}

/** Whether a run must wait. `fresh` is what has woken the key since the runner last looked at it. */
export function putOff(
  state: KeyState,
  fresh: Cause[],
  debounceMs: number,
  now: number,
  primary?: KubeObject,
): PutOff | undefined {
  const ms = slowedUntil(state, [...(state.putOff?.causes ?? []), ...fresh], primary) - now;
  if (ms > 0) return { why: 'hot-loop', ms };
  if (debounceMs > 0 && fresh.some(({ version }) => version !== undefined)) {
    const since = state.putOff?.why === 'debounce' ? state.putOff.since : now;
    const ms = Math.min(debounceMs, since + debounceMs * DEBOUNCE_PATIENCE - now);
    if (ms > 0) return { why: 'debounce', ms };
  }
  return undefined;
}

const RELEARN = new Set<Cause['reason']>(['resync', 'triggered', 'revision', 'crd-changed']);

/**
 * Whether to forget how the API server has rewritten the key's writes. A webhook that did it may be gone, and no event
 * says so. A full list of causes, or a run that never finished, may have lost one that asks for this.
 */
export function mustRelearn({ putOff }: KeyState, causes: Cause[]): boolean {
  return (
    putOff?.why === 'interrupted' || causes.length >= CAUSE_LIMIT || causes.some(({ reason }) => RELEARN.has(reason))
  );
}
