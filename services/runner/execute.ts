import { messageOf } from '../../lib/base/errors.ts';
import { formatDuration } from '../../lib/base/duration.ts';
import type { Source } from '../../lib/manifest/manifest.ts';
import { kindOf } from '../../lib/manifest/plan.ts';
import { UNSURE, type KeyState, type RunRecord } from '../../lib/store/key-state.ts';
import { splitName, type Answer, type Stored } from '../../lib/store/store.ts';
import { admitted, freshest } from './consistency/read.ts';
import { carryOut } from './ctx/calls.ts';
import { recordEvent } from './ctx/events.ts';
import { earlierMark } from './consistency/live.ts';
import { addFinalizer, removeFinalizer } from './ctx/primary.ts';
import { handed } from './ctx/reads.ts';
import type { Run } from './run.ts';
import { kindFor, needsData, targetIn } from './address.ts';
import { requeueDelay } from './pacing.ts';
import type { FunctionHost, Outcome } from './process/types.ts';

const RESERVED = new Set(['level', 'time', 'msg', 'function', 'key', 'trace_id']);

export type Handler = RunRecord['handler'];

export interface Result {
  outcome: RunRecord['outcome'];
  error?: string;
  stack?: string;
  requeueMs?: number;
  /** For a crash: whether this key was alone in the process. */
  culprit?: boolean;
}

/** Finds the primary and decides which handler it needs, if any. A `retiring` function only finalizes. */
export async function prepare(
  run: Run,
  source: Source,
  answer: Answer,
  retiring: boolean,
): Promise<Handler | undefined> {
  const [declared] = run.scope.declared;
  const { finalizer } = run.scope.manifest;
  const { name, namespace } = splitName(run.lock.key);
  const entry = answer.entries[0];
  run.stamps.set(source.id, answer.stamp);
  if (!entry && run.ledger.earlier[kindOf(source)] === undefined) return undefined;
  const kind = await kindFor(run, declared.declaration);
  if (kind.info.namespaced !== (namespace !== undefined)) return undefined;

  const handlerFor = ({ stored, inside }: { stored?: Stored; inside: boolean }): Handler | undefined => {
    if (!stored) return undefined;
    const { deletionTimestamp, finalizers } = stored.object.metadata;
    if (finalizer && deletionTimestamp) return finalizers?.includes(finalizer) ? 'finalize' : undefined;
    return inside && !retiring ? 'reconcile' : undefined;
  };
  const target = targetIn(run, kind, name, namespace);
  let found = await freshest({ run }, target, { declared, source, answer });
  if (handlerFor(found) && needsData(declared) && !found.whole) {
    found = await freshest({ run }, target, { declared, source, answer }, true);
  }
  if (found.stored) run.primary = found.stored;
  return handlerFor(found);
}

/** Puts a version to each unsure mark of a key that is about to be forgotten, so that its successor can wait for it. */
export async function settleMarks(run: Run): Promise<void> {
  for (const { declaration } of run.scope.declared) {
    if (run.ledger.earlier[kindOf(declaration)] !== UNSURE) continue;
    await earlierMark({ run }, await kindFor(run, declaration));
  }
}

/** Calls the function, with the finalizer's steps around it. It never rejects. */
export async function execute(run: Run, handler: Handler, state: KeyState, host: FunctionHost): Promise<Result> {
  const { finalizer, timeoutMs } = run.scope.manifest;
  const [primary] = run.scope.declared;
  const call = { run };
  const { log } = run;
  try {
    if (finalizer && handler === 'reconcile') {
      const { metadata } = await addFinalizer(call, finalizer);
      // Its deletion began first. That event wakes the key again.
      if (metadata.deletionTimestamp) return { outcome: 'success' };
      // After a conflict it was read again, and may have left scope.
      if (!primary.selects(run.object) || !admitted(primary, run.object, true)) return { outcome: 'success' };
    }
    run.check();
    run.start(handler);
    const { generation } = run.object.metadata;
    const invocation = host.invoke({
      handler,
      object: handed(primary, run.object),
      attempt: state.failures + 1,
      timeoutMs,
      isolate: state.suspect === true,
      traceparent: run.traceparent,
      call: (method, args, traceparent) => carryOut({ run, traceparent }, method, args, generation),
      log: (level, message, fields) =>
        log[level](run.redactor.fields(userFields(fields)), '%s', run.redactor.text(message)),
    });
    run.onAbort = (reason) => invocation.abort(reason);
    const result = resultOf(await invocation.outcome, run);
    run.onAbort = undefined;
    if (result.outcome === 'error') return excused(result, run, state);

    if (result.outcome === 'success' && finalizer && handler === 'finalize') await removeFinalizer(call, finalizer);
    if (result.outcome === 'terminal') {
      await recordEvent(call, { type: 'Warning', reason: 'TerminalError', message: result.error ?? '' });
    }
    return result;
  } catch (error) {
    return excused({ outcome: run.ended === undefined ? 'error' : 'aborted', error: messageOf(error) }, run, state);
  }
}

/** Losing a race with the primary's deletion is no failure, unless the next run loses it again. */
function excused(result: Result, run: Run, { history }: KeyState): Result {
  return run.primaryGone && history[0]?.outcome !== 'aborted' ? { ...result, outcome: 'aborted' } : result;
}

/** A function's fields must not pass for the platform's own. */
function userFields(fields: Record<string, unknown> = {}): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [RESERVED.has(name) ? `_${name}` : name, value]),
  );
}

function resultOf(outcome: Outcome, run: Run): Result {
  // A function may have caught the refusal of its calls and returned as if all were well.
  if (run.ended !== undefined) return { outcome: 'aborted', error: run.ended };
  switch (outcome.type) {
    case 'done':
      if (outcome.requeueAfter === undefined) return { outcome: 'success' };
      return { outcome: 'requeue', requeueMs: requeueDelay(outcome.requeueAfter) };
    case 'failed':
      return { outcome: outcome.terminal ? 'terminal' : 'error', error: outcome.message, stack: outcome.stack };
    case 'timeout':
      return {
        outcome: 'timeout',
        error: `timed out after ${formatDuration(run.scope.manifest.timeoutMs)}; raise \`timeout\` if it needs longer`,
      };
    case 'crashed':
      return { outcome: 'crashed', error: outcome.message, culprit: outcome.alone };
    case 'aborted':
      return { outcome: 'aborted', error: 'its process was stopped' };
  }
}
