import { pause } from '../../lib/base/clock.ts';
import { describeSource, type Source } from '../../lib/manifest/manifest.ts';
import { allCheckCrds, checkedFor, sourcesToCheck, UNKNOWN_CRD } from '../../lib/store/crd-check.ts';
import type { Membership } from '../../lib/replicas/membership.ts';
import type { SourceState } from '../../lib/store/source-cache.ts';
import type { RunnableFunction } from '../../lib/function-host/runnable.ts';
import type { FunctionRunner, RunnerParts } from './function-runner.ts';

const POLL = { minMs: 5, maxMs: 250 };
/** How long a wait lasts before it is logged, or given up if a replica that checks no CRDs is still there. */
const PATIENCE_MS = 10_000;
const VERSION_POLL_MS = 2000;

/**
 * Keeps a revision from taking keys until ingest has checked its sources against their CRDs. New code often comes with
 * a new CRD, and must not be given objects that were cached under the old one.
 */
export class CrdGate {
  readonly #parts: RunnerParts;
  readonly #membership: Membership;
  readonly #fn: RunnableFunction;
  readonly #runner: FunctionRunner;
  readonly #sources: Source[];
  /** By source: the version of its CRD when last looked at. */
  readonly #versions = new Map<string, string>();
  #activation: string | undefined;
  #stop = new AbortController();

  constructor(parts: RunnerParts, membership: Membership, fn: RunnableFunction, runner: FunctionRunner) {
    this.#parts = parts;
    this.#membership = membership;
    this.#fn = fn;
    this.#runner = runner;
    this.#sources = sourcesToCheck(fn.manifest);
  }

  /** Has the runner serve this activation as soon as it may, or with none, stop. */
  serve(activation: string | undefined): void {
    if (this.#sources.length === 0) return this.#runner.serve(activation);
    if (activation === this.#activation) return;
    this.#activation = activation;
    this.#stop.abort();
    this.#stop = new AbortController();
    this.#runner.serve(undefined);
    if (activation !== undefined) void this.#follow(activation, this.#stop.signal);
  }

  async #follow(activation: string, signal: AbortSignal): Promise<void> {
    await this.#untilChecked(activation, signal);
    if (signal.aborted) return;
    // The client may have served an earlier revision, under an earlier CRD.
    for (const source of this.#sources) this.#runner.forget(source);
    this.#runner.serve(activation);
    const onePerKind = new Map(this.#sources.map((source) => [`${source.apiVersion} ${source.kind}`, source]));
    for (;;) {
      await pause(VERSION_POLL_MS, signal);
      if (signal.aborted) return;
      await Promise.all([...onePerKind.values()].map((source) => this.#look(source)));
    }
  }

  async #untilChecked(activation: string, signal: AbortSignal): Promise<void> {
    const startedAt = Date.now();
    let waiting = this.#sources;
    let told = false;
    for (let waitMs = POLL.minMs; !signal.aborted; waitMs = Math.min(POLL.maxMs, waitMs * 1.5)) {
      const states = await Promise.all(waiting.map((source) => this.#look(source)));
      waiting = waiting.filter((_, index) => !states[index] || !checkedFor(states[index], activation));
      if (waiting.length === 0) return;
      if (Date.now() - startedAt >= PATIENCE_MS) {
        const fields = { function: this.#fn.manifest.name, sources: waiting.map(describeSource) };
        if (!allCheckCrds(this.#membership.installation.replicas)) {
          const message = 'starting on the cache as it is: some replicas are too old to check CRDs. Upgrade them';
          return this.#parts.log.warn(fields, message);
        }
        if (!told) this.#parts.log.warn(fields, 'waiting for a sync under the current CRD; `evenkeel status` says why');
        told = true;
      }
      await pause(waitMs, signal);
    }
  }

  /** The source's state, or nothing while the store is away. What was learnt under an earlier CRD is dropped. */
  async #look(source: Source): Promise<SourceState | undefined> {
    const loaded = await this.#parts.store.load(source.id, []).catch(() => undefined);
    const recorded = loaded?.state.crd?.version;
    // Where the CRD may not be read, any sync may be the result of a change to it.
    const version = recorded === UNKNOWN_CRD ? loaded?.state.stamp : recorded;
    if (version) {
      if (version !== (this.#versions.get(source.id) ?? version)) this.#runner.forget(source);
      this.#versions.set(source.id, version);
    }
    return loaded?.state;
  }
}
