import { KEPT_BATCHES } from './batches.ts';
import { Notifier } from './notifier.ts';
import type { Batch, EventLog } from './event-log.ts';

interface Stream {
  /** Oldest first. A batch stays at the head while it is being handled. */
  batches: Batch[];
  notifier: Notifier;
  subscribers: number;
}

/** The embedded log. Batches pass by reference, so neither side may change one. */
export class MemoryEventLog implements EventLog {
  readonly #streams = new Map<string, Stream>();
  #closed = false;

  async publish(source: string, batch: Batch): Promise<void> {
    if (this.#closed) throw new Error('The event log is closed');
    const { batches, notifier } = this.#stream(source);
    if (batches.push(batch) > KEPT_BATCHES) batches.shift();
    notifier.notify();
  }

  async *subscribe(source: string, signal: AbortSignal): AsyncIterable<Batch> {
    const stream = this.#stream(source);
    stream.subscribers++;
    try {
      while (!signal.aborted && !this.#closed) {
        const batch = stream.batches[0];
        if (batch === undefined) {
          await stream.notifier.wait(stream.notifier.count, signal);
          continue;
        }
        yield batch;
        // A subscriber that was told to stop may have left the batch half done.
        if (!signal.aborted && stream.batches[0] === batch) stream.batches.shift();
      }
    } finally {
      stream.subscribers--;
      this.#forgetIfUnused(source, stream);
    }
  }

  async drop(source: string): Promise<void> {
    const stream = this.#stream(source);
    stream.batches.length = 0;
    this.#forgetIfUnused(source, stream);
  }

  healthy(): boolean {
    return !this.#closed;
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const { notifier } of this.#streams.values()) notifier.notify();
    this.#streams.clear();
  }

  #stream(source: string): Stream {
    let stream = this.#streams.get(source);
    if (!stream) this.#streams.set(source, (stream = { batches: [], notifier: new Notifier(), subscribers: 0 }));
    return stream;
  }

  #forgetIfUnused(source: string, stream: Stream): void {
    if (stream.subscribers === 0 && stream.batches.length === 0) this.#streams.delete(source);
  }
}
