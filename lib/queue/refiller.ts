import type { JobResult, Lanes } from './bullmq-function-queue.ts';
import { BACKLOG_TURN } from './policy.ts';

export interface FeederOptions {
  lanes: Lanes;
  /** The longest wait between exchanges while any worker has a job. Idle, it is twice that. */
  tickMs: number;
  /** How long BullMQ's wait list should be, or nothing once the worker is closing. */
  wanted(): number | undefined;
  /** Told how many jobs are active over all workers. */
  onActive(count: number): void;
  onError(error: unknown): void;
}

interface Pending {
  result: JobResult;
  done(stored: boolean): void;
}

/**
 * A worker's side of the backlog and timers. It makes one exchange at a time: when jobs end, when a timer is due, when
 * asked, and otherwise at each tick. Jobs that end together share an exchange.
 */
export class Feeder {
  /** Hints that spare a quiet function's jobs the exchange. Each tick corrects them. */
  hasBacklog = true;
  #hasTimers = true;

  readonly #options: FeederOptions;
  readonly #feeds = new Set<Promise<void>>();
  #pending: Pending[] = [];
  #jobsSinceTurn = 0;
  #asked = false;
  #running: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(options: FeederOptions) {
    this.#options = options;
  }

  /** Resolves to whether the job may be completed: not unless its timer is safe in Redis. */
  handIn(result: JobResult): Promise<boolean> | true {
    if (result.delayMs === undefined && !this.hasBacklog && !this.#hasTimers) return true;
    this.#jobsSinceTurn++;
    this.ask();
    return new Promise((done) => this.#pending.push({ result, done }));
  }

  ask(): void {
    this.#asked = true;
    this.#running ??= this.#run();
  }

  /** The last exchange wakes a peer, in case this worker took a wake-up with it. */
  async close(): Promise<void> {
    this.ask();
    await this.#running;
    await Promise.all(this.#feeds);
    clearTimeout(this.#timer);
  }

  async #run(): Promise<void> {
    let waitMs = 0;
    while (this.#asked) {
      // Gathers this turn's results, and lets the jobs from the last exchange go out first, so that they are counted.
      await new Promise((resolve) => setImmediate(resolve));
      this.#asked = false;
      waitMs = await this.#exchange();
    }
    this.#running = undefined;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.ask(), waitMs);
  }

  /** Resolves to the wait before the next one. */
  async #exchange(): Promise<number> {
    const { lanes, tickMs, onActive, onError } = this.#options;
    const pending = this.#pending;
    this.#pending = [];
    const wanted = this.#options.wanted();
    const least = Math.floor(this.#jobsSinceTurn / BACKLOG_TURN);
    this.#jobsSinceTurn %= BACKLOG_TURN;

    const results = pending.map(({ result }) => result);
    const reply = lanes.exchange(results, wanted === undefined ? undefined : { wanted, least });
    // These need not wait for the answer: a timer that fails to be cleared costs one spare run.
    for (const { result, done } of pending) if (result.delayMs === undefined) done(true);
    try {
      const { backlog, nextTimerMs, active, fed } = await reply;
      const feed: Promise<void> = fed.catch(onError).finally(() => this.#feeds.delete(feed));
      this.#feeds.add(feed);
      for (const { done } of pending) done(true);
      this.hasBacklog = backlog > 0;
      this.#hasTimers = nextTimerMs !== undefined;
      onActive(active);
      // Never zero, or timers that a full Redis cannot turn into jobs would be asked for in a hot loop.
      return Math.min(active > 0 ? tickMs : 2 * tickMs, Math.max(nextTimerMs ?? Infinity, 2));
    } catch (error) {
      for (const { done } of pending) done(false);
      onError(error);
      return tickMs;
    }
  }
}
