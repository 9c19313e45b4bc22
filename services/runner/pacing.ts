import { backoff, type BackoffRange } from '../../lib/base/backoff.ts';
import { parseDuration } from '../../lib/base/duration.ts';
import type { KubeObject } from '../../lib/kube/types.ts';
import { USUAL_BACKOFF } from '../../lib/manifest/manifest.ts';
import { HOT_LOOP_STREAK, type Cause, type KeyState } from '../../lib/store/key-state.ts';
import { LONGEST_DELAY_MS } from '../../lib/store/queue.ts';
import { partOfFight, requestOf } from './fights.ts';

/** How long a key waits: after a failure or a fault of the platform, for its timer, for `debounce`, and in a hot loop or a fight. */

const SHORTEST_REQUEUE_MS = 50;
/** A busy key waits at most this many times its `debounce`. */
const DEBOUNCE_PATIENCE = 5;
const HOT_LOOP = { minMs: 100, maxMs: 30_000 };
const FIGHT_PAUSE_MS = 5000;

export const retryDelay = (failures: number, range = USUAL_BACKOFF, random?: () => number): number =>
  Math.min(backoff(failures, range, random), LONGEST_DELAY_MS);

/** A function's own `backoff.min` also holds against the runner's reasons to look again. */
export const retryDelayAtLeast = (range: BackoffRange | undefined): number =>
  Math.min(range?.minMs ?? 0, LONGEST_DELAY_MS);

/** After a run that was cut short. The key is not at fault and its work is still owed, but it must not spin either. */
export const comebackDelay = (): number => retryDelay(4);

/** After its runner's death. The key may have caused that, but a long `backoff` is meant for the function's own errors. */
export const interruptedDelay = (failures: number, range: BackoffRange | undefined): number =>
  Math.min(retryDelay(failures), retryDelay(failures, range));

const loopDelay = (streak: number): number =>
  streak < HOT_LOOP_STREAK ? 0 : backoff(streak - HOT_LOOP_STREAK, HOT_LOOP, () => 1);

/** For how long after a round a fight still goes on. The other side may be slowed too, and be a step further. */
export const fightLasts = (rounds: number): number => FIGHT_PAUSE_MS + 2 * loopDelay(rounds);

const withinBounds = (ms: number): number => Math.min(Math.max(ms, SHORTEST_REQUEUE_MS), LONGEST_DELAY_MS);

export const requeueDelay = (requeueAfter: unknown): number =>
  withinBounds(parseDuration(requeueAfter, 'requeueAfter'));

/** One millisecond more, as a timer may fire that much early, and the run would find that its time has not come. */
export const requeueDelayUntil = (at: number, now: number): number => withinBounds(at - now + 1);

export interface PutOff {
  why: NonNullable<KeyState['putOff']>['why'];
  ms: number;
}

/** Every write comes back as an event, which may wake the key that wrote it. */
export function wokenByItself(causes: Cause[], { ownVersions }: KeyState): boolean {
  return causes.length > 0 && causes.every(({ version }) => version !== undefined && ownVersions?.includes(version));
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
