import { randomUUID } from 'node:crypto';
import { messageOf } from '../../lib/base/errors.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import { sourceFor } from '../../lib/manifest/plan.ts';
import { ownerTag, topic } from '../../lib/manifest/tags.ts';
import type { Job } from '../../lib/queue/queue.ts';
import { UNSURE, type Cause, type KeyState } from '../../lib/store/key-state.ts';
import { CAUSE_LIMIT, splitName, type Ahead, type Begun, type Dependency, type Lock } from '../../lib/store/store.ts';
import { conclude, failed, type Conclusion } from './conclude.ts';
import { Run, type FunctionScope } from './run.ts';
import { execute, prepare, settleMarks, type Handler, type Result } from './execute.ts';
import { observe } from './observe.ts';
import { mustRelearn, nothingNew, putOff, retryDelay, type PutOff } from './pacing.ts';
import type { FunctionHost } from './process/types.ts';

/** What a job needs of the runner that took it. */
export interface JobScope extends FunctionScope {
  host: FunctionHost;
  retiring: boolean;
  /** The runs in hand, with when each began. */
  active: Map<Run, number>;
  totals: { runs: number; errors: number; runMs: number };
}

/** One turn of one key: take its lock, run it if it is due, and store what follows. Resolves to its next timer. */
export async function handleJob(scope: JobScope, activation: string, job: Job): Promise<number | undefined> {
  const { store, manifest, declared } = scope;
  const lock = { functionName: manifest.name, key: job.key, token: randomUUID() };
  const { namespace } = splitName(job.key);
  const source = sourceFor(declared[0], namespace);
  const owns = childTopics(scope, namespace);
  if (!job.held()) return 0;
  const begun = await store.begin(lock, {
    activation,
    owns,
    primary: source && { source: source.id, view: declared[0].view.id },
  });

  const state = stateOf(begun);
  const causes = [...(state.putOff?.causes ?? []), ...begun.causes].slice(-CAUSE_LIMIT);
  // An object that was made again does not inherit the backoff of the one before.
  if (begun.causes.some((cause) => isCreation(cause, manifest.for.kind, job.key))) state.failures = 0;
  if (begun.interrupted) {
    // Counted before the function is called, so that a key that kills runners backs off.
    state.failures++;
    return postpone(scope, lock, state, causes, { why: 'interrupted', ms: retryDelay(state.failures) });
  }
  if (source && begun.primary?.checkpoint === '') {
    return postpone(scope, lock, state, causes, { why: 'unsynced', ms: Infinity }, [
      { source: source.id, stamp: begun.primary.stamp },
    ]);
  }
  if (nothingNew(state, begun.causes, Date.now())) {
    await store.finish(lock, { state, ahead: [] });
    return state.nextAt && Math.max(0, state.nextAt - Date.now());
  }
  if (mustRelearn(state, causes)) state.settled = undefined;
  const wait = putOff(state, begun.causes, manifest.debounceMs, Date.now(), begun.primary?.entries[0]?.object);
  if (wait) return postpone(scope, lock, state, causes, wait);

  const run = new Run(scope, lock, job, state);
  const at = Date.now();
  job.onLost(() => run.abort('its lock may have been lost'));
  scope.active.set(run, at);
  try {
    let handler: Handler | Result | undefined;
    try {
      handler = source && begun.primary && (await prepare(run, source, begun.primary, scope.retiring));
      if (!handler) await settleMarks(run);
    } catch (error) {
      // A kind that was uninstalled has no objects left to run.
      const uninstalled = isApiError(error, 404) && begun.primary?.entries.length === 0;
      handler = uninstalled ? undefined : { outcome: run.ended ? 'aborted' : 'error', error: messageOf(error) };
    }
    if (!handler) {
      const floor = Object.fromEntries(Object.entries(run.ledger.marks()).filter(([, mark]) => mark !== UNSURE));
      return (await store.finish(lock, { floor, keep: [], ahead: [...run.ahead.values()] })) ? 0 : undefined;
    }
    if (causes.length === 0) causes.push({ reason: state.failures > 0 || state.suspect ? 'retry' : 'timer', at });
    const uid = begun.primary?.entries[0]?.digest.uid;
    if (uid) for (const each of owns) run.depend(each.source, each.topic + uid);
    const { finish, delayMs } = await perform(scope, job, run, state, causes, handler);
    return (await store.finish(lock, finish)) ? 0 : delayMs;
  } finally {
    scope.active.delete(run);
  }
}

function isCreation(cause: Cause, kind: string, name: string): boolean {
  return cause.reason === 'created' && cause.kind === kind && cause.name === name;
}

/** The topics of a primary's children, less its UID. */
function childTopics({ declared }: JobScope, namespace: string | undefined): Dependency[] {
  return declared
    .filter(({ role }) => role === 'owns')
    .flatMap(({ sources, view }) =>
      sources
        .filter((source) => !namespace || !source.namespace || source.namespace === namespace)
        .map((source) => ({ source: source.id, topic: topic(view.id, ownerTag('')) })),
    );
}

function stateOf({ state, floor, unsure }: Begun): KeyState {
  const known = state ?? { failures: 0, marks: floor, history: [] };
  return { ...known, marks: { ...known.marks, ...Object.fromEntries(unsure.map((kind) => [kind, UNSURE])) } };
}

async function postpone(
  { store }: JobScope,
  lock: Lock,
  before: KeyState,
  causes: Cause[],
  { why, ms }: PutOff,
  ahead: Ahead[] = [],
): Promise<number | undefined> {
  const now = Date.now();
  const delayMs = ms === Infinity ? undefined : ms;
  const since = before.putOff?.why === why ? before.putOff.since : now;
  const state = {
    ...before,
    putOff: { why, since, causes },
    nextAt: delayMs === undefined ? undefined : now + delayMs,
  };
  const message = why === 'interrupted' ? 'its runner died or lost its lock' : (before.history[0]?.error ?? '');
  const failure = state.failures > 0 ? { failures: state.failures, message, at: now } : undefined;
  return (await store.finish(lock, { state, ahead, failure })) ? 0 : delayMs;
}

/** Runs the handler and concludes. A result in its place is a run that could not start. */
async function perform(
  scope: JobScope,
  { queuedAt }: Job,
  run: Run,
  state: KeyState,
  causes: Cause[],
  handler: Handler | Result,
): Promise<Conclusion> {
  const callable = typeof handler === 'string';
  const started = { at: Date.now(), handler: callable ? handler : 'reconcile', causes };
  const { traceparent, traceId, log, end } = observe(run, scope.log, {
    ...started,
    queuedAt,
    attempt: state.failures + 1,
  });
  run.traceparent = traceparent;
  run.log = log;

  const resourceVersion = callable ? run.object.metadata.resourceVersion : '';
  const result = callable ? await execute(run, handler, state, scope.host) : handler;
  run.abort('it has ended');
  const conclusion = conclude(run, state, result, { ...started, resourceVersion, traceId }, Date.now());

  const { totals } = scope;
  totals.runs++;
  totals.errors += Number(failed(result));
  totals.runMs += conclusion.finish.state.history[0]!.durationMs;
  end(result, conclusion);
  return conclusion;
}
