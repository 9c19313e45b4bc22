import { LOG_CHARS_PER_SECOND, LOG_LINES_PER_SECOND } from './limits.ts';

/** Keeps a function that logs in a loop from drowning the platform's log. */
export class LineBudget {
  readonly #onDropped: (lines: number) => void;
  #since = -Infinity;
  #lines = 0;
  #chars = 0;
  #dropped = 0;

  /** `onDropped` is called at most once a second, with the count since its last call. */
  constructor(onDropped: (lines: number) => void) {
    this.#onDropped = onDropped;
  }

  /** Whether another line may be written in this second. */
  get open(): boolean {
    const now = performance.now();
    if (now - this.#since >= 1000) [this.#since, this.#lines, this.#chars] = [now, 0, 0];
    return this.#lines < LOG_LINES_PER_SECOND && this.#chars < LOG_CHARS_PER_SECOND;
  }

  spend(chars: number): void {
    this.#lines++;
    this.#chars += chars;
  }

  drop(lines = 1): void {
    if (this.#dropped === 0 && lines > 0) setTimeout(() => this.report(), 1000).unref();
    this.#dropped += lines;
  }

  report(): void {
    if (this.#dropped > 0) this.#onDropped(this.#dropped);
    this.#dropped = 0;
  }
}
