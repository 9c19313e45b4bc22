import { randomUUID } from 'node:crypto';
import {
  AckPolicy,
  DiscardPolicy,
  JetStreamApiCodes,
  JetStreamApiError,
  RetentionPolicy,
  type ConsumerMessages,
  type JetStreamClient,
} from '@nats-io/jetstream';
import { nanos } from '@nats-io/transport-node';
import { pause } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { digest } from '../base/json.ts';
import { encode } from '../redis/encode.ts';
import type { Logger } from '../base/log.ts';
import { ABANDONED_MS, decodeBatch, KEPT_BATCHES } from './batches.ts';
import type { Batch, EventLog } from './event-log.ts';
import { connectNats, type NatsServer } from './nats-connection.ts';
import { Assembler, split } from './nats-parts.ts';

export interface NatsSettings {
  url: string;
  prefix: string;
  caFile?: string;
  log: Logger;
}

/** A large batch is several messages. */
const KEPT_MESSAGES = 4 * KEPT_BATCHES;
const PREFETCH_MESSAGES = 32;
const RETRY_MS = 250;
/**
 * A subscriber whose consumer was replaced by another's waits this many attempts before it takes the stream back.
 * Usually its replica has lost the source's lease, and stops it before then.
 */
const ATTEMPTS_BEFORE_EVICTING = 12;
const STREAM_NAME_IN_USE = 10058;

export async function openNatsEventLog({ url, prefix, caFile, log }: NatsSettings): Promise<EventLog> {
  return new NatsEventLog(await connectNats(url, caFile), prefix, log);
}

const hasCode = (error: unknown, code: number): boolean => error instanceof JetStreamApiError && error.code === code;

/**
 * A work-queue stream per source, `PREFIX_HASH` on the subject `PREFIX.log.HASH`, made when first needed.
 *
 * Such a stream has one consumer, and a new consumer starts from the oldest message not acknowledged. So a subscriber
 * replaces the consumer when it starts, which frees what a hung subscriber held, and after any gap in delivery.
 */
class NatsEventLog implements EventLog {
  readonly #server: NatsServer;
  readonly #client: JetStreamClient;
  readonly #prefix: string;
  readonly #log: Logger;
  readonly #stop = new AbortController();
  readonly #readers = new Set<ConsumerMessages>();
  /** By source, while its stream is being made. Publishers wait in line for it, which keeps their order. */
  readonly #creating = new Map<string, Promise<void>>();
  #connected = true;

  constructor(server: NatsServer, prefix: string, log: Logger) {
    this.#server = server;
    this.#client = server.manager.jetstream();
    this.#prefix = prefix;
    this.#log = log;
    void this.#followConnection();
  }

