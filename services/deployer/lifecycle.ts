import { canonical } from '../../lib/base/json.ts';
import { isFailure, offeredRevision, readyOf, specsOf } from '../../lib/deployment/format.ts';
import type { Reason, ReconcileFunction } from '../../lib/deployment/format.ts';
import { firstHolder, type Holder } from '../../lib/deployment/holders.ts';
import { functionPath, REQUEST_ANNOTATION, RETIRE_FINALIZER } from '../../lib/deployment/names.ts';
import { dropFinalizer, setFinalizers } from '../../lib/deployment/requests.ts';
import { unregister } from '../../lib/deployment/webhooks.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import type { KubeClient } from '../../lib/kube/types.ts';
import { currentRevision, type Membership } from '../../lib/replicas/membership.ts';
import type { Registry } from '../../lib/store/registry.ts';
import type { SourceCache } from '../../lib/store/source-cache.ts';
import type { Logger } from '../../lib/base/log.ts';
import { manifestOf } from './fetch-function.ts';
import { expectServing } from './readiness.ts';
import { removeAccount, revoke, scopesOfAll } from './revoke.ts';
import { readinessOf, writeStatus, type Running, type Readiness } from './status.ts';
import type { Trials, TrialResults } from './trial.ts';

/** The wait before the next look: short just after a change, since somebody is waiting, and longer as it lasts. */
const LOOK = { soonestMs: 100, latestMs: 5000 };
const ROUTINE: Reason[] = ['Serving', 'Starting', 'Finalizing', 'Removed'];
const REMOVED: Readiness = { reason: 'Removed', message: 'It is being removed.' };

export interface LifecycleParts {
  client: KubeClient;
  store: Registry & SourceCache;
  membership: Membership;
  trials: Trials;
  log: Logger;
}

interface Choice {
  running: Running;
  /** Why the spec is not what runs. */
  problem?: Readiness;
  earlierLoads?: boolean;
}

/**
 * Takes one ReconcileFunction from its spec to serving, and from its deletion to gone. What must outlast a runner is in
 * the object's status.
 *
 *     spec ─trial─▶ status.serving ─▶ Starting ─▶ Serving ─deletion─▶ Finalizing ─no holders─▶ Removed
 */
export class Lifecycle {
  readonly uid: string;
  readonly #parts: LifecycleParts;
  readonly #trialResults: TrialResults = new Map();
  /** Where the specs seen so far have had roles. */
  #scopes = new Set<string | undefined>();
  #request: string | undefined;
  #holder: Holder | undefined;
  #changed = { version: '', at: 0 };

  constructor(parts: LifecycleParts, uid: string) {
    this.#parts = parts;
    this.uid = uid;
  }

