import { readFileSync } from 'node:fs';
import { Queue, type QueueOptions } from 'bullmq';
import type { Redis } from 'ioredis';
import { loadScript } from '../redis/script.ts';
import type { RedisServer } from '../redis/server.ts';
import type { Lane, QueueDepth } from './queue.ts';

const lua = (name: string): URL[] => ['common', name].map((file) => new URL(`./lua/${file}.lua`, import.meta.url));
const addBacklog = loadScript(...lua('add-backlog'));
const exchange = loadScript(...lua('refill'));
const release = loadScript(...lua('finish-move'));
const depth = loadScript(...lua('depth'));
const drop = loadScript(...lua('drop'));
/** Always sent in full. After a NOSCRIPT it would land behind its job, and could take that job's new timer. */
const PULL_FORWARD = lua('start-move')
  .map((file) => readFileSync(file, 'utf8').replace(/^--.*\n/gm, ''))
  .join('');

/** Keys per command, so that a large add never holds up lock renewal. */
const CHUNK = 500;

/** As JSON, any text is non-empty and survives UTF-8 and Lua. */
const idOf = (key: string): string => JSON.stringify(key);

export interface JobResult {
  jobId: string;
  token: string;
  key: string;
  delayMs: number | undefined;
}

export interface Appetite {
  /** The backlog tops BullMQ's wait list up to this length... */
  wanted: number;
  /** ...and gives this many keys however long the list is. */
  least: number;
}

export interface Outlook {
  backlog: number;
  nextTimerMs: number | undefined;
  active: number;
  /** Settles once the keys that this exchange took have their jobs. */
  fed: Promise<void>;
}

interface NewJob {
  key: string;
  lane: Lane;
  queuedAt?: number;
}

/**
 * One function's keys in Redis, all under `{PREFIX:queue:FUNCTION}:runs:`.
 *
 * BullMQ holds one deduplicated job for each key that should run now. Keys that should run later wait in two sorted
 * sets beside it, `backlog` and `timers`, because a delayed or prioritised job would make a fresh add wait too. On its
 * way from there to BullMQ a key is leased in `moving`, and is taken again if the lease runs out.
 */
export class Lanes {
  readonly name = 'runs';
  readonly options: QueueOptions;
  /** The sorted sets on which idle workers block: BullMQ has a job, or the backlog or timers want a look. */
  readonly markerKey: string;
  readonly nudgeKey: string;
  readonly #redis: Redis;
  readonly #base: string;
  readonly #leaseMs: number;
  readonly #queue: Queue<string>;

  constructor(server: RedisServer, functionName: string, leaseMs: number) {
    const prefix = `{${server.prefix}:queue:${functionName}}`;
    // BullMQ never repeats a start-up step that failed, so it gets none that needs the server.
    this.options = { connection: server.commands, prefix, skipVersionCheck: true, skipWaitingForReady: true };
    this.#redis = server.commands;
    this.#leaseMs = leaseMs;
    this.#queue = new Queue(this.name, { ...this.options, skipMetasUpdate: true });
    this.#queue.on('error', () => {});
    this.#base = this.#queue.toKey('');
    this.markerKey = this.#queue.toKey('marker');
    this.nudgeKey = this.#queue.toKey('nudge');
  }

  async add(keys: string[], lane: Lane): Promise<void> {
    // Without this, a key named twice could be added again just after its job had started.
    const distinct = keys.length > 1 ? [...new Set(keys)] : keys;
    for (let start = 0; start < distinct.length; start += CHUNK) {
      const chunk = distinct.slice(start, start + CHUNK);
      await (lane === 'fresh' ? this.#addFresh(chunk) : addBacklog(this.#redis, [this.#base], chunk.map(idOf)));
    }
  }

  /** Stores the results' timers and feeds BullMQ. With no appetite it asks another worker to do the feeding. */
  async exchange(results: JobResult[], appetite: Appetite | undefined): Promise<Outlook> {
    const args: (string | number)[] = appetite ? [this.#leaseMs, appetite.wanted, appetite.least] : [0, 0, 0];
    for (const { jobId, token, key, delayMs } of results) args.push(jobId, token, idOf(key), delayMs ?? -1);
    const reply = await exchange(this.#redis, [this.#base], args);
    const [lease, taken, backlog, nextTimerMs, active] = reply as [number, unknown[], number, number, number];

    const jobs: NewJob[] = [];
    for (let index = 0; index < taken.length; index += 3) {
      const [id, lane, queuedAt] = taken.slice(index, index + 3) as [string, Lane, number];
      jobs.push({ key: JSON.parse(id) as string, lane, queuedAt });
    }
    const ids = jobs.map(({ key }) => idOf(key));
    const fed = jobs.length === 0 ? Promise.resolve() : this.#addJobs(jobs).then(() => this.#release(lease, ids));
    return { backlog, nextTimerMs: nextTimerMs < 0 ? undefined : nextTimerMs, active, fed };
  }

  async depth(): Promise<QueueDepth> {
    const [waiting, active, delayed] = (await depth(this.#redis, [this.#base], [])) as [number, number, number];
    return { waiting, active, delayed };
  }

  async drop(): Promise<void> {
    while ((await drop(this.#redis, [this.#base], [])) === 0);
  }

  close(): Promise<void> {
    return this.#queue.close();
  }

  async #addFresh(keys: string[]): Promise<void> {
    const ids = keys.map(idOf);
    const [lease] = await Promise.all([
      this.#redis.eval(PULL_FORWARD, 1, this.#base, this.#leaseMs, ...ids),
      this.#addJobs(keys.map((key) => ({ key, lane: 'fresh' }))),
    ]);
    if (lease !== 0) await this.#release(lease as number, ids);
  }

  async #addJobs(jobs: NewJob[]): Promise<void> {
    const bulk = jobs.map(({ key, lane, queuedAt }) => ({
      name: lane,
      data: key,
      opts: { deduplication: { id: idOf(key), keepLastIfActive: true }, timestamp: queuedAt },
    }));
    const [only] = bulk;
    await (only && bulk.length === 1 ? this.#queue.add(only.name, only.data, only.opts) : this.#queue.addBulk(bulk));
  }

  async #release(lease: number, ids: string[]): Promise<void> {
    await release(this.#redis, [this.#base], [lease, ...ids]);
  }
}
