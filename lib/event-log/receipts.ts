import type { Batch, EventLog } from './event-log.ts';
import { Notifier } from './notifier.ts';

/** A batch that takes longer is taken for lost. The next heartbeat shows whether it is. */
const PATIENCE_MS = 1000;

interface Reader {
  last?: Pick<Batch, 'term' | 'sequence'>;
  notifier: Notifier;
}

/**
 * Tells ingest when dispatch is done with a batch, if both are in this process. Ingest holds the next one back until
 * then, so batches grow by themselves as dispatch gets busy, and no event waits while it is idle.
 */
export class Receipts {
  readonly #log: EventLog;
  readonly #readers = new Map<string, Reader>();

  constructor(log: EventLog) {
    this.#log = log;
  }

  /** The log's own `subscribe`, with a note of each batch that the subscriber is done with. */
  async *subscribe(source: string, signal: AbortSignal): AsyncIterable<Batch> {
    const reader: Reader = { notifier: new Notifier() };
    this.#readers.set(source, reader);
    try {
      for await (const batch of this.#log.subscribe(source, signal)) {
        yield batch;
        reader.last = { term: batch.term, sequence: batch.sequence };
        reader.notifier.notify();
      }
    } finally {
      if (this.#readers.get(source) === reader) this.#readers.delete(source);
      reader.notifier.notify();
    }
  }

  /** While the batch is still on its way here, resolves at dispatch's next step. Otherwise gives nothing. */
  inFlight(source: string, term: string, sequence: number, signal: AbortSignal): Promise<void> | undefined {
    const reader = this.#readers.get(source);
    if (!reader || (reader.last?.term === term && reader.last.sequence >= sequence)) return undefined;
    return reader.notifier.wait(reader.notifier.count, signal, PATIENCE_MS);
  }
}
