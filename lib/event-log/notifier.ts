/** Wakes readers that found nothing. Note `rings` before looking, so that a ring during the look is not missed. */
export class Bell {
  rings = 0;
  readonly #waiters = new Set<() => void>();

  ring(): void {
    this.rings++;
    for (const wake of this.#waiters) wake();
  }

  /** Resolves once it has rung since `seen`, the signal has aborted, or `ms` have passed. */
  wait(seen: number, signal: AbortSignal, ms?: number): Promise<void> {
    if (this.rings !== seen || signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.#waiters.delete(wake);
        signal.removeEventListener('abort', wake);
        resolve();
      };
      const timer = ms === undefined ? undefined : setTimeout(wake, ms);
      this.#waiters.add(wake);
      signal.addEventListener('abort', wake);
    });
  }
}