  async publish(source: string, batch: Batch): Promise<void> {
    const { subject } = this.#names(source);
    const parts = split(encode(batch), this.#server.connection.info?.max_payload);
    const send = async (): Promise<void> => {
      this.#requireConnection();
      await Promise.all(parts.map(({ data, headers }) => this.#client.publish(subject, data, { headers, retries: 1 })));
    };
    await this.#creating.get(source);
    try {
      await send();
    } catch (error) {
      // This is how the client words "no stream listens on that subject".
      if (!(error instanceof Error && error.name === 'JetStreamNotEnabled')) throw error;
      await this.#createStream(source);
      await send();
    }
  }

  async *subscribe(source: string, until: AbortSignal): AsyncIterable<Batch> {
    const signal = AbortSignal.any([until, this.#stop.signal]);
    const subscriber = randomUUID();
    let attemptsToWait = 0;
    for (let attempt = 0; !signal.aborted; attempt++) {
      try {
        const consumer = `${subscriber}_${attempt}`;
        if (await this.#takeOver(source, subscriber, consumer, attemptsToWait <= 0, signal)) {
          attemptsToWait = ATTEMPTS_BEFORE_EVICTING;
          yield* this.#read(source, consumer, signal);
        } else {
          attemptsToWait--;
        }
      } catch (error) {
        this.#log.debug({ source, error: messageOf(error) }, 'Cannot read the event log');
      }
      await pause(RETRY_MS, signal);
    }
  }

  async drop(source: string): Promise<void> {
    this.#requireConnection();
    await this.#server.manager.streams.delete(this.#names(source).stream).catch((error: unknown) => {
      if (!hasCode(error, JetStreamApiCodes.StreamNotFound)) throw error;
    });
  }

  healthy(): boolean {
    return this.#connected && !this.#server.connection.isClosed();
  }

  /** Asks JetStream, since a node that has lost the rest of its cluster still answers pings. */
  async check(): Promise<void> {
    this.#requireConnection();
    await this.#server.manager.getAccountInfo();
  }

  async close(): Promise<void> {
    this.#stop.abort();
    await this.#server.connection.close();
  }

  #names(source: string): { stream: string; subject: string } {
    const hash = digest(source);
    return { stream: `${this.#prefix}_${hash}`, subject: `${this.#prefix}.log.${hash}` };
  }

  #requireConnection(): void {
    if (!this.healthy()) throw new Error('NATS is not reachable');
  }

  #createStream(source: string): Promise<void> {
    const { stream, subject } = this.#names(source);
    const create = async (): Promise<void> => {
      try {
        await this.#server.manager.streams.add({
          name: stream,
          description: `Evenkeel batches of ${source}`.slice(0, 500),
          subjects: [subject],
          retention: RetentionPolicy.Workqueue,
          discard: DiscardPolicy.Old,
          max_msgs: KEPT_MESSAGES,
          max_age: nanos(ABANDONED_MS),
        });
      } catch (error) {
        // An operator may have changed its settings, to replicate it for instance.
        if (!hasCode(error, STREAM_NAME_IN_USE)) throw error;
      } finally {
        this.#creating.delete(source);
      }
    };
    if (!this.#creating.has(source)) this.#creating.set(source, create());
    return this.#creating.get(source)!;
  }

  /** Makes the stream's one consumer. Resolves to false if another subscriber has it and `evict` is not set. */
  async #takeOver(
    source: string,
    subscriber: string,
    name: string,
    evict: boolean,
    signal: AbortSignal,
  ): Promise<boolean> {
    this.#requireConnection();
    const { consumers } = this.#server.manager;
    const { stream } = this.#names(source);
    await this.#createStream(source);
    for (const other of await consumers.list(stream).next()) {
      if (signal.aborted || !(evict || other.name.startsWith(subscriber))) return false;
      await consumers.delete(stream, other.name);
    }
    await consumers.add(stream, {
      durable_name: name,
      ack_policy: AckPolicy.Explicit,
      // In effect never: a redelivered message would be out of order. Replacing the consumer redelivers in order.
      ack_wait: nanos(ABANDONED_MS),
      max_ack_pending: -1,
      mem_storage: true,
    });
    return true;
  }

  /** Ends when the signal aborts, or the consumer can no longer be trusted to deliver every message in order. */
  async *#read(source: string, name: string, signal: AbortSignal): AsyncIterable<Batch> {
    const consumer = await this.#client.consumers.get(this.#names(source).stream, name);
    const reader = await consumer.consume({
      max_messages: PREFETCH_MESSAGES,
      idle_heartbeat: 1_000,
      abort_on_missing_resource: true,
    });
    const stop = (): void => reader.stop();
    signal.addEventListener('abort', stop);
    this.#readers.add(reader);
    void (async () => {
      for await (const { type } of reader.status()) if (/missed|deleted|not_found|no_responders/.test(type)) stop();
    })();

    const assembler = new Assembler();
    let delivered = 0;
    try {
      if (signal.aborted) return;
      for await (const message of reader) {
        if (signal.aborted || message.info.deliverySequence !== ++delivered) return;
        const whole = assembler.add(message);
        if (!whole) continue;
        const batch = decodeBatch(whole.text);
        if (batch) yield batch;
        else this.#log.warn({ source }, 'Skipped an entry of the event log that is not a batch');
        // A subscriber that was told to stop may have left the batch half done.
        if (signal.aborted) return;
        for (const part of whole.messages) part.ack();
      }
    } finally {
      signal.removeEventListener('abort', stop);
      this.#readers.delete(reader);
      stop();
    }
  }

  async #followConnection(): Promise<void> {
    const fields = { nats: this.#server.address };
    for await (const { type } of this.#server.connection.status()) {
      if (type === 'disconnect' && this.#connected) {
        this.#connected = false;
        if (!this.#stop.signal.aborted)
          this.#log.warn(fields, 'Lost the connection to NATS; events wait until it is back');
        for (const reader of this.#readers) reader.stop();
      } else if (type === 'reconnect') {
        this.#connected = true;
        this.#log.info(fields, 'NATS is back');
      }
    }
  }
}
