import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { toJson } from '../base/deep-json.ts';
import { messageOf } from '../base/errors.ts';
import type { RedisServer } from '../redis/server.ts';
import type { Logger } from '../base/log.ts';
import { ABANDONED_MS, decodeBatch, KEPT_BATCHES } from './batches.ts';
import { Notifier } from './notifier.ts';
import { ReadFailures } from './read-failures.ts';
import type { Batch, EventLog } from './event-log.ts';

/** An idle subscriber that hears no announcements reads the stream this often. */
const POLL_MS = 2_000;
/** One that does need hardly look: ingest goes on publishing until a batch has been applied. */
const LISTENING_POLL_MS = 60_000;
const RETRY_MS = 250;

/**
 * A Redis stream per source, `{PREFIX:log:SOURCE}`. A subscriber reads the oldest entry and deletes it when done, so it
 * has no cursor that a wiped or restored Redis could invalidate, and holds nothing that the next subscriber must wait
 * for. Publishers announce each batch on a channel of the same name, and one connection listens for all sources.
 */
export class RedisEventLog implements EventLog {
  readonly #server: RedisServer;
  readonly #log: Logger;
  readonly #id = randomUUID();
  /** By Redis key, for the sources that have a subscriber here. */
  readonly #subscribed = new Map<string, { notifier: Notifier; subscribers: number; listening?: true }>();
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
    const added = redis.xadd(key, 'MAXLEN', KEPT_BATCHES, '*', 'batch', toJson(batch));
    const expiring = redis.pexpire(key, ABANDONED_MS);
    // An ACL may forbid channels, which only costs latency.
    redis.publish(key, this.#id).catch(() => {});
    // A subscriber here reads on the same connection, so it need not wait for the answer.
    this.#subscribed.get(key)?.notifier.notify();
    await Promise.all([added, expiring]);
  }

  async *subscribe(source: string, signal: AbortSignal): AsyncIterable<Batch> {
    if (this.#closed) return;
    const redis = this.#server.commands;
    const key = this.#key(source);
    const notifier = this.#addSubscriber(key);
    const over = (): boolean => signal.aborted || this.#closed;
    const failures = new ReadFailures(this.#log, source);
    let consumed: string | undefined;
    try {
      while (!over()) {
        const seen = notifier.count;
        let entry: [id: string, fields: string[]] | undefined;
        try {
          [, [entry]] = await Promise.all([
            consumed && redis.xdel(key, consumed),
            redis.xrange(key, '-', '+', 'COUNT', 1),
          ]);
          consumed = undefined;
          failures.clear();
        } catch (error) {
          failures.add(error, this.healthy());
          if (!over()) await notifier.wait(notifier.count, signal, RETRY_MS);
          continue;
        }
        if (entry === undefined) {
          const listening = this.#subscribed.get(key)?.listening && this.#listener?.status === 'ready';
          await notifier.wait(seen, signal, listening ? LISTENING_POLL_MS : POLL_MS);
          continue;
        }
        const batch = decodeBatch(entry[1][1] ?? '');
        if (!batch) this.#log.warn({ source }, 'Skipped an entry of the event log that is not a batch');
        else if (!over()) yield batch;
        consumed = entry[0];
      }
    } finally {
      this.#removeSubscriber(key);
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
    for (const { notifier } of this.#subscribed.values()) notifier.notify();
  }

  #key(source: string): string {
    return `{${this.#server.prefix}:log:${source}}`;
  }

  #addSubscriber(key: string): Notifier {
    this.#listener ??= this.#openListener();
    let entry = this.#subscribed.get(key);
    if (!entry) {
      this.#subscribed.set(key, (entry = { notifier: new Notifier(), subscribers: 0 }));
      if (this.#listener.status === 'ready') this.#listen(this.#listener, key);
    }
    entry.subscribers++;
    return entry.notifier;
  }

  #removeSubscriber(key: string): void {
    if (--this.#subscribed.get(key)!.subscribers > 0) return;
    this.#subscribed.delete(key);
    this.#listener?.unsubscribe(key).catch(() => {});
  }

  #openListener(): Redis {
    const listener = this.#server.connect('commands');
    listener.on('message', (key: string, publisher: string) => {
      if (publisher !== this.#id) this.#subscribed.get(key)?.notifier.notify();
    });
    listener.on('ready', () => {
      for (const key of this.#subscribed.keys()) this.#listen(listener, key);
    });
    listener.on('close', () => {
      for (const { notifier } of this.#subscribed.values()) notifier.notify();
    });
    // A connection that has gone silent is only noticed while it owes an answer.
    this.#keepAlive = setInterval(() => void listener.ping().catch(() => {}), POLL_MS).unref();
    return listener;
  }

  #listen(listener: Redis, key: string): void {
    listener.subscribe(key).then(
      () => {
        const entry = this.#subscribed.get(key);
        if (!entry) return;
        entry.listening = true;
        // For what was published before the channel was open.
        entry.notifier.notify();
      },
      (error: unknown) => {
        if (!messageOf(error).startsWith('NOPERM')) return;
        const rule = `&{${this.#server.prefix}:log:*`;
        this.#log.warn(`The Redis user may not subscribe, so events arrive late. Add ${rule} and +@pubsub to its ACL.`);
      },
    );
  }
}
