import type { Manifest } from '../../lib/manifest/manifest.ts';
import { UNKNOWN_VERSION, type Cause, type KeyState } from '../../lib/store/key-state.ts';
import { CAUSE_LIMIT, type Begun, type Failure } from '../../lib/store/key-runs.ts';
import { nothingNew } from './consistency/own-events.ts';
import { mustRelearn } from './consistency/skipped-writes.ts';
import { failingSince } from './history.ts';
import { putOff, retryDelay, type PutOff } from './pacing.ts';

/** A key's turn does not always bring a run. `next` is a run, nothing at all, or a wait. */
export interface TurnStart {
  state: KeyState;
  /** All that has woken the key since its last run. */
  causes: Cause[];
  next: 'run' | 'nothing' | PutOff;
}

function stateOf({ state, floor, unsure }: Begun): KeyState {
  const known = state ?? { failures: 0, marks: floor, history: [] };
  const applied = known.applied && Object.entries(known.applied).filter(([kind]) => !unsure.includes(kind));
  return {
    ...known,
    ...(applied && { applied: Object.fromEntries(applied) }),
    marks: { ...known.marks, ...Object.fromEntries(unsure.map((kind) => [kind, UNKNOWN_VERSION])) },
  };
}

/** Whether it was woken only for a time of the schedule that it has run for, as after the death of the one who woke it. */
function ranOnSchedule({ scheduledAt, putOff, nextAt = Infinity }: KeyState, causes: Cause[], now: number): boolean {
  if (scheduledAt === undefined || putOff || nextAt <= now) return false;
  if (causes.length === 0 || causes.length >= CAUSE_LIMIT) return false;
  return causes.every(({ reason, at }) => reason === 'schedule' && at <= scheduledAt);
}

export function startOfTurn(
  begun: Begun,
  key: string,
  manifest: Pick<Manifest, 'for' | 'debounceMs'>,
  now: number,
): TurnStart {
  const state = stateOf(begun);
  const causes = [...(state.putOff?.causes ?? []), ...begun.causes].slice(-CAUSE_LIMIT);
  // An object that was made again does not inherit the backoff of the one before.
  if (
    begun.causes.some(({ reason, kind, name }) => reason === 'created' && kind === manifest.for.kind && name === key)
  ) {
    state.failures = 0;
  }
  if (begun.interrupted) {
    // Counted before the function is called, so that a key that kills runners backs off.
    state.failures++;
    return { state, causes, next: { why: 'interrupted', ms: retryDelay(state.failures) } };
  }
  if (begun.primary?.checkpoint === '') return { state, causes, next: { why: 'unsynced', ms: Infinity } };
  if (nothingNew(state, begun.causes, now)) return { state, causes, next: 'nothing' };
  if (ranOnSchedule(state, begun.causes, now)) return { state, causes, next: 'nothing' };
  if (mustRelearn(state, causes)) state.settled = undefined;
  const wait = putOff(state, begun.causes, manifest.debounceMs, now, begun.primary?.entries[0]?.object);
  return { state, causes, next: wait ?? 'run' };
}

/** What is stored for a key whose run must wait, and its timer. An endless wait ends with a wake. */
export function postponed(
  { state: before, causes }: TurnStart,
  { why, ms }: PutOff,
  now: number,
  fault?: string,
): { state: KeyState; failure?: Failure; delayMs?: number } {
  const delayMs = ms === Infinity ? undefined : ms;
  const since = before.putOff?.why === why ? before.putOff.since : now;
  const state = {
    ...before,
    putOff: { why, since, causes, ...(fault && why === 'interrupted' && { fault }) },
    nextAt: delayMs === undefined ? undefined : now + delayMs,
  };
  const message =
    why === 'interrupted' ? (fault ?? 'its runner died or lost its lock') : (before.history[0]?.error ?? '');
  const failure = { failures: state.failures, message, at: now, since: failingSince(before.history) };
  // Somebody has seen to a key that is paused, so it is not listed as failing.
  return { state, delayMs, failure: state.failures > 0 && why !== 'paused' ? failure : undefined };
}
