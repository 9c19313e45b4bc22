import type { RedisServer } from '../redis/server.ts';
import type { Logger } from '../base/log.ts';
import { BullWorker } from './bullmq-worker.ts';
import { BullFunctionQueue } from './bullmq-function-queue.ts';
import type { JobHandler, Lane, QueueDepth, Worker, WorkQueue } from './queue.ts';

export interface BullQueueOptions {
  log: Logger;
  /** How long a lock outlives its last renewal. A dead worker's keys run elsewhere about a sixth later than that. */
  lockMs?: number;
}

/** The distributed queue. It uses the server's shared connection, and one more for each worker to block on. */
export class BullQueue implements WorkQueue {
  readonly #server: RedisServer;
  readonly #log: Logger;
  readonly #lockMs: number;
  readonly #queues = new Map<string, BullFunctionQueue>();
  /** Each with its function's name. */
  readonly #workers = new Map<Worker, string>();
  #closed = false;

  constructor(server: RedisServer, { log, lockMs = 3_000 }: BullQueueOptions) {
    this.#server = server;
    this.#log = log;
    this.#lockMs = lockMs;
  }

  async add(functionName: string, keys: string[], lane: Lane): Promise<void> {
    await this.#queueOf(functionName).add(keys, lane);
  }

  work(functionName: string, concurrency: number, handler: JobHandler): Worker {
    const worker = new BullWorker({
      server: this.#server,
      queue: this.#queueOf(functionName),
      concurrency,
      handler,
      lockMs: this.#lockMs,
      log: this.#log.child({ function: functionName }),
    });
    this.#workers.set(worker, functionName);
    return { close: () => worker.close().finally(() => this.#workers.delete(worker)) };
  }

  async depth(functionName: string): Promise<QueueDepth> {
    return this.#queueOf(functionName).depth();
  }

  async drop(functionName: string): Promise<void> {
    const queue = this.#queueOf(functionName);
    await queue.drop();
    if ([...this.#workers.values()].includes(functionName) || this.#queues.get(functionName) !== queue) return;
    this.#queues.delete(functionName);
    await queue.close();
  }

  async close(): Promise<void> {
    await Promise.all([...this.#workers.keys()].map((worker) => worker.close()));
    this.#closed = true;
    await Promise.all([...this.#queues.values()].map((queue) => queue.close()));
    this.#queues.clear();
  }

  #queueOf(functionName: string): BullFunctionQueue {
    if (this.#closed) throw new Error('The queue is closed');
    let queue = this.#queues.get(functionName);
    if (!queue)
      this.#queues.set(functionName, (queue = new BullFunctionQueue(this.#server, functionName, this.#lockMs)));
    return queue;
  }
}
