import type { Clock } from '../../lib/base/clock.ts';

/** Calls back when nothing has been heard for too long. Hearing costs no timer, as it happens for every chunk. */
export class SilenceTimer {
  readonly #clock: Clock;
  readonly #onSilence: () => void;
  #limitMs = 0;
  #heardAt = 0;
  #paused = false;
  #cancel: (() => void) | undefined;

  constructor(clock: Clock, onSilence: () => void) {
    this.#clock = clock;
    this.#onSilence = onSilence;
  }

  start(limitMs: number): void {
    this.stop();
    this.#limitMs = limitMs;
    this.heard();
    this.#wait(limitMs);
  }

  heard(): void {
    this.#heardAt = this.#clock.now();
  }

  /** While we do not read, hearing nothing is our own doing. */
  async excuse(pause: Promise<void>): Promise<void> {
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
      const left = this.#heardAt + this.#limitMs - now;
      if (left > 0) this.#wait(left);
      else this.#onSilence();
    });
  }
}
