import { pause, systemClock, type Clock } from '../../lib/base/clock.ts';
import { messageOf } from '../../lib/base/errors.ts';
import type { Batch, EventLog } from '../../lib/event-log/event-log.ts';
import { Batcher, type BatchDraft } from './batcher.ts';
import { unlessAborted } from './unless-aborted.ts';
import { watchSource, type Update, type WatchOptions } from './watcher.ts';

export { createKnownKinds, type KnownKinds } from './known-kinds.ts';

export interface TermOptions extends Omit<WatchOptions, 'sink'> {
  term: string;
  eventLog: Pick<EventLog, 'publish'>;
  /** The last sequence that dispatch has applied in this term, or undefined once the term is over. */
  progress: () => Promise<number | undefined>;
  /** While that batch is known to be on its way, a promise for when that may have changed. */
  inFlight?: (sequence: number) => Promise<void> | undefined;
  /** The last sequence that dispatch in this process is done with, or 0. It opens the window with no call to the store. */
  handled?: () => number;
  /** The time between heartbeats once dispatch has applied everything. They are what makes it look at its clock. */
  restMs?: () => number;
}

/** How many batches, heartbeats aside, ingest may be ahead of dispatch. */
export const WINDOW = 8;
const HEARTBEAT_MS = 1000;
const POLL = { minMs: 2, maxMs: 250 };

/**
 * Watches a source and publishes its batches for one term. It resolves when the term is over or the signal aborts, and
 * rejects when publishing or asking for progress fails. Either way the watch is closed by then.
 */
export async function ingestTerm(options: TermOptions): Promise<void> {
  if (options.signal.aborted) return;
  const controller = new AbortController();
  const { signal } = controller;
  const stop = (): void => controller.abort();
  options.signal.addEventListener('abort', stop);
  const publisher = new Publisher({ ...options, signal });
  const watching = watchSource({ ...options, signal, sink: (update) => publisher.add(update) });
  try {
    await Promise.race([watching, unlessAborted(publisher.run(), signal)]);
  } finally {
    options.signal.removeEventListener('abort', stop);
    stop();
    await watching;
  }
}

class Publisher {
  readonly #options: TermOptions;
  readonly #clock: Clock;
  readonly #batcher = new Batcher();
  /** Sequences that were published and are not known to be applied. At `WINDOW` of them, publishing waits. */
  #ahead: number[] = [];
  #sequence = 0;
  /** That of the last batch, which heartbeats repeat. */
  #checkpoint: string | undefined;
  #crd: Batch['crd'];
  #publishedAt: number;
  #askedAt: number;
  #wake: (() => void) | undefined;
  #gathering = false;
  /** The last batch had no changes, so it woke nothing that dispatch must still note as queued. */
  #quiet = false;
  /** Dispatch has applied that batch too. */
  #resting = false;
  #cancelTimer: (() => void) | undefined;
  #resumeReading: (() => void) | undefined;

  constructor(options: TermOptions) {
    this.#options = options;
    this.#clock = options.clock ?? systemClock;
    this.#checkpoint = options.checkpoint;
    this.#publishedAt = this.#askedAt = this.#clock.now();
    options.signal.addEventListener('abort', () => {
      this.#cancelTimer?.();
      this.#wake?.();
    });
  }

