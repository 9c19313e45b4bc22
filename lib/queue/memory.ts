import { systemClock, type Clock } from '../base/clock.ts';
import { FairLane } from './fair-lane.ts';
import { clampDelay, RETRY_THROWN_MS, SHARE_EVERY } from './policy.ts';
import { LANES, type JobHandler, type Lane, type QueueDepth, type Worker, type WorkQueue } from './queue.ts';

interface WorkerState {
  concurrency: number;
  handler: JobHandler;
  jobs: Set<Promise<void>>;
}

/** The lane that has first claim on a job, by the count of jobs started. Every other job is for the highest lane. */
const SHARES: Record<number, Lane> = { [SHARE_EVERY / 2 - 1]: 'fan-out', [SHARE_EVERY - 1]: 'backlog' };

/** One function's keys. A key is in at most one of `#lanes`, `#active` and `#timers`. */
class FunctionQueue {
  readonly workers = new Set<WorkerState>();
  readonly #clock: Clock;
  readonly #lanes = { fresh: new FairLane(), 'fan-out': new FairLane(), backlog: new FairLane() };
  /** `again`: the key was added during its job. `dropped`: the queue was cleared, so the job sets no timer. */
  readonly #active = new Map<string, { again?: { lane: Lane; at: number }; dropped?: true }>();
  readonly #timers = new Map<string, () => void>();
  /** Jobs started, modulo `SHARE_EVERY`. */
  #started = 0;
  #fillPending = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(key: string, lane: Lane, at: number): void {
    const running = this.#active.get(key);
    if (running) {
      if (!running.again || LANES.indexOf(lane) < LANES.indexOf(running.again.lane)) running.again = { lane, at };
      return;
    }
    const waitsIn = LANES.find((each) => this.#lanes[each].has(key));
    if (waitsIn && LANES.indexOf(waitsIn) <= LANES.indexOf(lane)) return;
    if (waitsIn) this.#lanes[waitsIn].delete(key);
    this.#timers.get(key)?.();
    this.#timers.delete(key);
    this.#lanes[lane].add(key, at);
    this.fillSoon();
  }

  depth(): QueueDepth {
    const waiting = LANES.reduce((sum, lane) => sum + this.#lanes[lane].size, 0);
    return { waiting, active: this.#active.size, delayed: this.#timers.size };
  }

  clear(): void {
    for (const cancel of this.#timers.values()) cancel();
    for (const keys of [this.#timers, ...Object.values(this.#lanes)]) keys.clear();
    for (const running of this.#active.values()) Object.assign(running, { again: undefined, dropped: true });
  }

  /** Jobs start in a later turn of the event loop, so that handlers which never wait cannot starve I/O. */
  fillSoon(): void {
    if (this.#fillPending) return;
    this.#fillPending = true;
    setImmediate(() => {
      this.#fillPending = false;
      for (const worker of this.workers) this.#fill(worker);
    });
  }

  #fill(worker: WorkerState): void {
    while (worker.jobs.size < worker.concurrency && this.workers.has(worker)) {
      const lanes = this.#lanes;
      const owed = lanes[SHARES[this.#started] ?? 'fresh'];
      const next = owed.take() ?? lanes.fresh.take() ?? lanes['fan-out'].take() ?? lanes.backlog.take();
      if (!next) return;
      this.#started = (this.#started + 1) % SHARE_EVERY;
      const job: Promise<void> = this.#run(worker.handler, ...next).then(() => {
        worker.jobs.delete(job);
        this.fillSoon();
      });
      worker.jobs.add(job);
    }
  }

  async #run(handler: JobHandler, key: string, queuedAt: number): Promise<void> {
    this.#active.set(key, {});
    let delay: number | undefined;
    try {
      // Within one process a lock cannot be lost.
      delay = await handler({ key, queuedAt, held: () => true, onLost: () => {} });
    } catch {
      delay = RETRY_THROWN_MS;
    }
    const { again, dropped } = this.#active.get(key)!;
    this.#active.delete(key);
    if (again) return this.add(key, again.lane, again.at);
    if (delay === undefined || dropped) return;
    const due = (): void => this.add(key, 'fresh', this.#clock.now());
    if (clampDelay(delay) === 0) due();
    else this.#timers.set(key, this.#clock.after(clampDelay(delay), due));
  }
}

/** The embedded queue. */
export class MemoryQueue implements WorkQueue {
  readonly #clock: Clock;
  readonly #queues = new Map<string, FunctionQueue>();
  readonly #workers = new Set<Worker>();
  #closed = false;

  constructor({ clock = systemClock }: { clock?: Clock } = {}) {
    this.#clock = clock;
  }

  async add(functionName: string, keys: string[], lane: Lane): Promise<void> {
    const queue = this.#queue(functionName);
    const now = this.#clock.now();
    for (const key of keys) queue.add(key, lane, now);
  }

  work(functionName: string, concurrency: number, handler: JobHandler): Worker {
    const queue = this.#queue(functionName);
    const state: WorkerState = { concurrency, handler, jobs: new Set() };
    const worker: Worker = {
      close: async () => {
        queue.workers.delete(state);
        await Promise.all(state.jobs);
        this.#workers.delete(worker);
      },
    };
    this.#workers.add(worker);
    queue.workers.add(state);
    queue.fillSoon();
    return worker;
  }

  async depth(functionName: string): Promise<QueueDepth> {
    return this.#queues.get(functionName)?.depth() ?? { waiting: 0, active: 0, delayed: 0 };
  }

  async drop(functionName: string): Promise<void> {
    const queue = this.#queues.get(functionName);
    queue?.clear();
    if (queue?.workers.size === 0 && queue.depth().active === 0) this.#queues.delete(functionName);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#workers].map((worker) => worker.close()));
    for (const queue of this.#queues.values()) queue.clear();
    this.#queues.clear();
  }

  #queue(functionName: string): FunctionQueue {
    if (this.#closed) throw new Error('The queue is closed');
    let queue = this.#queues.get(functionName);
    if (!queue) this.#queues.set(functionName, (queue = new FunctionQueue(this.#clock)));
    return queue;
  }
}
