import { messageOf } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';

/** Shorter trouble is routine, such as an election in a cluster. */
const WARN_AFTER_MS = 5000;

/** One subscriber's failures to read. A spell of them is warned of once, since the verdict sends people to the log. */
export class ReadFailures {
  readonly #log: Logger;
  readonly #source: string;
  #spell: { since: number; warned: boolean } | undefined;

  constructor(log: Logger, source: string) {
    this.#log = log;
    this.#source = source;
  }

  /** A lost connection has a warning of its own, so failures count only while `connected`. */
  add(error: unknown, connected: boolean): void {
    const now = performance.now();
    const spell = (this.#spell = connected ? (this.#spell ?? { since: now, warned: false }) : undefined);
    const due = spell !== undefined && !spell.warned && now - spell.since >= WARN_AFTER_MS;
    if (due) spell.warned = true;
    this.#log[due ? 'warn' : 'debug']({ source: this.#source, error: messageOf(error) }, 'Cannot read the event log');
  }

  clear(): void {
    this.#spell = undefined;
  }
}
