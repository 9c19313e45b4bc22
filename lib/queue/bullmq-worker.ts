import { randomUUID } from 'node:crypto';
import { createRedisBackend, Job as BullJob, Worker as Fetcher } from 'bullmq';
import type { Redis } from 'ioredis';
import { pause } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { LONGEST_BLOCK_MS, type RedisServer } from '../redis/server.ts';
import type { Logger } from '../telemetry/log.ts';
import { Feeder } from './refiller.ts';
import type { Lanes } from './bullmq-function-queue.ts';
import { LockKeeper, type Lock } from './locks.ts';
import { clampDelay, RETRY_THROWN_MS } from './policy.ts';
import type { JobHandler, Worker } from './queue.ts';

export interface WorkerOptions {
  server: RedisServer;
  lanes: Lanes;
  concurrency: number;
  handler: JobHandler;
  lockMs: number;
  log: Logger;
}

interface Taken {
  job: BullJob<string>;
  token: string;
  /** `performance.now()` from before the command that took the lock. */
  askedAt: number;
}

const RETRY_MS = 250;

/**
 * Takes jobs from BullMQ by hand. Its own loop waits for Redis without end, even to close, and cannot tell a holder
 * that its lock has run out while Redis is away.
 *
 * Whatever fails, the job is left as it is: its lock expires, and BullMQ's stall check hands it out again.
 */
export class BullWorker implements Worker {
  readonly #options: WorkerOptions;
  readonly #fetcher: Fetcher<string>;
  readonly #blocking: Redis;
  readonly #locks: LockKeeper;
  readonly #feeder: Feeder;
  readonly #stop = new AbortController();
  /** Each runs one job after another, for as long as completing one brings the next. */
  readonly #slots = new Set<Promise<void>>();
  readonly #loop: Promise<void>;
  readonly #id = randomUUID();
  #tokens = 0;
  #handling = 0;
  #stallCheckAt = 0;
  #onFreeSlot: (() => void) | undefined;
  #closed: Promise<void> | undefined;

  constructor(options: WorkerOptions) {
    const { server, lanes, concurrency, lockMs } = options;
    const tickMs = Math.ceil(lockMs / 6);
    const settings = {
      ...lanes.options,
      autorun: false,
      lockDuration: lockMs,
      stalledInterval: Math.ceil(tickMs / 2),
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      removeOnComplete: { count: 0 },
    };
    // Made here so that it comes without a blocking connection of BullMQ's own.
    const backend = createRedisBackend(lanes.name, settings);
    this.#options = options;
    this.#fetcher = new Fetcher<string>(lanes.name, null, settings, () => backend);
    this.#fetcher.on('error', () => {});
    this.#blocking = server.connect('blocking');
    this.#locks = new LockKeeper(lockMs, tickMs, (ids, tokens) => this.#fetcher.extendJobLocks(ids, tokens, lockMs));
    this.#feeder = new Feeder({
      lanes,
      tickMs,
      // One job for each free slot, and one round in reserve: all that a fresh key can find ahead of it.
      wanted: () => (this.#stop.signal.aborted ? undefined : 2 * concurrency - this.#handling),
      onActive: (count) => {
        if (count <= this.#locks.size || performance.now() < this.#stallCheckAt) return;
        this.#stallCheckAt = performance.now() + tickMs / 2;
        backend.moveStalledJobsToWait().catch((error: unknown) => this.#report(error));
      },
      onError: (error) => this.#report(error),
    });
    this.#feeder.ask();
    this.#loop = this.#fillSlots();
  }

  close(): Promise<void> {
    return (this.#closed ??= (async () => {
      this.#stop.abort();
      this.#blocking.disconnect();
      await this.#loop;
      await Promise.all(this.#slots);
      this.#locks.close();
      await this.#feeder.close();
      await this.#fetcher.close(true);
    })());
  }

  async #fillSlots(): Promise<void> {
    const { lanes, concurrency } = this.#options;
    const { signal } = this.#stop;
    // BullMQ sets its marker again with each job that it hands out. Doubling fills the slots in a few rounds.
    let burst = 1;
    while (!signal.aborted) {
      if (this.#slots.size >= concurrency) {
        await new Promise<void>((resolve) => (this.#onFreeSlot = resolve));
        continue;
      }
      try {
        if (this.#blocking.status !== 'ready') await this.#reconnected();
        const woken = await this.#blocking.bzpopmin(lanes.nudgeKey, lanes.markerKey, LONGEST_BLOCK_MS / 1000);
        if (woken === null || signal.aborted) continue;
        if (woken[0] === lanes.nudgeKey) {
          this.#feeder.ask();
          continue;
        }
        const count = Math.min(burst, concurrency - this.#slots.size);
        const found = await Promise.all(Array.from({ length: count }, () => this.#fillSlot()));
        burst = found.includes(false) ? 1 : count * 2;
        if (burst === 1 && this.#feeder.hasBacklog) this.#feeder.ask();
      } catch (error) {
        this.#report(error);
        await pause(RETRY_MS, signal);
      }
    }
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

  /** Resolves to whether there was a job. It never rejects, so that no fetch outlives the round that counted it. */
  async #fillSlot(): Promise<boolean> {
    const token = `${this.#id}:${this.#tokens++}`;
    const askedAt = performance.now();
    const job = await this.#fetcher.getNextJob(token, { block: false }).catch((error: unknown) => this.#report(error));
    if (!job) return false;
    const slot: Promise<void> = this.#runSlot({ job, token, askedAt }).then(() => {
      this.#slots.delete(slot);
      this.#onFreeSlot?.();
    });
    this.#slots.add(slot);
    return true;
  }

  async #runSlot(first: Taken): Promise<void> {
    try {
      let taken: Taken | undefined = first;
      while (taken && !this.#stop.signal.aborted) taken = await this.#runJob(taken);
      await taken?.job.moveToWait(taken.token);
    } catch (error) {
      this.#report(error);
    }
  }

  /** Resolves to the slot's next job, which comes with the answer to completing this one, under the same token. */
  async #runJob({ job, token, askedAt }: Taken): Promise<Taken | undefined> {
    const key = job.data;
    const lock = this.#locks.keep(key, job.id!, token, askedAt);
    try {
      if (!lock.held()) return undefined;
      if (job.name === 'backlog') this.#feeder.hasBacklog = true;
      const delayMs = await this.#handle(job, lock);
      if (!lock.held() || !(await this.#feeder.handIn({ jobId: lock.jobId, token, key, delayMs }))) return undefined;
    } finally {
      this.#locks.forget(key, lock);
    }
    const nextAskedAt = performance.now();
    const next = await job.moveToCompleted(null, token, !this.#stop.signal.aborted);
    const [data, id] = Array.isArray(next) ? next : [];
    if (!data) return undefined;
    return { job: BullJob.fromJSON<string>(this.#fetcher, data, id), token, askedAt: nextAskedAt };
  }

  async #handle({ data: key, timestamp: queuedAt }: BullJob<string>, lock: Lock): Promise<number | undefined> {
    const { handler, log } = this.#options;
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

  /** Only at debug: the shared connection already warns of an outage or a full Redis, once for everybody. */
  #report(error: unknown): void {
    if (!this.#stop.signal.aborted) this.#options.log.debug({ error: messageOf(error) }, 'A queue command failed');
  }
}
