import { randomUUID } from 'node:crypto';
import { createRedisBackend, Job as BullJob, Worker as BullMqWorker } from 'bullmq';
import type { Redis } from 'ioredis';
import { pause } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { isOutage } from '../redis/diagnose.ts';
import { LONGEST_BLOCK_MS, type RedisServer } from '../redis/server.ts';
import type { Logger } from '../base/log.ts';
import { throttle } from '../base/throttle.ts';
import { Refiller } from './refiller.ts';
import { MORE_IN_LINE, type BullFunctionQueue } from './bullmq-function-queue.ts';
import { JobLockRenewer, type JobLock } from './locks.ts';
import { clampDelay, RETRY_THROWN_MS } from './policy.ts';
import type { JobHandler, Worker } from './queue.ts';

export interface WorkerOptions {
  server: RedisServer;
  queue: BullFunctionQueue;
  concurrency: number;
  handler: JobHandler;
  lockMs: number;
  log: Logger;
}

interface FetchedJob {
  job: BullJob<string>;
  token: string;
  /** `performance.now()` from before the command that took the lock. */
  askedAt: number;
}

const RETRY_MS = 250;
/** A worker of the first release takes a place in line for a time, and dates the key's job to 1970 or before. */
const EARLIEST_TIMESTAMP = Date.UTC(2000, 0);
const WARN_EVERY_MS = 60_000;

/**
 * Runs one function's jobs. It fetches them itself, because BullMQ's own loop waits for Redis without end, even to
 * close, and cannot tell a job that its lock has run out while Redis is away.
 *
 * Whatever fails, the job is left as it is: its lock expires, and BullMQ's stall check hands it out again.
 */
export class BullWorker implements Worker {
  readonly #options: WorkerOptions;
  readonly #bullmq: BullMqWorker<string>;
  readonly #blocking: Redis;
  readonly #locks: JobLockRenewer;
  readonly #refiller: Refiller;
  readonly #stop = new AbortController();
  /** At most `concurrency`. A slot runs one job after another, for as long as completing one brings the next. */
  readonly #slots = new Set<Promise<void>>();
  readonly #loop: Promise<void>;
  readonly #id = randomUUID();
  readonly #mayWarn = throttle(WARN_EVERY_MS);
  #tokens = 0;
  #handling = 0;
  #stallCheckAt = 0;
  #onFreeSlot: (() => void) | undefined;
  /** The fetches that are under way. There is one round of them at a time, so that they cannot overfill the slots. */
  #fetching: Promise<boolean[]> | undefined;
  #closed: Promise<void> | undefined;

