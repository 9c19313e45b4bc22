import { randomUUID } from 'node:crypto';
import type { LRUCache } from 'lru-cache';
import { messageOf } from '../../lib/base/errors.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import { sourceFor } from '../../lib/manifest/bindings.ts';
import { isPaused } from '../../lib/manifest/paused.ts';
import { ownerTag, viewTag } from '../../lib/manifest/tags.ts';
import type { Job } from '../../lib/queue/queue.ts';
import { HOT_LOOP_STREAK, UNKNOWN_VERSION, type Cause, type KeyState } from '../../lib/store/key-state.ts';
import type { Dependency } from '../../lib/store/key-runs.ts';
import { splitName } from '../../lib/store/names.ts';
import { conclude, type Conclusion } from './conclude.ts';
import { returnTurns } from './ctx/outside.ts';
import { execute, lookUpLostWrites, prepare, prepareStandalone, type Handler } from './execute.ts';
import { observe } from './observe.ts';
import { failed, type Ending } from './outcome.ts';
import type { FunctionHost } from '../../lib/function-host/types.ts';
import { Run, type FunctionScope } from './run.ts';
import type { SampleGate } from './sample-gate.ts';
import { postponed, startOfTurn } from './turn-start.ts';

/** What a turn needs of the runner that took its job. */
export interface TurnScope extends FunctionScope {
  host: FunctionHost;
  revision: string;
  sampleGate: Pick<SampleGate, 'holdBack'>;
  retiring: boolean;
  /** The runs in hand, with when each began. */
  active: Map<Run, number>;
  totals: { runs: number; errors: number; runMs: number };
  /** The keys whose last run here was part of a hot loop or a fight. */
  looping: LRUCache<string, true>;
}

/**
 * One turn of one key: take its lock, run it if it is due, and store what follows. Resolves to its next timer.
 * `fault` says why the turn before did not end, if this runner knows.
 */
export async function takeTurn(
  scope: TurnScope,
  activation: string,
  job: Job,
  fault?: string,
): Promise<number | undefined> {
  const { store, manifest, declared, clock } = scope;
  const lock = { functionName: manifest.name, key: job.key, token: randomUUID() };
  const { namespace } = splitName(job.key);
  const source = sourceFor(declared[0], namespace);
  const owns = childViewTags(scope, namespace);
  if (!job.held()) return 0;
  const begun = await store.begin(lock, {
    activation,
    owns,
    primary: source && { source: source.id, view: declared[0].view.id },
  });

  const start = startOfTurn(begun, job.key, manifest, clock.now());
  const { state, causes } = start;
  const next = start.next === 'run' ? (scope.sampleGate.holdBack(job.key, causes) ?? 'run') : start.next;
  if (next === 'nothing') {
    await store.finish(lock, { state, ahead: [] });
    return state.nextAt && Math.max(0, state.nextAt - clock.now());
  }
  if (next !== 'run') {
    const { delayMs, ...stored } = postponed(start, next, clock.now(), fault);
    // Recorded as being ahead of the cache, the key is woken when the sync ends.
    const ahead =
      next.why === 'unsynced' && source && begun.primary ? [{ source: source.id, stamp: begun.primary.stamp }] : [];
    return (await store.finish(lock, { ...stored, ahead })) ? 0 : delayMs;
  }

  const run = new Run(scope, lock, job, state);
  const at = clock.now();
  job.onLost(() => run.abort('its lock may have been lost'));
  scope.active.set(run, at);
  try {
    let handler: Handler | Ending | undefined;
    try {
      if (manifest.standalone) handler = prepareStandalone(run, scope.retiring);
      else handler = source && begun.primary && (await prepare(run, source, begun.primary, scope.retiring));
      if (!handler) await lookUpLostWrites(run);
    } catch (error) {
      // A kind that was uninstalled has no objects left to run.
      const uninstalled = isApiError(error, 404) && begun.primary?.entries.length === 0;
      handler = uninstalled ? undefined : { outcome: run.ended ? 'aborted' : 'error', error: messageOf(error) };
    }
    if (!handler) {
      const floor = Object.fromEntries(
        Object.entries(run.known.toState()).filter(([, version]) => version !== UNKNOWN_VERSION),
      );
      return (await store.finish(lock, { floor, keep: [], ahead: run.dependencies.ahead })) ? 0 : undefined;
    }
    if (typeof handler === 'string' && isPaused(run.object)) {
      const { delayMs, ...stored } = postponed(start, { why: 'paused', ms: Infinity }, at);
      return (await store.finish(lock, { ...stored, ahead: run.dependencies.ahead })) ? 0 : delayMs;
    }
    if (causes.length === 0) causes.push({ reason: state.failures > 0 || state.suspect ? 'retry' : 'timer', at });
    const uid = begun.primary?.entries[0]?.digest.uid;
    if (uid) for (const each of owns) run.dependencies.add(each.source, each.viewTag + uid);
    const { finish, delayMs } = await perform(scope, job, run, state, causes, handler);
    return (await store.finish(lock, finish)) ? 0 : delayMs;
  } finally {
    run.abort('it has ended');
    scope.active.delete(run);
  }
}

/** What a run depends on for its children. The primary's UID completes each. */
function childViewTags({ declared }: TurnScope, namespace: string | undefined): Dependency[] {
  return declared
    .filter(({ role }) => role === 'owns')
    .flatMap(({ sources, view, declaration }) =>
      sources
        .filter((source) => declaration.anywhere || !namespace || !source.namespace || source.namespace === namespace)
        .map((source) => ({ source: source.id, viewTag: viewTag(view.id, ownerTag('')) })),
    );
}

/** Runs the handler and concludes. An ending in its place is a run that could not start. */
async function perform(
  scope: TurnScope,
  { queuedAt }: Job,
  run: Run,
  state: KeyState,
  causes: Cause[],
  handler: Handler | Ending,
): Promise<Conclusion> {
  const callable = typeof handler === 'string';
  const started = { at: scope.clock.now(), handler: callable ? handler : 'reconcile', causes };
  const { traceparent, traceId, log, end } = observe(run, scope.log, {
    ...started,
    queuedAt,
    attempt: state.failures + 1,
  });
  run.traceparent = traceparent;
  run.log = log;

  const resourceVersion = callable ? run.object.metadata.resourceVersion : '';
  const ending = callable ? await execute(run, handler, state, scope.host) : handler;
  const outage = (failed(ending) && run.metOutage) || undefined;
  run.abort('it has ended');
  await returnTurns(run);
  const record = {
    ...started,
    resourceVersion,
    traceId,
    outage,
    revision: scope.revision,
    limited: run.limitWaits.close(),
  };
  const conclusion = conclude(run, state, ending, record, scope.clock.now());

  const { totals } = scope;
  totals.runs++;
  totals.errors += Number(failed(ending));
  totals.runMs += conclusion.finish.state.history[0]!.durationMs;
  const { streak = 0, fight } = conclusion.finish.state;
  if (Math.max(streak, fight?.rounds ?? 0) >= HOT_LOOP_STREAK) scope.looping.set(run.lock.key, true);
  else scope.looping.delete(run.lock.key);
  end(ending, conclusion);
  return conclusion;
}
