import {
  HISTORY_LIMIT,
  HOT_LOOP_STREAK,
  type Cause,
  type Fight,
  type KeyState,
  type RunRecord,
} from '../../lib/store/key-state.ts';
import { CAUSE_LIMIT, type Finish } from '../../lib/store/store.ts';
import { handed } from './ctx/reads.ts';
import type { Run } from './run.ts';
import type { Result } from './execute.ts';
import { fightLasts, retryDelay, wokenByItself } from './pacing.ts';

const ERROR_CHARACTERS = 1000;

export interface Conclusion {
  finish: Finish & { state: KeyState };
  /** The key's next timer. */
  delayMs?: number;
  /** Set by the run that makes a fight long enough to report. */
  newFight?: Fight;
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
  const timers = [result.requeueMs, run.recheckMs].filter((ms) => ms !== undefined);
  const timer = timers.length > 0 ? Math.min(...timers) : undefined;
  const delayMs = succeeded || outcome === 'terminal' ? timer : retryDelay(blamed ? failures : Math.max(failures, 4));
  const causes = started.causes.map(({ trace, listed, ...cause }) => cause);
  const record = { ...started, causes, outcome, error, durationMs: now - started.at, ...ledger.listed() };
  // A run that failed before its first such write keeps what earlier runs learnt.
  const { renewed } = run.settled;
  const settled = succeeded || Object.keys(renewed).length > 0 ? renewed : run.settled.before;
  const looping = record.writes.length > 0 && wokenByItself(started.causes, before);
  const spared = run.spared.flatMap(([kind, event]) => (succeeded && !run.seen.has(kind) ? event : []));

  const state: KeyState = {
    failures,
    marks: ledger.marks(),
    settled: Object.keys(settled).length > 0 ? settled : undefined,
    echoes: ledger.echoesAfter(before.echoes),
    spared: spared.length > 0 ? spared.slice(-CAUSE_LIMIT) : undefined,
    streak: looping ? (before.streak ?? 0) + 1 : undefined,
    ...run.fights.toState(run.given && handed(run.scope.declared[0], run.given), now, fightLasts),
    children: run.given ? run.children.toState() : before.children,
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
  const reported = state.fight !== before.fight && state.fight?.rounds === HOT_LOOP_STREAK;
  return { finish, delayMs, newFight: reported ? state.fight : undefined };
}