  /** Resolves to the wait before the next step. */
  async step(fn: ReconcileFunction): Promise<number | undefined> {
    const { name, resourceVersion, deletionTimestamp, finalizers = [], annotations } = fn.metadata;
    if (resourceVersion !== this.#changed.version) this.#changed = { version: resourceVersion, at: Date.now() };
    if (annotations?.[REQUEST_ANNOTATION] !== this.#request) this.#trialResults.clear();
    this.#request = annotations?.[REQUEST_ANNOTATION];
    for (const scope of await scopesOfAll(name, specsOf(fn))) this.#scopes.add(scope);

    if (finalizers.includes(RETIRE_FINALIZER)) await (deletionTimestamp ? this.#retire(fn) : this.#serve(fn));
    else if (deletionTimestamp) return undefined;
    else await setFinalizers(this.#parts.client, functionPath(name), fn.metadata, [...finalizers, RETIRE_FINALIZER]);

    if (readyOf(fn)?.reason === 'Serving') return LOOK.latestMs;
    return Math.min(LOOK.latestMs, LOOK.soonestMs + (Date.now() - this.#changed.at) / 8);
  }

  async #serve(fn: ReconcileFunction): Promise<void> {
    const { client, store } = this.#parts;
    const { name } = fn.metadata;
    const { running, problem } = await this.#choose(fn);
    if (problem) return this.#report(fn, running, problem);
    try {
      await expectServing(store, name, running.revision);
      const needed = await scopesOfAll(name, [fn.spec]);
      for (const scope of this.#scopes) if (needed.size > 0 && !needed.has(scope)) await revoke(client, name, scope);
      this.#scopes = needed;
    } catch (error) {
      return this.#report(fn, running, readinessOf(error));
    }
    return this.#report(fn, running, { reason: 'Serving', message: `Revision ${running.revision} is serving.` });
  }

  /** The spec if it loads. Otherwise what served before, which still follows its Secrets. */
  async #choose({ metadata, spec, status = {} }: ReconcileFunction): Promise<Choice> {
    const { serving, revision: proven } = status;
    const attempt = (which: typeof spec): Promise<string> =>
      this.#parts.trials.try(metadata.name, which, proven, this.#trialResults);
    try {
      return { running: { serving: spec, revision: await attempt(spec) } };
    } catch (error) {
      const { reason, message } = readinessOf(error);
      const earlier = serving && canonical(serving) !== canonical(spec);
      const loaded = earlier ? await attempt(serving).catch(() => undefined) : undefined;
      const revision = loaded ?? proven;
      const note = revision ? ` Revision ${revision} stays in service.` : '';
      return { running: { serving, revision }, problem: { reason, message: message + note }, earlierLoads: !!loaded };
    }
  }

  async #retire(fn: ReconcileFunction): Promise<void> {
    const { client } = this.#parts;
    const { name } = fn.metadata;
    const { serving, revision } = fn.status ?? {};
    const leaving = readyOf(fn)?.reason === 'Removed';
    if (specsOf(fn).some(({ manifest }) => manifest.admission)) await unregister(client, name);
    // Once nothing runs it, nothing adds its finalizer, so the search below is the last word.
    if (leaving && !(await this.#unregister(name))) return;

    // One that never served may have taken the place of one that did, so its finalizer can be held too.
    const manifest =
      serving?.manifest ?? (leaving ? undefined : await manifestOf(name, fn.spec).catch(() => undefined));
    if (manifest) {
      try {
        const known = this.#holder && (await firstHolder(client, manifest, this.#holder));
        this.#holder = known ?? (await firstHolder(client, manifest));
      } catch (error) {
        // If it never served, it may never have had its roles.
        if (serving || !isApiError(error, 403)) return this.#report(fn, { serving, revision }, readinessOf(error));
        this.#holder = undefined;
      }
      if (this.#holder) return this.#finalize(fn, this.#holder);
    }
    // First the runners let go. `serving` stays until the last search is over, as the way back.
    if (!leaving) return this.#report(fn, { serving }, REMOVED);
    if (serving) return this.#report(fn, {}, REMOVED);

    await removeAccount(client, name);
    for (const scope of this.#scopes) await revoke(client, name, scope);
    await dropFinalizer(client, functionPath(name), fn.metadata, RETIRE_FINALIZER);
  }

  /** A new spec is still taken, so that a broken `finalize` can be mended. */
  async #finalize(fn: ReconcileFunction, { key }: Holder): Promise<void> {
    const { running, problem, earlierLoads } = await this.#choose(fn);
    const { name } = fn.metadata;
    const stuck = await expectServing(this.#parts.store, name, offeredRevision({ ...fn, status: running })).then(
      () => undefined,
      readinessOf,
    );
    const message = `Objects such as ${key} hold its finalizer, so it stays to finalize them when they are deleted. \`evenkeel undeploy ${name} --orphan\` strips the finalizer instead.`;
    // A broken spec is not what keeps it from finalizing if the earlier revision is on its way.
    if (stuck) return this.#report(fn, running, earlierLoads ? stuck : (problem ?? stuck));
    const note = problem ? ` Its spec is not in use (${problem.reason}): ${problem.message}` : '';
    return this.#report(fn, running, { reason: 'Finalizing', message: message + note });
  }

  /** Says whether it is out of the registry. Runners that never offered it would keep it there for minutes. */
  async #unregister(name: string): Promise<boolean> {
    const { store, membership } = this.#parts;
    const { version, functions } = await store.registry();
    if (!functions.some(({ manifest }) => manifest.name === name)) return true;
    await membership.beat();
    const offered = currentRevision(name, membership.installation.replicas) !== undefined;
    return !offered && store.register(version, name, undefined);
  }

  async #report(fn: ReconcileFunction, running: Running, readiness: Readiness): Promise<void> {
    const { client, log } = this.#parts;
    const { reason, message } = readiness;
    await writeStatus(client, fn, running, readiness);
    if (reason === readyOf(fn)?.reason && running.revision === fn.status?.revision) return;
    const level = isFailure(reason) ? 'error' : ROUTINE.includes(reason) ? 'info' : 'warn';
    log[level]({ reason, revision: running.revision }, '%s', message);
  }
}
