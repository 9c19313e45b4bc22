import { messageOf } from '../../lib/base/errors.ts';
import { offeredRevision, type ReconcileFunction } from '../../lib/deployment/format.ts';
import type { KubeClient } from '../../lib/kube/types.ts';
import type { Logger } from '../../lib/base/log.ts';
import type { RunnableFunction } from '../../lib/function-host/runnable.ts';
import { changedNames, Loops } from './loops.ts';
import { fetchFunction } from './fetch-function.ts';
import { clientOf } from './token.ts';

/** What takes the functions that this replica is to run. */
export interface FunctionTaker {
  /** Replaces the whole set. */
  setFunctions(functions: RunnableFunction[]): Promise<void>;
}

/** Gives this runner what each function's status says is serving. It keeps what it has until the next is in hand. */
export class Loader {
  readonly #client: KubeClient;
  readonly #runner: FunctionTaker;
  readonly #log: Logger;
  readonly #loops: Loops;
  readonly #loaded = new Map<string, RunnableFunction & { fetchedFor?: string }>();
  #functions: ReadonlyMap<string, ReconcileFunction> = new Map();

  constructor(client: KubeClient, runner: FunctionTaker, log: Logger) {
    this.#client = client;
    this.#runner = runner;
    this.#log = log;
    this.#loops = new Loops(
      (name) => this.#step(name),
      (name, error, failures) =>
        log[failures === 1 ? 'warn' : 'debug'](
          { function: name, error: messageOf(error) },
          'this runner cannot load the function, and keeps trying',
        ),
    );
  }

  /** Resolves once each function that changed has been tried. */
  async follow(functions: ReadonlyMap<string, ReconcileFunction>): Promise<void> {
    const changed = changedNames(this.#functions, functions);
    this.#functions = functions;
    await Promise.all(changed.map((name) => this.#loops.wake(name)));
  }

  close(): void {
    this.#loops.close();
  }

  async #step(name: string): Promise<undefined> {
    const fn = this.#functions.get(name);
    const revision = fn && offeredRevision(fn);
    const known = this.#loaded.get(name);
    if (known?.revision === revision) return;
    if (revision && fn.status?.serving) {
      const fetchedFor = fn.status.revision;
      const {
        manifest,
        bundle,
        env,
        secrets = [],
        memoryMb,
      } = known && known.fetchedFor === fetchedFor ? known : await fetchFunction(this.#client, name, fn.status.serving);
      const client = known?.client ?? clientOf(this.#client, name);
      const retiring = fn.metadata.deletionTimestamp !== undefined;
      this.#loaded.set(name, { manifest, bundle, env, secrets, memoryMb, client, revision, retiring, fetchedFor });
    } else this.#loaded.delete(name);
    try {
      await this.#runner.setFunctions([...this.#loaded.values()]);
    } catch (error) {
      // Left in, it would pass for loaded at the retry, and would fail the load of every other function.
      if (known) this.#loaded.set(name, known);
      else this.#loaded.delete(name);
      throw error;
    }
    this.#log.info({ function: name, revision }, revision ? 'function loaded' : 'function removed');
  }
}
