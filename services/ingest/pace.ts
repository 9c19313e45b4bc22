const WINDOW_MS = 250;
/** Events within about `WINDOW_MS`: 80 a second. */
const BUSY_EVENTS = 20;
const GATHER_MS = 40;

/**
 * A batch costs the stages far more than an event does. So a busy source gathers events for a moment, and a quiet one
 * never waits.
 */
export class Pace {
  #recent = 0;
  #sentAt = 0;

  sent(events: number, now: number): void {
    this.#recent = this.#recent * Math.exp(-Math.abs(now - this.#sentAt) / WINDOW_MS) + events;
    this.#sentAt = now;
  }

  /** How much longer a batch that is not full should wait. */
  waitMs(now: number): number {
    return this.#recent > BUSY_EVENTS ? GATHER_MS - Math.abs(now - this.#sentAt) : 0;
  }
}
