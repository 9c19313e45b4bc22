import type { Manifest } from '../../lib/manifest/manifest.ts';
import type { Finish } from '../../lib/store/key-runs.ts';
import { UNKNOWN_VERSION, type Cause, type KeyState } from '../../lib/store/key-state.ts';
import { CAUSE_LIMIT, type TakenKey } from '../../lib/store/queue.ts';
import { mustRelearn } from './consistency/skipped-writes.ts';
import { failingSince } from './history.ts';
import { interruptedDelay, putOff, type PutOff } from './pacing.ts';

/** A key's turn does not always bring a run. */
export interface TurnStart {
  state: KeyState;
  /** All that has woken the key since its last run. */
  causes: Cause[];
  /** Present if it may not run yet. */
  wait?: PutOff;
}

function stateOf({ state, floor, unsure }: TakenKey): KeyState {
  const known = state ?? { failures: 0, lastWritten: floor, history: [] };
  const applied = known.applied && Object.entries(known.applied).filter(([kind]) => !unsure.includes(kind));
  return {
    ...known,
    ...(applied && { applied: Object.fromEntries(applied) }),
    lastWritten: { ...known.lastWritten, ...Object.fromEntries(unsure.map((kind) => [kind, UNKNOWN_VERSION])) },
  };
}

export function startOfTurn(
  taken: TakenKey,
  manifest: Pick<Manifest, 'for' | 'debounceMs' | 'backoff'>,
  now: number,
): TurnStart {
  const { key } = taken.lock;
  const state = stateOf(taken);
  const causes = [...(state.putOff?.causes ?? []), ...taken.causes].slice(-CAUSE_LIMIT);
  // An object that was made again does not inherit the backoff of the one before.
  if (
    taken.causes.some(({ reason, kind, name }) => reason === 'created' && kind === manifest.for.kind && name === key)
  ) {
    state.failures = 0;
  }
  if (taken.interrupted) {
    // Counted before the function is called, so that a key that kills runners backs off.
    state.failures++;
    return { state, causes, wait: { why: 'interrupted', ms: interruptedDelay(state.failures, manifest.backoff) } };
  }
  if (taken.primary?.checkpoint === '') return { state, causes, wait: { why: 'unsynced', ms: Infinity } };
  if (mustRelearn(state, causes)) state.rewritten = undefined;
  const wait = putOff(state, taken.causes, manifest.debounceMs, now, taken.primary?.entries[0]?.object);
  return { state, causes, wait };
}

/** What is stored for a key whose run must wait, and its timer. An endless wait ends with a wake. */
export function postponed(
  { state: before, causes }: TurnStart,
  { why, ms }: PutOff,
  now: number,
  fault?: string,
): Pick<Finish, 'state' | 'failure' | 'delayMs'> {
  const delayMs = ms === Infinity ? undefined : Math.ceil(ms);
  const since = before.putOff?.why === why ? before.putOff.since : now;
  const putOff = { why, since, causes, ...(fault && why === 'interrupted' && { fault }) };
  const state = { ...before, putOff, nextAt: delayMs === undefined ? undefined : now + delayMs };
  const message =
    why === 'interrupted' ? (fault ?? 'its runner died or lost its lock') : (before.history[0]?.error ?? '');
  const failure = { failures: state.failures, message, at: now, since: failingSince(before.history) };
  // Somebody has seen to a key that is paused, so it is not listed as failing.
  return { state, delayMs, failure: state.failures > 0 && why !== 'paused' ? failure : undefined };
}
