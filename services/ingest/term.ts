import { pause, systemClock, type Clock } from '../../lib/base/clock.ts';
import { messageOf } from '../../lib/base/errors.ts';
import type { Batch, EventLog } from '../../lib/event-log/event-log.ts';
import { Batcher, type BatchDraft } from './batcher.ts';
import { Pace } from './pace.ts';
import { unlessAborted } from './unless-aborted.ts';
import { watchSource, type Update, type WatchOptions } from './watcher.ts';

export { createKnownKinds, type KnownKinds } from './known-kinds.ts';

export interface TermOptions extends Omit<WatchOptions, 'sink'> {
  term: string;
  eventLog: Pick<EventLog, 'publish'>;
  /** The last sequence that dispatch has applied in this term, or undefined once the term is over. */
  progress: () => Promise<number | undefined>;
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
  readonly #pace = new Pace();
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
    while (!signal.aborted) {
      const blocked = this.#ahead.length >= WINDOW;
      const gatherMs = blocked || this.#batcher.empty || this.#batcher.full ? 0 : this.#pace.waitMs(this.#clock.now());
      if (gatherMs > 0) await this.#gather(gatherMs);
      if (signal.aborted) return;
      const draft = blocked ? undefined : this.#batcher.take();
      if (draft) {
        if (!this.#batcher.full) this.#resumeReading?.();
        pollMs = 0;
        // Only live events count, so that the first change after a sync does not wait.
        if (draft.checkpoint && !draft.syncEnd) this.#pace.sent(draft.events.length, this.#clock.now());
        await this.#publish(draft);
        this.#ahead.push(this.#sequence);
        if (this.#since(this.#askedAt) < HEARTBEAT_MS) continue;
      } else if (this.#since(this.#publishedAt) >= HEARTBEAT_MS) {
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
  }

  /** False when the term is over. */
  async #askProgress(): Promise<boolean> {
    const applied = await this.#options.progress();
    this.#askedAt = this.#clock.now();
    if (applied === undefined) return false;
    this.#ahead = this.#ahead.filter((sequence) => sequence > applied);
    return true;
  }

  /** Until there is an update, or a heartbeat may be due. The timer is left running, so an event costs none. */
  #idle(): Promise<void> {
    this.#cancelTimer ??= this.#clock.after(this.#untilHeartbeat(), () => {
      this.#cancelTimer = undefined;
      this.#wake?.();
    });
    return new Promise((resolve) => (this.#wake = resolve));
  }

  /** Until the time is up or a batch is full. */
  async #gather(ms: number): Promise<void> {
    const cancel = this.#clock.after(ms, () => this.#wake?.());
    this.#gathering = true;
    await new Promise<void>((resolve) => (this.#wake = resolve));
    this.#gathering = false;
    cancel();
  }

  #untilHeartbeat(): number {
    return Math.max(0, HEARTBEAT_MS - this.#since(this.#publishedAt));
  }

  /** A clock that was set back makes things due early, never late. */
  #since(time: number): number {
    return Math.abs(this.#clock.now() - time);
  }
}
