import { pause } from '../../lib/base/clock.ts';
import type { Installation, Membership } from '../../lib/replicas/membership.ts';
import { CrdGate } from './crd-gate.ts';
import type { RunnableFunction } from '../../lib/function-host/runnable.ts';
import { FunctionRunner, type RunnerParts } from './function-runner.ts';
import { Neighbours } from './neighbours.ts';

interface GatedRunner {
  runner: FunctionRunner;
  gate: CrdGate;
}

/** Runs the functions that this replica has been given. */
export class Runner {
  readonly #parts: RunnerParts;
  readonly #membership: Membership;
  readonly #unsubscribe: () => void;
  readonly #neighbours = new Neighbours();
  #current = new Map<string, GatedRunner>();
  /** Replaced revisions whose last runs are still going. */
  readonly #draining = new Map<FunctionRunner, Promise<void>>();
  #updating: Promise<unknown> = Promise.resolve();
  #epoch = '';
  #stopped = false;

  constructor(parts: RunnerParts, membership: Membership) {
    this.#parts = parts;
    this.#membership = membership;
    this.#unsubscribe = membership.subscribe((installation) => this.#follow(installation));
  }

  /** Replaces the whole set. Those whose revision is unchanged carry on undisturbed. */
  setFunctions(functions: RunnableFunction[]): Promise<void> {
    const update = async (): Promise<void> => {
      if (this.#stopped) return;
      const next = new Map<string, GatedRunner>();
      for (const fn of functions) {
        const known = this.#current.get(fn.manifest.name);
        next.set(fn.manifest.name, known?.runner.revision === fn.revision ? known : await this.#load(fn));
      }
      this.#replace(next);
      for (const { manifest, rollout } of functions) next.get(manifest.name)!.runner.follow(rollout);
      this.#membership.offer(
        functions.map(({ manifest, revision, rollout }) => ({ manifest, revision, asOf: rollout?.asOf })),
      );
      await this.#membership.beat();
    };
    return (this.#updating = this.#updating.then(update, update));
  }

  /** Takes no more jobs, gives those in hand `drainMs` to finish, and hands the rest back to the queue. */
  async stop(drainMs: number): Promise<void> {
    this.#stopped = true;
    this.#unsubscribe();
    await this.#updating.catch(() => undefined);
    this.#replace(new Map());
    const drained = new AbortController();
    const all = Promise.all(this.#draining.values()).finally(() => drained.abort());
    await pause(drainMs, drained.signal);
    for (const runner of this.#draining.keys()) runner.abortRuns('the runner is shutting down');
    await all;
  }

  async #load(fn: RunnableFunction): Promise<GatedRunner> {
    const runner = await FunctionRunner.create(this.#parts, fn, this.#membership.id, this.#neighbours);
    return { runner, gate: new CrdGate(this.#parts, this.#membership, fn, runner) };
  }

  #replace(next: Map<string, GatedRunner>): void {
    for (const [name, { runner, gate }] of this.#current) {
      if (next.get(name)?.runner === runner) continue;
      gate.serve(undefined);
      this.#membership.functions.delete(name);
      this.#draining.set(
        runner,
        runner.close().finally(() => this.#draining.delete(runner)),
      );
    }
    for (const [name, { runner }] of next) {
      const draining = (): boolean => [...this.#draining.keys()].some((other) => other.name === name);
      this.#membership.functions.set(name, () => runner.report(draining()));
    }
    this.#current = next;
  }

  #follow({ epoch, functions }: Installation): void {
    const gaveUp = this.#membership.gaveUp.includes('runner');
    if (gaveUp || epoch !== this.#epoch) {
      const reason = gaveUp ? 'its replica is cut off from the API server' : 'the store was reset';
      const current = [...this.#current.values()].map(({ runner }) => runner);
      for (const runner of [...current, ...this.#draining.keys()]) runner.abortRuns(reason);
    }
    this.#epoch = epoch;
    for (const [name, { runner, gate }] of this.#current) {
      const active = functions.find(({ manifest, revision }) => manifest.name === name && revision === runner.revision);
      gate.serve(gaveUp ? undefined : active?.activation);
    }
  }
}
