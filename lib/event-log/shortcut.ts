import { KEPT_BATCHES } from './batches.ts';
import type { Batch, EventLog } from './event-log.ts';
import { Notifier } from './notifier.ts';

/** A batch that takes longer is taken for lost. The next heartbeat shows whether it is. */
const PATIENCE_MS = 1000;

type Place = Pick<Batch, 'term' | 'sequence'>;

/** This process's subscriber to one source. */
class Reader {
  /** Oldest first. A batch stays at the head while it is being handled. One from the log comes with its `consume`. */
  readonly line: { batch: Batch; consume?: () => void }[] = [];
  readonly arrivals = new Notifier();
  readonly steps = new Notifier();
  lastArrived?: Place;
  lastHandled?: Place;

  add(batch: Batch, consume?: () => void): void {
    this.line.push({ batch, consume });
    this.lastArrived = { term: batch.term, sequence: batch.sequence };
    this.arrivals.notify();
  }

  /** Whether the batch may skip the log. Every earlier one of its term must be here already, so that it overtakes none. */
  takes({ term, sequence, events }: Batch): boolean {
    const next = sequence === 1 || (this.lastArrived?.term === term && this.lastArrived.sequence === sequence - 1);
    if (!next || this.line.length >= KEPT_BATCHES) return false;
    // An empty one stays with those that are waiting. They may yet go to the log, and must not find it there before them.
    return events.length > 0 || this.line.some(({ consume }) => !consume);
  }
}

/**
 * The event log, as ingest and dispatch see it. When both lead a source in one process, its events pass by reference,
 * and so are not encoded, sent to a server and parsed again.
 *
 * The heartbeats of an idle source still go through the log, and so does everything while its server is away. So a log that
 * is broken shows at once, and not only on the day that the two stages are led by different replicas.
 */
export class Shortcut {
  readonly #log: EventLog;
  readonly #readers = new Map<string, Reader>();

  constructor(log: EventLog) {
    this.#log = log;
  }

  async publish(source: string, batch: Batch): Promise<void> {
    const reader = this.#readers.get(source);
    if (reader?.takes(batch) && this.#log.healthy()) reader.add(batch);
    else await this.#log.publish(source, batch);
  }

  async *subscribe(source: string, until: AbortSignal): AsyncIterable<Batch> {
    const reader = new Reader();
    const over = new AbortController();
    const signal = AbortSignal.any([until, over.signal]);
    const following = this.#follow(source, reader, signal).finally(() => over.abort());
    // It is awaited below, perhaps only after it has failed.
    following.catch(() => {});
    this.#readers.set(source, reader);
    try {
      while (!signal.aborted) {
        const [next] = reader.line;
        if (!next) {
          await reader.arrivals.wait(reader.arrivals.count, signal);
          continue;
        }
        yield next.batch;
        // A subscriber that was told to stop may have left the batch half done.
        if (signal.aborted) break;
        reader.line.shift();
        next.consume?.();
        reader.lastHandled = { term: next.batch.term, sequence: next.batch.sequence };
        reader.steps.notify();
      }
    } finally {
      if (this.#readers.get(source) === reader) this.#readers.delete(source);
      over.abort();
      for (const { batch, consume } of reader.line) {
        // The log keeps a batch whose subscriber was told to stop. The others join it, for whoever dispatches next.
        // If that fails, the gap in the sequence has ingest send them again.
        if (consume) consume();
        else this.#log.publish(source, batch).catch(() => {});
      }
      reader.steps.notify();
      await following;
    }
  }

  /** The last sequence of this term that dispatch in this process is done with, or 0. */
  handled(source: string, term: string): number {
    const last = this.#readers.get(source)?.lastHandled;
    return last?.term === term ? last.sequence : 0;
  }

  /**
   * While the batch is still on its way to dispatch in this process, resolves at dispatch's next step. Ingest holds the
   * next batch back until then, so batches grow by themselves as dispatch gets busy, and no event waits while it is idle.
   */
  inFlight(source: string, term: string, sequence: number, signal: AbortSignal): Promise<void> | undefined {
    const reader = this.#readers.get(source);
    if (!reader || this.handled(source, term) >= sequence) return undefined;
    return reader.steps.wait(reader.steps.count, signal, PATIENCE_MS);
  }

  /** Puts the log's batches in line, and asks for the next only when the last has been handled. */
  async #follow(source: string, reader: Reader, signal: AbortSignal): Promise<void> {
    for await (const batch of this.#log.subscribe(source, signal)) {
      if (signal.aborted) return;
      await new Promise<void>((consume) => reader.add(batch, consume));
    }
  }
}
