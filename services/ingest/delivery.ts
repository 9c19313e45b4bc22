import { messageOf } from '../../lib/base/errors.ts';
import { PATIENCE_MS } from '../../lib/replicas/reach.ts';
import type { Trouble } from '../../lib/store/report.ts';

const NOT_APPLIED = 'dispatch does not apply its changes. The log of the replicas with that role says why.';

/** Whether a source's batches reach the cache, over all of a leader's terms. A live watch alone does not show that. */
export class Delivery {
  /** When the first batch was due that no progress has followed. */
  #waitingSince: number | undefined;
  #refusal: string | undefined;
  #applied = { term: '', sequence: 0 };

  due(now: number): void {
    this.#waitingSince ??= now;
  }

  /** What the event log said to the latest batch: an error, or nothing if it took it. */
  published(error?: unknown): void {
    this.#refusal = error === undefined ? undefined : `the event log does not take its changes: ${messageOf(error)}`;
  }

  applied(term: string, sequence: number): void {
    if (sequence > (term === this.#applied.term ? this.#applied.sequence : 0)) this.#waitingSince = undefined;
    this.#applied = { term, sequence };
  }

  trouble(now: number): Trouble | undefined {
    const since = this.#waitingSince;
    if (since === undefined || now - since < PATIENCE_MS) return undefined;
    return { since, message: this.#refusal ?? NOT_APPLIED };
  }
}
