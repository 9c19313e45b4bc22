import type { KubeObject } from '../../lib/kube/types.ts';
import type { Finish } from '../../lib/store/key-runs.ts';
import { hasSucceeded, type KeyState, type RunRecord } from '../../lib/store/key-state.ts';
import { stillWarned } from './failure-events.ts';
import { failingSince, remember } from './history.ts';
import { failed, reported, type Ending } from './outcome.ts';
import { comebackDelay, fightLasts, retryDelay, retryDelayAtLeast, wokenByItself } from './pacing.ts';
import type { Run } from './run.ts';

const LINES_KEPT = 10;

export type Conclusion = Finish & { state: KeyState };

export type Started = Omit<RunRecord, 'outcome' | 'durationMs' | 'writes'>;

/** The first few lines, and a count of the rest. */
function shortened(lines: string[] = []): string[] | undefined {
  if (lines.length > LINES_KEPT) return [...lines.slice(0, LINES_KEPT), `and ${lines.length - LINES_KEPT} more`];
  return lines.length > 0 ? lines : undefined;
}

/** The primary as far as the run has handled it. The answer to a status write may hold a user's edit that it has not seen. */
function dealtWith({ primary: { given, object }, journal, lock }: Run): KubeObject {
  if (given!.metadata.generation === object.metadata.generation) return object;
  return journal.lines.some((line) => line.endsWith(` ${object.kind} ${lock.id.key}`)) ? object : given!;
}

/** What a run leaves behind: the key's next state, its dependencies and its timer. */
export function conclude(run: Run, before: KeyState, ending: Ending, started: Started, now: number): Conclusion {
  const { journal, dependencies, primary } = run;
  const { outcome, held } = ending;
  const { backoff, ready } = run.scope.manifest;
  const succeeded = hasSucceeded(ending);
  const blamed = failed(ending);
  const failures = succeeded ? 0 : before.failures + Number(blamed);
  const error = ending.error && reported(run, ending.error);
  const timers = [ending.requeueMs, dependencies.recheckMs].filter((ms) => ms !== undefined);
  const timer = timers.length > 0 ? Math.min(...timers) : undefined;
  const retryMs = (): number => {
    if (!blamed && ending.requeueMs === undefined) return comebackDelay();
    const ms = Math.min(ending.requeueMs ?? retryDelay(failures, backoff), timer ?? Infinity);
    return Math.max(ms, retryDelayAtLeast(backoff));
  };
  const retried = !succeeded && outcome !== 'terminal';
  const delayMs = retried ? retryMs() : timer;
  const causes = started.causes.map(({ trace, listed, ...cause }) => cause);
  const { lines } = journal;
  const writes = shortened(lines) ?? [];
  const heldBack = shortened(journal.heldBack);
  const waitingFor = shortened(ending.waitingFor);
  const record = {
    ...started,
    causes,
    outcome,
    error,
    held,
    unfinished: (primary.given && run.hold.isUnfinished(primary.given, ending, lines)) || undefined,
    durationMs: now - started.at,
    writes,
    heldBack,
    waitingFor,
    notReady: ending.notReady && reported(run, ending.notReady),
  };
  const looping = writes.length > 0 && wokenByItself(started.causes, before);

  const state: KeyState = {
    failures,
    ...journal.toState(before.ownVersions),
    rewritten: run.skippedWrites.toState(succeeded),
    streak: looping ? (before.streak ?? 0) + 1 : undefined,
    ...run.fights.toState(primary.given, now, fightLasts),
    children: primary.given ? primary.children.toState() : before.children,
    steps: primary.given ? primary.stepsToState() : before.steps,
    ...run.hold.toState(primary.given, ending, failures, primary.given && dealtWith(run)),
    suspect: outcome === 'crashed' || (before.suspect && (outcome === 'aborted' || outcome === 'timeout')) || undefined,
    warned: stillWarned(ending.warned ?? before.warned, now),
    nextAt: delayMs === undefined ? undefined : now + delayMs,
    history: remember(record, before.history),
  };
  return {
    state,
    delayMs: delayMs && Math.ceil(delayMs),
    // A retry is coming anyway, and the run's own writes must not bring it forward.
    ownEvents: retried && (ready || backoff) ? journal.events : journal.spared,
    keep: succeeded ? dependencies.all : undefined,
    ahead: dependencies.ahead,
    failure: failures > 0 ? { failures, message: error ?? '', at: now, since: failingSince(state.history) } : undefined,
  };
}
