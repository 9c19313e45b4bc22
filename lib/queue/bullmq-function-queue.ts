// BullMQ's priorities cannot hold the lanes: they give a lower one no share while other jobs wait, and a deduplicated add does
// not raise a waiting job's priority. Nor can a job delay itself as a timer: an add during its run would then wait too.
import { readFileSync } from 'node:fs';
import { Queue, type QueueOptions } from 'bullmq';
import type { Redis } from 'ioredis';
import { loadScript } from '../redis/script.ts';
import type { RedisServer } from '../redis/server.ts';
import type { Lane, QueueDepth } from './queue.ts';

const lua = (...names: string[]): URL[] =>
  ['common', ...names].map((file) => new URL(`./lua/${file}.lua`, import.meta.url));
const add = loadScript(...lua('line', 'add'));
const refill = loadScript(...lua('line', 'refill'));
const finishMove = loadScript(...lua('finish-move'));
const depth = loadScript(...lua('depth'));
const drop = loadScript(...lua('line', 'drop'));
/**
 * Sent as text, never by digest. If Redis did not know the digest, the second try would arrive after the job that is
 * added with it, and could remove a timer that this job had set meanwhile.
 */
const START_MOVE = lua('start-move')
  .map((file) => readFileSync(file, 'utf8').replace(/^--.*\n/gm, ''))
  .join('');

/** Keys per command, so that a large add never holds up lock renewal. */
const CHUNK = 500;

/** A key as Redis holds it. As JSON, any text is non-empty and survives UTF-8 and Lua. */
const idOf = (key: string): string => JSON.stringify(key);

export interface JobResult {
  jobId: string;
  token: string;
  key: string;
  delayMs: number | undefined;
}

export interface RefillRequest {
  /** Keys move from the line until BullMQ's wait list is this long. */
  waitListLength: number;
  /** This many move from each lane, however long the list is. */
  share: number;
}

export interface RefillResult {
  /** Keys left in line. */
  inLine: number;
  nextTimerMs: number | undefined;
  /** Jobs that are running, over all workers. */
  active: number;
  /** Settles once the keys that this refill took have their jobs. */
  jobsAdded: Promise<void>;
}

interface NewJob {
  key: string;
  queuedAt?: number;
}

/** The name of a job whose key was taken while others stayed in line. A worker that gets one knows to ask for refills. */
export const MORE_IN_LINE = 'backlog';

/**
 * One function's keys in Redis, all under `{PREFIX:queue:FUNCTION}:runs:`.
 *
 * BullMQ holds one deduplicated job for each key that should run now. Keys that should run later wait in two sorted
 * sets beside it, the line and `timers`. A refill moves them to BullMQ when their turn comes. BullMQ's wait list is first
 * come, first served, so it is kept short: fresh keys skip the line only while there is no crowd.
 *
 * A move takes two commands, so in between the key is in a third set, `moving`, with a deadline. If the worker dies
 * there, a refill after the deadline moves the key again.
 */
export class BullFunctionQueue {
  readonly name = 'runs';
  readonly options: QueueOptions;
  /** Idle workers block on these two sorted sets. BullMQ adds to the first when it has a job. */
  readonly jobReadyKey: string;
  /** The scripts add to this one to ask any worker for a refill. */
  readonly refillWantedKey: string;
  /** Called when jobs for fresh keys have been sent, and before Redis has answered. For this process's workers. */
  readonly onJobsSent = new Set<() => void>();
  readonly #redis: Redis;
  readonly #base: string;
  readonly #moveTimeoutMs: number;
  readonly #queue: Queue<string>;
  /** The most keys that can be waiting, going by the last add. */
  #waiting = 0;
  /** Keys whose add has had no answer yet. Without them, adds that are made at once would all find room. */
  #adding = 0;
  /** More than this would be a crowd: a round and a half of one worker. */
  #room = 2;

