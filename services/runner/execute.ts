import { admitted } from '../../lib/manifest/declared.ts';
import { addedFinalizers } from '../../lib/manifest/finalizers.ts';
import type { KeyState, RunRecord } from '../../lib/store/key-state.ts';
import type { LogLine } from '../../lib/store/run-logs.ts';
import { carryOut } from './ctx/calls.ts';
import { recordEvent, takesEvents } from './ctx/events.ts';
import { forgetOwnEvents } from './ctx/held-deletions.ts';
import { addFinalizers, finalize } from './finalization.ts';
import { endingOf, excused, thrown, type Ending } from './outcome.ts';
import { isStalledBy } from './ready.ts';
import { callOf, logRun, type Run } from './run.ts';

const RESERVED = new Set(['level', 'time', 'msg', 'function', 'key', 'trace_id']);

/** Calls the function, with the finalizers' steps around it. It never rejects. */
export async function execute(run: Run, handler: RunRecord['handler'], state: KeyState): Promise<Ending> {
  const { scope, lock, primary } = run;
  const { manifest, declared } = scope;
  try {
    if (handler === 'reconcile' && run.hold.pass) await forgetOwnEvents(callOf(run));
    if (handler === 'reconcile' && addedFinalizers(manifest).length > 0) {
      const { metadata } = await addFinalizers(callOf(run));
      // Its deletion began first. That event wakes the key again.
      if (metadata.deletionTimestamp) return { outcome: 'success' };
      // After a conflict it was read again, and may have left scope.
      if (!declared[0].selects(primary.object) || !admitted(declared[0], primary.object, true))
        return { outcome: 'success' };
    }
    lock.check();
    primary.give(handler, declared[0], state);
    const ending = await (handler === 'finalize'
      ? finalize(callOf(run), () => invoke(run, state))
      : invoke(run, state));
    // It waits for a predecessor's child to be collected, which wakes the key. The timer is in case that never happens.
    if (ending.outcome === 'error' && primary.awaitsCollector)
      return { ...ending, outcome: 'aborted', requeueMs: 10_000 };
    if (ending.outcome === 'error') return excused(ending, primary.gone, state);
    if (ending.outcome === 'terminal' && takesEvents(manifest) && !isStalledBy(run, ending)) {
      await recordEvent(callOf(run), { type: 'Warning', reason: 'TerminalError', message: ending.error ?? '' });
    }
    return ending;
  } catch (error) {
    return excused(thrown(error, lock.ended), primary.gone, state);
  }
}

async function invoke(run: Run, state: KeyState): Promise<Ending> {
  const { scope, lock, primary } = run;
  const { timeoutMs, standalone } = scope.manifest;
  const invocation = scope.host.invoke({
    handler: primary.handler,
    object: standalone ? undefined : primary.given,
    attempt: state.failures + 1,
    timeoutMs,
    excusedMs: () => run.limitWaits.totalMs,
    isolate: state.suspect === true,
    traceparent: run.span?.traceparent,
    onBegin: (redact) => (run.redactor.ofProcess = redact),
    call: (method, args, traceparent) => carryOut(callOf(run, traceparent), method, args),
    log: (level, message, fields) => logLine(run, level, message, fields),
  });
  const abort = (reason: string): void => invocation.abort(reason);
  lock.onEnd.add(abort);
  const outcome = await invocation.outcome;
  lock.onEnd.delete(abort);
  return run.hold.judge(endingOf(outcome, lock.ended, timeoutMs, scope.clock.now()));
}

function logLine(run: Run, level: LogLine['level'], text: string, given: Record<string, unknown> = {}): void {
  if (level === 'debug' && !run.scope.log.isLevelEnabled(level)) return;
  // A function's fields must not pass for the platform's own.
  const renamed = Object.entries(given).map(
    ([name, value]) => [RESERVED.has(name) ? `_${name}` : name, value] as const,
  );
  const [message, fields] = [run.redactor.text(text), run.redactor.fields(Object.fromEntries(renamed))];
  logRun(run, level, fields, message);
  run.scope.logKeeper.keep(run.lock.id.key, level, message, fields);
}
