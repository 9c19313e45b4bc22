import type { BullFunctionQueue, JobResult } from './bullmq-function-queue.ts';
import { SHARE_EVERY } from './policy.ts';

export interface RefillerOptions {
  queue: BullFunctionQueue;
  concurrency: number;
  /** The longest wait between refills while any worker has a job. Idle, it is twice that. */
  tickMs: number;
  /** How long BullMQ's wait list should be, or nothing once the worker is closing. */
  waitListLength(): number | undefined;
  /** Told how many jobs are active over all workers. */
  onActive(count: number): void;
  onError(error: unknown): void;
}

interface UnsavedResult {
  result: JobResult;
  done(stored: boolean): void;
}

/**
 * Decides when a worker calls `BullFunctionQueue.refill`: when enough jobs have ended, when a timer is due, on request, and otherwise
 * every `tickMs`. One call is under way at a time, and jobs that end together share it.
 */
export class Refiller {
  /** Both as of the last refill. */
  hasLine = true;
  #hasTimers = true;

  readonly #options: RefillerOptions;
  readonly #addingJobs = new Set<Promise<void>>();
  #pending: UnsavedResult[] = [];
  /** Ended jobs that have not yet counted towards the lanes' share. */
  #jobsEnded = 0;
  #endedSinceRefill = 0;
  #requested = false;
  #running: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(options: RefillerOptions) {
    this.#options = options;
  }

  /** Resolves to whether the job may be completed: not unless its timer is safe in Redis. */
  saveTimer(result: JobResult): Promise<boolean> | true {
    if (this.hasLine) this.#jobsEnded++;
    if (result.delayMs === undefined && !this.#hasTimers) {
      // The wait list holds a job for each slot, so it need not be topped up until half of those have gone.
      if (this.hasLine && ++this.#endedSinceRefill >= this.#options.concurrency / 2) this.request();
      return true;
    }
    this.request();
    return new Promise((done) => this.#pending.push({ result, done }));
  }

  request(): void {
    this.#requested = true;
    this.#running ??= this.#refillWhileRequested();
  }

  /** The last refill signals the other workers, in case this one took a signal from Redis and will not act on it. */
  async close(): Promise<void> {
    this.request();
    await this.#running;
    await Promise.all(this.#addingJobs);
    clearTimeout(this.#timer);
  }

  async #refillWhileRequested(): Promise<void> {
    let waitMs = 0;
    while (this.#requested) {
      // Lets more jobs end, and lets the last refill's jobs reach Redis first, so that this one counts them.
      await new Promise((resolve) => setImmediate(resolve));
      this.#requested = false;
      waitMs = await this.#refill();
    }
    this.#running = undefined;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.request(), waitMs);
  }

  /** Resolves to the milliseconds until the next refill. */
  async #refill(): Promise<number> {
    const { queue, concurrency, tickMs, onActive, onError } = this.#options;
    const pending = this.#pending;
    this.#pending = [];
    const waitListLength = this.#options.waitListLength();
    const share = Math.floor(this.#jobsEnded / SHARE_EVERY);
    this.#jobsEnded %= SHARE_EVERY;
    this.#endedSinceRefill = 0;

    const results = pending.map(({ result }) => result);
    const reply = queue.refill(
      results,
      concurrency,
      waitListLength === undefined ? undefined : { waitListLength, share },
    );
    // A job that sets no timer need not wait for the reply: an old timer that is not cleared costs one extra run.
    for (const { result, done } of pending) if (result.delayMs === undefined) done(true);
    try {
      const { inLine, nextTimerMs, active, jobsAdded } = await reply;
      const adding: Promise<void> = jobsAdded.catch(onError).finally(() => this.#addingJobs.delete(adding));
      this.#addingJobs.add(adding);
      for (const { done } of pending) done(true);
      this.hasLine = inLine > 0;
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
