import { HISTORY_LIMIT, type Cause, type KeyState, type RunRecord } from '../../lib/store/key-state.ts';
import { CAUSE_LIMIT, type Finish } from '../../lib/store/store.ts';
import type { Run } from './ctx/run.ts';
import type { Result } from './execute.ts';
import { retryDelay, wokenByItself } from './pacing.ts';

const ERROR_CHARACTERS = 1000;

export interface Conclusion {
  finish: Finish & { state: KeyState };
  /** The key's next timer. */
  delayMs?: number;
}

/** Whether the key is to blame. A run that was cut short, or that died beside another's crash, has not failed. */
export function failed({ outcome, culprit }: Result): boolean {
  if (outcome === 'crashed') return culprit === true;
  return outcome === 'error' || outcome === 'terminal' || outcome === 'timeout';
}

/** What a run leaves behind: the key's next state, its dependencies and its timer. */
export function conclude(
  run: Run,
  before: KeyState,
  result: Result,
  started: Omit<RunRecord, 'outcome' | 'durationMs' | 'writes' | 'causes'> & { causes: Cause[] },
  now: number,
): Conclusion {
  const { outcome } = result;
  const { ledger } = run;
  const succeeded = outcome === 'success' || outcome === 'requeue';
  const blamed = failed(result);
  const failures = succeeded ? 0 : before.failures + Number(blamed);
  const error = result.error && run.redactor.text(result.error).slice(0, ERROR_CHARACTERS);
  const delayMs =
    succeeded || outcome === 'terminal' ? result.requeueMs : retryDelay(blamed ? failures : Math.max(failures, 4));
  const causes = started.causes.map(({ trace, listed, ...cause }) => cause);
  const record = { ...started, causes, outcome, error, durationMs: now - started.at, writes: ledger.writes };
  // A run that failed before its first such write keeps what earlier runs learnt.
  const { renewed } = run.settled;
  const settled = succeeded || Object.keys(renewed).length > 0 ? renewed : run.settled.before;
  const looping = ledger.writes.length > 0 && wokenByItself(started.causes, before);
  const spared = run.spared.flatMap(([kind, event]) => (succeeded && !run.seen.has(kind) ? event : []));

  const state: KeyState = {
    failures,
    marks: ledger.marks(),
    settled: Object.keys(settled).length > 0 ? settled : undefined,
    echoes: ledger.echoesAfter(before.echoes),
    spared: spared.length > 0 ? spared.slice(-CAUSE_LIMIT) : undefined,
    streak: looping ? (before.streak ?? 0) + 1 : undefined,
    suspect: outcome === 'crashed' || (before.suspect && (outcome === 'aborted' || outcome === 'timeout')) || undefined,
    nextAt: delayMs === undefined ? undefined : now + delayMs,
    history: [record, ...before.history].slice(0, HISTORY_LIMIT),
  };
  const finish = {
    state,
    keep: succeeded ? [...run.dependencies.values()] : undefined,
    ahead: [...run.ahead.values()],
    failure: failures > 0 ? { failures, message: error ?? '', at: now } : undefined,
  };
  return { finish, delayMs };
}
