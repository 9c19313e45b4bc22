import type { WorkQueue } from '../../lib/queue/queue.ts';
import { WAKE_LIMIT, type Commit, type Lease, type StateStore, type Wake } from '../../lib/store/store.ts';
import type { Telemetry } from '../../lib/telemetry/telemetry.ts';

/**
 * Commits dispatch's steps, and moves the wakes that they hand back to the queue. The store keeps a wake until a later
 * commit acknowledges it, so a crash in between repeats it and never loses it.
 */
export class Outbox {
  readonly #lease: Lease;
  readonly #to: { store: StateStore; queue: WorkQueue; telemetry: Telemetry };
  #handed: Wake[] = [];

  constructor(lease: Lease, to: { store: StateStore; queue: WorkQueue; telemetry: Telemetry }) {
    this.#lease = lease;
    this.#to = to;
  }

  /** False if the step's term is over, in which case nothing was changed. */
  async commit(step: Commit): Promise<boolean> {
    const wakes = await this.#to.store.commit(this.#lease, { ...step, handed: this.#handed });
    if (!wakes) return false;
    this.#handed = [];
    if (wakes.length > 0) await this.#enqueue(wakes);
    this.#handed = wakes;
    return wakes.length < WAKE_LIMIT || this.commit({});
  }

  /** Acknowledges the last wakes, so that a successor does not repeat them. */
  async flush(): Promise<void> {
    if (this.#handed.length > 0) await this.commit({});
  }

  async #enqueue(wakes: Wake[]): Promise<void> {
    const groups = Map.groupBy(wakes, ({ lane, functionName }) => `${lane} ${functionName}`);
    const adds = [...groups.values()].map((group) => {
      const { functionName, lane } = group[0]!;
      this.#to.telemetry.keysQueued(functionName, group.length);
      return this.#to.queue.add(
        functionName,
        group.map(({ key }) => key),
        lane,
      );
    });
    await Promise.all(adds);
  }
}