  add(update: Update): Promise<void> | undefined {
    this.#batcher.add(update, this.#clock.now());
    if (!this.#gathering || this.#batcher.full) this.#wake?.();
    return this.#batcher.full ? new Promise((resolve) => (this.#resumeReading = resolve)) : undefined;
  }

  /** Returns when the term is over. */
  async run(): Promise<void> {
    const { signal } = this.#options;
    let pollMs = 0;
    let waitedFor = 0;
    while (!signal.aborted) {
      if (this.#ahead.length >= WINDOW) this.#forgetUpTo(this.#options.handled?.() ?? 0);
      const blocked = this.#ahead.length >= WINDOW;
      if (!blocked && !this.#batcher.empty && !this.#batcher.full && waitedFor < this.#sequence) {
        waitedFor = this.#sequence;
        const landed = this.#options.inFlight?.(this.#sequence);
        if (landed) await this.#gather(landed);
        if (signal.aborted) return;
      }
      const draft = blocked ? undefined : this.#batcher.take();
      if (draft) {
        if (!this.#batcher.full) this.#resumeReading?.();
        pollMs = 0;
        await this.#publish(draft);
        this.#ahead.push(this.#sequence);
        if (this.#since(this.#askedAt) < HEARTBEAT_MS) continue;
      } else if (this.#untilHeartbeat() === 0) {
        if (this.#quiet && !this.#resting && !blocked) {
          if (!(await this.#askProgress(true))) return;
          if (this.#untilHeartbeat() > 0) continue;
        }
        const checkpoint = this.#checkpoint;
        await this.#publish({ events: [], receivedAt: this.#clock.now(), ...(checkpoint && { checkpoint }) });
      } else if (!blocked || (pollMs > 0 && this.#batcher.empty)) {
        await this.#idle();
        continue;
      } else {
        // Progress is first asked for as soon as the window fills, so that the next event seldom waits for the answer.
        if (pollMs > 0) await pause(Math.min(pollMs, this.#untilHeartbeat()), signal, this.#clock);
        pollMs = Math.min(POLL.maxMs, Math.max(POLL.minMs, pollMs * 2));
      }
      if (signal.aborted || !(await this.#askProgress())) return;
    }
  }

  async #publish(draft: BatchDraft): Promise<void> {
    const { eventLog, source, telemetry, term } = this.#options;
    const batch: Batch = { term, sequence: ++this.#sequence, ...draft };
    this.#crd = draft.crd ?? (draft.syncStart ? undefined : this.#crd);
    if (this.#crd) batch.crd = this.#crd;
    const span =
      batch.events.length === 0
        ? undefined
        : telemetry.span('watch event', {
            startedAt: batch.receivedAt,
            attributes: {
              'evenkeel.source': source.id,
              'evenkeel.kind': source.kind,
              'evenkeel.events': batch.events.length,
            },
          });
    if (span?.sampled && span.traceparent) batch.trace = span.traceparent;
    try {
      await eventLog.publish(source.id, batch);
    } catch (error) {
      span?.end({ error: messageOf(error) });
      throw error;
    }
    span?.end();
    this.#checkpoint = batch.checkpoint;
    this.#publishedAt = this.#clock.now();
    this.#quiet = batch.events.length === 0 && !batch.syncStart && !batch.syncEnd;
    if (!this.#resting) return;
    this.#resting = false;
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
  }

  /** False when the term is over. Dispatch may end it on any batch, so rest begins only once it has applied the last. */
  async #askProgress(mayRest = false): Promise<boolean> {
    const applied = await this.#options.progress();
    this.#askedAt = this.#clock.now();
    if (applied === undefined) return false;
    this.#resting = mayRest && applied >= this.#sequence;
    this.#forgetUpTo(applied);
    return true;
  }

  #forgetUpTo(done: number): void {
    this.#ahead = this.#ahead.filter((sequence) => sequence > done);
  }

  /** Until there is an update, or a heartbeat may be due. The timer is left running, so an event costs none. */
  #idle(): Promise<void> {
    this.#cancelTimer ??= this.#clock.after(this.#untilHeartbeat(), () => {
      this.#cancelTimer = undefined;
      this.#wake?.();
    });
    return new Promise((resolve) => (this.#wake = resolve));
  }

  /** Lets events pile up until the last batch has landed, or the next is full. */
  async #gather(landed: Promise<void>): Promise<void> {
    this.#gathering = true;
    await new Promise<void>((resolve) => void landed.then((this.#wake = resolve)));
    this.#gathering = false;
  }

  #untilHeartbeat(): number {
    const everyMs = (this.#resting && this.#options.restMs?.()) || HEARTBEAT_MS;
    return Math.max(0, everyMs - this.#since(this.#publishedAt));
  }

  /** A clock that was set back makes things due early, never late. */
  #since(time: number): number {
    return Math.abs(this.#clock.now() - time);
  }
}
