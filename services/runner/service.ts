import { pause } from '../../lib/base/clock.ts';
import type { Installation, Membership } from '../../lib/store/membership.ts';
import { FunctionRunner, type RunnableFunction, type RunnerParts } from './function-runner.ts';

/** Runs the functions that this replica has been given. */
export class Runner {
  readonly #parts: RunnerParts;
  readonly #membership: Membership;
  readonly #unsubscribe: () => void;
  #current = new Map<string, FunctionRunner>();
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
      const next = new Map<string, FunctionRunner>();
      for (const fn of functions) {
        const known = this.#current.get(fn.manifest.name);
        const same = known?.revision === fn.revision;
        next.set(fn.manifest.name, same ? known : await FunctionRunner.create(this.#parts, fn, this.#membership.id));
      }
      this.#replace(next);
      this.#membership.offer(functions.map(({ manifest, revision }) => ({ manifest, revision })));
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

  #replace(next: Map<string, FunctionRunner>): void {
    for (const [name, runner] of this.#current) {
      if (next.get(name) === runner) continue;
      this.#membership.functions.delete(name);
      this.#draining.set(
        runner,
        runner.close().finally(() => this.#draining.delete(runner)),
      );
    }
    for (const [name, runner] of next) this.#membership.functions.set(name, () => runner.report());
    this.#current = next;
  }

  #follow({ epoch, functions }: Installation): void {
    if (epoch !== this.#epoch) {
      for (const runner of [...this.#current.values(), ...this.#draining.keys()])
        runner.abortRuns('the store was reset');
    }
    this.#epoch = epoch;
    for (const [name, runner] of this.#current) {
      const active = functions.find(({ manifest, revision }) => manifest.name === name && revision === runner.revision);
      runner.serve(active?.activation);
    }
  }
}
