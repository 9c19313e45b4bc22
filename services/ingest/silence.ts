import type { Clock } from '../../lib/base/clock.ts';

/** Calls back when nothing has been heard for too long. `heard` runs for every chunk, so it sets no timer. */
export class SilenceTimer {
  readonly #clock: Clock;
  readonly #onSilence: () => void;
  #maxSilenceMs = 0;
  #heardAt = 0;
  #paused = false;
  #cancel: (() => void) | undefined;

  constructor(clock: Clock, onSilence: () => void) {
    this.#clock = clock;
    this.#onSilence = onSilence;
  }

  start(maxSilenceMs: number): void {
    this.stop();
    this.#maxSilenceMs = maxSilenceMs;
    this.heard();
    this.#wait(maxSilenceMs);
  }

  heard(): void {
    this.#heardAt = this.#clock.now();
  }

  /** Time in which the socket is not being read does not count as silence. */
  async suspendDuring(pause: Promise<void>): Promise<void> {
    this.#paused = true;
    await pause;
    this.#paused = false;
    this.heard();
  }

  stop(): void {
    this.#cancel?.();
  }

  #wait(ms: number): void {
    this.#cancel = this.#clock.after(ms, () => {
      const now = this.#clock.now();
      // A clock that was set back must not put off the alarm by as much.
      if (this.#paused || now < this.#heardAt) this.#heardAt = now;
      const left = this.#heardAt + this.#maxSilenceMs - now;
      if (left > 0) this.#wait(left);
      else this.#onSilence();
    });
  }
}
