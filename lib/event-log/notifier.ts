/**
 * Lets a reader that found no batch wait for the next. The reader notes `count` before it looks and passes that to
 * `wait`, so that a batch published during the look is not missed.
 */
export class Notifier {
  count = 0;
  readonly #waiters = new Set<() => void>();

  notify(): void {
    this.count++;
    for (const resume of this.#waiters) resume();
  }

  /** Resolves once `count` differs from `seen`, the signal has aborted, or `ms` have passed. */
  wait(seen: number, signal: AbortSignal, ms?: number): Promise<void> {
    if (this.count !== seen || signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const resume = (): void => {
        clearTimeout(timer);
        this.#waiters.delete(resume);
        signal.removeEventListener('abort', resume);
        resolve();
      };
      const timer = ms === undefined ? undefined : setTimeout(resume, ms);
      this.#waiters.add(resume);
      signal.addEventListener('abort', resume);
    });
  }
}
