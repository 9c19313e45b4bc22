import type { WorkQueue } from '../../lib/queue/queue.ts';
import { WAKE_LIMIT, type Commit, type Lease, type SourceCache, type Wake } from '../../lib/store/source-cache.ts';
import type { Telemetry } from '../../lib/telemetry/telemetry.ts';
import type { Recall } from './recall.ts';

export interface OutboxParts {
  store: SourceCache;
  queue: WorkQueue;
  telemetry: Telemetry;
  /** The store and the queue are in Redis, behind one connection. So what is sent first is carried out first. */
  inRedis?: boolean;
}

const idOf = ({ lane, functionName, key }: Wake): string => `${lane} ${functionName} ${key}`;

/**
 * The wakes that need no answer from the store: a live change always wakes its object's own keys. Should the commit be
 * refused, such a key runs once on the cache as it was. An edit that pauses an object must never cause that.
 */
function certainWakes({ signals = [], changes = [], state }: Commit): Wake[] {
  if (!state?.checkpoint || changes.some(({ digest }) => digest?.paused)) return [];
  return signals.flatMap(({ lane, keys }) => keys.map(([functionName, key]) => ({ functionName, key, lane })));
}

/**
 * Sends commits to the store, and adds the keys that they wake to the queue. The store keeps each wake until a later
 * commit says that the queue has it, so a crash in between repeats a wake and never loses one.
 */
export class Outbox {
  readonly #lease: Lease;
  readonly #to: OutboxParts;
  readonly #recall: Pick<Recall, 'note'>;
  #queued: Wake[] = [];

  constructor(lease: Lease, to: OutboxParts, recall: Pick<Recall, 'note'>) {
    this.#lease = lease;
    this.#to = to;
    this.#recall = recall;
  }

  /** False if the commit's term is over. Nothing in the store was changed then. */
  async commit(commit: Commit): Promise<boolean> {
    const early = this.#to.inRedis ? certainWakes(commit) : [];
    let adding: Promise<void> | undefined;
    const addBehind = (): void => {
      adding = this.#enqueue(early);
      // If the commit fails too, nobody waits for this.
      adding.catch(() => {});
    };
    const step = { ...commit, handed: this.#queued };
    const wakes = await this.#to.store.commit(this.#lease, step, early.length > 0 ? addBehind : undefined);
    this.#recall.note(commit, wakes !== undefined);
    if (!wakes) return false;
    this.#queued = [];
    if (wakes.length > 0) {
      const added = new Set(adding && early.map(idOf));
      await Promise.all([adding, this.#enqueue(wakes.filter((wake) => !added.has(idOf(wake))))]);
      for (const [name, { length }] of Map.groupBy(wakes, ({ functionName }) => functionName))
        this.#to.telemetry.keysQueued(name, length);
    }
    // The store hands back only so many wakes, and an early one may not be among them.
    this.#queued = adding && wakes.length >= WAKE_LIMIT ? [...wakes, ...early] : wakes;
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
      return this.#to.queue.add(
        functionName,
        group.map(({ key }) => key),
        lane,
      );
    });
    await Promise.all(adds);
  }
}