  constructor(server: RedisServer, functionName: string, moveTimeoutMs: number) {
    const prefix = `{${server.prefix}:queue:${functionName}}`;
    // BullMQ never repeats a start-up step that failed, so it gets none that needs the server.
    this.options = { connection: server.commands, prefix, skipVersionCheck: true, skipWaitingForReady: true };
    this.#redis = server.commands;
    this.#moveTimeoutMs = moveTimeoutMs;
    this.#queue = new Queue(this.name, { ...this.options, skipMetasUpdate: true });
    this.#queue.on('error', () => {});
    this.#base = this.#queue.toKey('');
    this.jobReadyKey = this.#queue.toKey('marker');
    this.refillWantedKey = this.#queue.toKey('nudge');
  }

  async add(keys: string[], lane: Lane): Promise<void> {
    // Without this, a key named twice could be added again just after its job had started.
    const distinct = keys.length > 1 ? [...new Set(keys)] : keys;
    for (let start = 0; start < distinct.length; start += CHUNK) {
      const chunk = distinct.slice(start, start + CHUNK);
      const skipsLine = lane === 'fresh' && this.#waiting + this.#adding + distinct.length <= this.#room;
      this.#adding += chunk.length;
      try {
        await (skipsLine ? this.#addAtOnce(chunk) : this.#addToLine(chunk, lane));
      } finally {
        this.#adding -= chunk.length;
      }
    }
  }

  /**
   * Saves the timers of jobs that have ended, and gives jobs to due timers and to the head of the line. A worker that is
   * closing passes no request, which leaves the second part to another worker.
   */
  async refill(results: JobResult[], concurrency: number, request: RefillRequest | undefined): Promise<RefillResult> {
    const args: (string | number)[] = request
      ? [this.#moveTimeoutMs, request.waitListLength, request.share, concurrency]
      : [0, 0, 0, concurrency];
    for (const { jobId, token, key, delayMs } of results) args.push(jobId, token, idOf(key), delayMs ?? -1);
    const reply = await refill(this.#redis, [this.#base], args);
    const [deadline, taken, inLine, nextTimerMs, active] = reply as [number, unknown[], number, number, number];

    const jobs: NewJob[] = [];
    for (let index = 0; index < taken.length; index += 2) {
      const [id, queuedAt] = taken.slice(index, index + 2) as [string, number];
      jobs.push({ key: JSON.parse(id) as string, queuedAt });
    }
    const ids = jobs.map(({ key }) => idOf(key));
    const jobsAdded =
      jobs.length === 0
        ? Promise.resolve()
        : this.#addJobs(jobs, inLine > 0 ? MORE_IN_LINE : 'fresh').then(() => this.#finishMove(deadline, ids));
    return { inLine, nextTimerMs: nextTimerMs < 0 ? undefined : nextTimerMs, active, jobsAdded };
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

  async #addToLine(keys: string[], lane: Lane): Promise<void> {
    const reply = await add(this.#redis, [this.#base], [lane, ...keys.map(idOf)]);
    const [waiting, concurrency] = reply as [number, number];
    this.#waiting = waiting + keys.length;
    this.#room = Math.max(2, Math.floor(1.5 * concurrency));
  }

  async #addAtOnce(keys: string[]): Promise<void> {
    const ids = keys.map(idOf);
    // BullMQ sends an add after a few promises of its own have settled. The next tick comes after all of those.
    for (const listener of this.onJobsSent) queueMicrotask(() => process.nextTick(listener));
    const [reply] = await Promise.all([
      this.#redis.eval(START_MOVE, 1, this.#base, this.#moveTimeoutMs, ...ids),
      this.#addJobs(
        keys.map((key) => ({ key })),
        'fresh',
      ),
    ]);
    const [deadline, waiting] = reply as [number, number];
    this.#waiting = waiting + keys.length;
    if (deadline !== 0) await this.#finishMove(deadline, ids);
  }

  async #addJobs(jobs: NewJob[], name: string): Promise<void> {
    const bulk = jobs.map(({ key, queuedAt }) => ({
      name,
      data: key,
      opts: { deduplication: { id: idOf(key), keepLastIfActive: true }, timestamp: queuedAt },
    }));
    const [only] = bulk;
    await (only && bulk.length === 1 ? this.#queue.add(only.name, only.data, only.opts) : this.#queue.addBulk(bulk));
  }

  async #finishMove(deadline: number, ids: string[]): Promise<void> {
    await finishMove(this.#redis, [this.#base], [deadline, ...ids]);
  }
}
