import type { Clock } from '../../base/clock.ts';

export interface Expiring {
  /** In epoch milliseconds. */
  expiresAt: number;
}

/** A value that is loaded when first needed, and again once it expires or is refused. Concurrent callers share a load. */
export class Renewable<T extends Expiring> {
  readonly #load: (stale: boolean, last: T | undefined) => Promise<T>;
  readonly #clock: Clock;
  #value?: T;
  #stale = false;
  #loading?: Promise<T>;

  constructor(load: (stale: boolean, last: T | undefined) => Promise<T>, clock: Clock) {
    this.#load = load;
    this.#clock = clock;
  }

  get(): T | Promise<T> {
    if (this.#value && !this.#stale && this.#clock.now() < this.#value.expiresAt) return this.#value;
    return (this.#loading ??= this.#load(this.#stale, this.#value)
      .then((value) => {
        this.#stale = false;
        return (this.#value = value);
      })
      .finally(() => (this.#loading = undefined)));
  }

  /** Ignored if the value has been replaced already, so many requests that fail together cause one load. */
  refused(value: T): void {
    if (value === this.#value) this.#stale = true;
  }
}
