import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { messageOf } from '../base/errors.ts';
import { encode } from '../redis/encode.ts';
import type { RedisServer } from '../redis/server.ts';
import type { Logger } from '../telemetry/log.ts';
import { ABANDONED_MS, decodeBatch, KEPT_BATCHES } from './batches.ts';
import { Bell } from './notifier.ts';
import type { Batch, EventLog } from './event-log.ts';

/** Notices can be lost, so an idle subscriber also looks this often. */
const POLL_MS = 2_000;
const RETRY_MS = 250;

/**
 * A Redis stream per source, `{PREFIX:log:SOURCE}`. A subscriber reads the oldest entry and deletes it when done, so it
 * has no cursor that a wiped or rewound Redis could invalidate, and no claim that could keep a successor waiting.
 * Publishers announce each batch on a channel of the same name, and one connection listens for all sources.
 */
export class RedisEventLog implements EventLog {
  readonly #server: RedisServer;
  readonly #log: Logger;
  readonly #id = randomUUID();
  /** By key, for the sources that have a subscriber here. */
  readonly #watched = new Map<string, { bell: Bell; subscribers: number }>();
  #listener: Redis | undefined;
  #keepAlive: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(server: RedisServer, log: Logger) {
    this.#server = server;
    this.#log = log;
  }

  async publish(source: string, batch: Batch): Promise<void> {
    if (this.#closed) throw new Error('The event log is closed');
    const redis = this.#server.commands;
    const key = this.#key(source);
    const added = redis.xadd(key, 'MAXLEN', KEPT_BATCHES, '*', 'batch', encode(batch));
    const expiring = redis.pexpire(key, ABANDONED_MS);
    // An ACL may forbid channels, which only costs latency.
    redis.publish(key, this.#id).catch(() => {});
    // A subscriber here reads on the same connection, so it need not wait for the answer.
    this.#watched.get(key)?.bell.ring();
    await Promise.all([added, expiring]);
  }

  async *subscribe(source: string, signal: AbortSignal): AsyncIterable<Batch> {
    if (this.#closed) return;
    const redis = this.#server.commands;
    const key = this.#key(source);
    const bell = this.#watch(key);
    const over = (): boolean => signal.aborted || this.#closed;
    let consumed: string | undefined;
    try {
      while (!over()) {
        const seen = bell.rings;
        let entry: [id: string, fields: string[]] | undefined;
        try {
          [, [entry]] = await Promise.all([
            consumed && redis.xdel(key, consumed),
            redis.xrange(key, '-', '+', 'COUNT', 1),
          ]);
          consumed = undefined;
        } catch (error) {
          this.#log.debug({ source, error: messageOf(error) }, 'Cannot read the event log');
          if (!over()) await bell.wait(bell.rings, signal, RETRY_MS);
          continue;
        }
        if (entry === undefined) {
          await bell.wait(seen, signal, POLL_MS);
          continue;
        }
        const batch = decodeBatch(entry[1][1] ?? '');
        if (!batch) this.#log.warn({ source }, 'Skipped an entry of the event log that is not a batch');
        else if (!over()) yield batch;
        consumed = entry[0];
      }
    } finally {
      this.#unwatch(key);
    }
  }

  async drop(source: string): Promise<void> {
    await this.#server.commands.unlink(this.#key(source));
  }

  healthy(): boolean {
    return !this.#closed && this.#server.commands.status === 'ready';
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#keepAlive);
    this.#listener?.disconnect();
    for (const { bell } of this.#watched.values()) bell.ring();
  }

  #key(source: string): string {
    return `{${this.#server.prefix}:log:${source}}`;
  }

  #watch(key: string): Bell {
    this.#listener ??= this.#openListener();
    let watched = this.#watched.get(key);
    if (!watched) {
      this.#watched.set(key, (watched = { bell: new Bell(), subscribers: 0 }));
      if (this.#listener.status === 'ready') this.#listen(this.#listener, key);
    }
    watched.subscribers++;
    return watched.bell;
  }

  #unwatch(key: string): void {
    if (--this.#watched.get(key)!.subscribers > 0) return;
    this.#watched.delete(key);
    this.#listener?.unsubscribe(key).catch(() => {});
  }

  #openListener(): Redis {
    const listener = this.#server.connect('commands');
    listener.on('message', (key: string, publisher: string) => {
      if (publisher !== this.#id) this.#watched.get(key)?.bell.ring();
    });
    listener.on('ready', () => {
      for (const key of this.#watched.keys()) this.#listen(listener, key);
    });
    // A connection that has gone silent is only noticed while it owes an answer.
    this.#keepAlive = setInterval(() => void listener.ping().catch(() => {}), POLL_MS).unref();
    return listener;
  }

  #listen(listener: Redis, key: string): void {
    listener.subscribe(key).then(
      // For what was published before the channel was open.
      () => this.#watched.get(key)?.bell.ring(),
      (error: unknown) => {
        if (!messageOf(error).startsWith('NOPERM')) return;
        const rule = `&{${this.#server.prefix}:log:*`;
        this.#log.warn(`The Redis user may not subscribe, so events arrive late. Add ${rule} and +@pubsub to its ACL.`);
      },
    );
  }
}
