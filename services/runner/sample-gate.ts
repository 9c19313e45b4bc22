import type { Lane, WorkQueue } from '../../lib/queue/queue.ts';
import type { Cause } from '../../lib/store/key-state.ts';
import type { PutOff } from './pacing.ts';

/** A key that waits also gets a timer, in case this runner is gone when the verdict comes. */
const LOOK_AGAIN_MS = 15_000;
const KEYS_PER_ADD = 500;

const isBacklog = ({ reason, listed }: Cause): boolean =>
  listed === true || reason === 'revision' || reason === 'resync' || reason === 'synced' || reason === 'schedule';

/** During a careful start it lets only the sample run, and afterwards queues the keys that it turned away. */
export class SampleGate {
  readonly #queue: Pick<WorkQueue, 'add'>;
  readonly #functionName: string;
  #sample: string[] | undefined;
  /** At most one entry for each of the function's keys. */
  readonly #waiting = new Map<string, Lane>();

  constructor(queue: Pick<WorkQueue, 'add'>, functionName: string) {
    this.#queue = queue;
    this.#functionName = functionName;
  }

  /** The wait of a key that may not run yet. */
  holdBack(key: string, causes: Cause[]): PutOff | undefined {
    if (!this.#sample || this.#sample.includes(key)) return undefined;
    this.#waiting.set(key, causes.length > 0 && causes.every(isBacklog) ? 'backlog' : 'fresh');
    return { why: 'careful-start', ms: LOOK_AGAIN_MS };
  }

  /** With no sample, every key may run. It never rejects: keys that cannot be queued still have their timers. */
  async follow(sample: string[] | undefined): Promise<void> {
    this.#sample = sample;
    if (sample) return;
    const byLane = Map.groupBy(this.#waiting.keys(), (key) => this.#waiting.get(key)!);
    this.#waiting.clear();
    for (const lane of ['fresh', 'backlog'] as const) {
      const keys = byLane.get(lane) ?? [];
      while (keys.length > 0) {
        await this.#queue.add(this.#functionName, keys.splice(0, KEYS_PER_ADD), lane).catch(() => (keys.length = 0));
      }
    }
  }
}
