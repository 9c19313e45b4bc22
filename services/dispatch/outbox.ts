import type { WorkQueue } from '../../lib/queue/queue.ts';
import { WAKE_LIMIT, type Commit, type Lease, type SourceCache, type Wake } from '../../lib/store/source-cache.ts';
import type { Telemetry } from '../../lib/telemetry/telemetry.ts';

/**
 * Sends commits to the store, and adds the keys that they wake to the queue. The store keeps each wake until a later
 * commit says that the queue has it, so a crash in between repeats a wake and never loses one.
 */
export class Outbox {
  readonly #lease: Lease;
  readonly #to: { store: SourceCache; queue: WorkQueue; telemetry: Telemetry };
  #queued: Wake[] = [];

  constructor(lease: Lease, to: { store: SourceCache; queue: WorkQueue; telemetry: Telemetry }) {
    this.#lease = lease;
    this.#to = to;
  }

  /** False if the commit's term is over, in which case nothing was changed. */
  async commit(commit: Commit): Promise<boolean> {
    const wakes = await this.#to.store.commit(this.#lease, { ...commit, handed: this.#queued });
    if (!wakes) return false;
    this.#queued = [];
    if (wakes.length > 0) await this.#enqueue(wakes);
    this.#queued = wakes;
    return wakes.length < WAKE_LIMIT || this.commit({});
  }

  /** Acknowledges the last wakes, so that the source's next dispatcher does not repeat them. */
  async flush(): Promise<void> {
    if (this.#queued.length > 0) await this.commit({});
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