  constructor(options: WorkerOptions) {
    const { server, queue, concurrency, lockMs } = options;
    const tickMs = Math.ceil(lockMs / 6);
    const settings = {
      ...queue.options,
      autorun: false,
      lockDuration: lockMs,
      stalledInterval: Math.ceil(tickMs / 2),
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      removeOnComplete: { count: 0 },
    };
    // Made here so that it comes without a blocking connection of BullMQ's own.
    const backend = createRedisBackend(queue.name, settings);
    this.#options = options;
    this.#bullmq = new BullMqWorker<string>(queue.name, null, settings, () => backend);
    this.#bullmq.on('error', () => {});
    this.#blocking = server.connect('blocking');
    this.#locks = new JobLockRenewer(lockMs, tickMs, (ids, tokens) => this.#bullmq.extendJobLocks(ids, tokens, lockMs));
    this.#refiller = new Refiller({
      queue,
      concurrency,
      tickMs,
      // One job for each free slot and `concurrency` more. Kept short, because a fresh key waits behind all of them.
      waitListLength: () => (this.#stop.signal.aborted ? undefined : 2 * concurrency - this.#handling),
      // Jobs that are active but not ours may belong to a dead worker, so have BullMQ look for expired locks.
      onActive: (count) => {
        if (count <= this.#locks.size || performance.now() < this.#stallCheckAt) return;
        this.#stallCheckAt = performance.now() + tickMs / 2;
        backend.moveStalledJobsToWait().catch((error: unknown) => this.#report(error));
      },
      onError: (error) => this.#report(error),
    });
    this.#refiller.request();
    this.#loop = this.#fillSlots();
    queue.onJobsSent.add(this.#fetchIfIdle);
  }

  close(): Promise<void> {
    return (this.#closed ??= (async () => {
      this.#stop.abort();
      this.#options.queue.onJobsSent.delete(this.#fetchIfIdle);
      this.#blocking.disconnect();
      await this.#loop;
      await this.#fetching;
      await Promise.all(this.#slots);
      this.#locks.close();
      await this.#refiller.close();
      await this.#bullmq.close(true);
    })());
  }

  async #fillSlots(): Promise<void> {
    const { queue, concurrency } = this.#options;
    const { signal } = this.#stop;
    // BullMQ signals that there is a job, not how many. Fetch one, and twice as many each time that all succeed.
    let burst = 1;
    while (!signal.aborted) {
      if (this.#slots.size >= concurrency) {
        await new Promise<void>((resolve) => (this.#onFreeSlot = resolve));
        continue;
      }
      try {
        if (this.#blocking.status !== 'ready') await this.#reconnected();
        const popped = await this.#blocking.bzpopmin(queue.refillWantedKey, queue.jobReadyKey, LONGEST_BLOCK_MS / 1000);
        if (popped === null || signal.aborted) continue;
        if (popped[0] === queue.refillWantedKey) {
          this.#refiller.request();
          continue;
        }
        await this.#fetching;
        const count = Math.min(burst, concurrency - this.#slots.size);
        if (count === 0 || signal.aborted) {
          // It took the signal and cannot act on it. A refill gives it again, if a job is still waiting.
          this.#refiller.request();
          continue;
        }
        const found = await this.#fetch(count);
        burst = found.includes(false) ? 1 : count * 2;
        if (burst === 1 && this.#refiller.hasLine) this.#refiller.request();
      } catch (error) {
        this.#report(error);
        await pause(RETRY_MS, signal);
      }
    }
  }

  /**
   * A worker with nothing to do asks for a job in the same write that adds it, and so starts it two round trips sooner
   * than one that waits for the signal. A busy one leaves it to the signal, which goes to each worker in turn.
   */
  readonly #fetchIfIdle = (): void => {
    if (this.#slots.size === 0 && !this.#fetching && !this.#stop.signal.aborted) void this.#fetch(1);
  };

  /** Resolves to whether each fetch found a job. */
  #fetch(count: number): Promise<boolean[]> {
    const fetches = Array.from({ length: count }, () => this.#fillSlot());
    return (this.#fetching = Promise.all(fetches).finally(() => (this.#fetching = undefined)));
  }

  #reconnected(): Promise<void> {
    const { signal } = this.#stop;
    return new Promise((resolve) => {
      const done = (): void => {
        this.#blocking.off('ready', done);
        signal.removeEventListener('abort', done);
        resolve();
      };
      this.#blocking.on('ready', done);
      signal.addEventListener('abort', done);
    });
  }

  /** Resolves to whether there was a job. It never rejects, so the caller waits for all of its fetches. */
  async #fillSlot(): Promise<boolean> {
    const token = `${this.#id}:${this.#tokens++}`;
    const askedAt = performance.now();
    const job = await this.#bullmq.getNextJob(token, { block: false }).catch((error: unknown) => this.#report(error));
    if (!job) return false;
    const slot: Promise<void> = this.#runSlot({ job, token, askedAt }).then(() => {
      this.#slots.delete(slot);
      this.#onFreeSlot?.();
    });
    this.#slots.add(slot);
    return true;
  }

  async #runSlot(first: FetchedJob): Promise<void> {
    try {
      let fetched: FetchedJob | undefined = first;
      while (fetched && !this.#stop.signal.aborted) fetched = await this.#runJob(fetched);
      await fetched?.job.moveToWait(fetched.token);
    } catch (error) {
      this.#report(error);
    }
  }

  /** Resolves to the slot's next job, which comes with the answer to completing this one, under the same token. */
  async #runJob({ job, token, askedAt }: FetchedJob): Promise<FetchedJob | undefined> {
    const key = job.data;
    const lock = this.#locks.track(key, job.id!, token, askedAt);
    try {
      if (!lock.held()) return undefined;
      if (job.name === MORE_IN_LINE) this.#refiller.hasLine = true;
      const delayMs = await this.#handle(job, lock);
      if (!lock.held() || !(await this.#refiller.saveTimer({ jobId: lock.jobId, token, key, delayMs })))
        return undefined;
    } finally {
      this.#locks.forget(key, lock);
    }
    const nextAskedAt = performance.now();
    const next = await job.moveToCompleted(null, token, !this.#stop.signal.aborted);
    const [data, id] = Array.isArray(next) ? next : [];
    if (!data && this.#refiller.hasLine) this.#refiller.request();
    if (!data) return undefined;
    return { job: BullJob.fromJSON<string>(this.#bullmq, data, id), token, askedAt: nextAskedAt };
  }

  async #handle({ data: key, timestamp }: BullJob<string>, lock: JobLock): Promise<number | undefined> {
    const { handler, log } = this.#options;
    const queuedAt = timestamp > EARLIEST_TIMESTAMP ? timestamp : Date.now();
    this.#handling++;
    try {
      const delayMs = await handler({ key, queuedAt, held: () => lock.held(), onLost: (call) => lock.onLost(call) });
      return delayMs === undefined ? undefined : clampDelay(delayMs);
    } catch (error) {
      log.debug({ key, error: messageOf(error) }, 'A job threw; its key will run again');
      return RETRY_THROWN_MS;
    } finally {
      this.#handling--;
    }
  }

  /** An outage or a full Redis is only for debugging: the shared connection warns of those, once for everybody. */
  #report(error: unknown): void {
    if (this.#stop.signal.aborted) return;
    // A job whose lock has run out is routine too: it goes to another worker.
    const routine =
      isOutage(error) || /^(Missing (lock|key)|Lock mismatch)|is not in the active state/.test(messageOf(error));
    const level = !routine && this.#mayWarn(performance.now()) ? 'warn' : 'debug';
    this.#options.log[level]({ error: messageOf(error) }, 'A queue command failed');
  }
}
