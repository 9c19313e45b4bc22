import { backoff } from '../../lib/base/backoff.ts';
import { parseDuration } from '../../lib/base/duration.ts';
import { LONGEST_DELAY_MS } from '../../lib/queue/queue.ts';
import type { Cause, KeyState } from '../../lib/store/key-state.ts';
import { CAUSE_LIMIT } from '../../lib/store/store.ts';

const RETRY = { minMs: 5, maxMs: 300_000 };
const SHORTEST_REQUEUE_MS = 50;
/** A busy key waits at most this many times its `debounce`. */
const DEBOUNCE_PATIENCE = 5;
export const HOT_LOOP_STREAK = 10;
const HOT_LOOP = { minMs: 100, maxMs: 30_000 };

export const retryDelay = (failures: number, random?: () => number): number => backoff(failures, RETRY, random);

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

/** Whether a run must wait. `fresh` is what has woken the key since the runner last looked at it. */
export function putOff(state: KeyState, fresh: Cause[], debounceMs: number, now: number): PutOff | undefined {
  const excess = (state.streak ?? 0) - HOT_LOOP_STREAK;
  const last = state.history[0];
  if (excess >= 0 && last && wokenByItself([...(state.putOff?.causes ?? []), ...fresh], state)) {
    const ms = last.at + last.durationMs + backoff(excess, HOT_LOOP, () => 1) - now;
    if (ms > 0) return { why: 'hot-loop', ms };
  }
  if (debounceMs > 0 && fresh.some(({ version }) => version !== undefined)) {
    const since = state.putOff?.why === 'debounce' ? state.putOff.since : now;
    const ms = Math.min(debounceMs, since + debounceMs * DEBOUNCE_PATIENCE - now);
    if (ms > 0) return { why: 'debounce', ms };
  }
  return undefined;
}
