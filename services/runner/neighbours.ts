// A function may go as fast as it can while it has the replica to itself. While others have work, its floods give way.
import { pause, type Clock } from '../../lib/base/clock.ts';

/** A list of more objects than this is long, and a run with more requests is a flood. */
const MANY = 100;
/** How long a long list, or a turn of another function, is remembered. */
const RECENT_MS = 1000;
/** The rest after a long list, as a multiple of the time that it took. */
const REST = 4;
const LONGEST_REST_MS = 1000;

/** When the functions of one replica last began a turn. Two are enough to tell whether any other has. */
export class Neighbours {
  #latest = { name: '', at: -Infinity };
  #other = this.#latest;

  ran(name: string, now: number): void {
    if (name !== this.#latest.name) this.#other = this.#latest;
    this.#latest = { name, at: now };
  }

  /** Whether any function but this one has work. */
  busy(name: string, now: number): boolean {
    return now - (name === this.#latest.name ? this.#other : this.#latest).at < RECENT_MS;
  }
}

class Line {
  #last: Promise<void> = Promise.resolve();

  /** Resolves at the caller's turn, to the function that lets the next one go. */
  join(): Promise<() => void> {
    const earlier = this.#last;
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#last = promise;
    return earlier.then(() => resolve);
  }
}

/**
 * For one function. Redis answers nobody else while it reads a list, and nor does the replica while it parses one. So
 * long lists go one at a time, with a rest after each.
 */
export class ListPace {
  readonly #clock: Clock;
  readonly #crowded: () => boolean;
  readonly #line = new Line();
  #longAt = -Infinity;

  constructor(clock: Clock, crowded: () => boolean) {
    this.#clock = clock;
    this.#crowded = crowded;
  }

  async list<T extends { entries: unknown[] }>(read: () => Promise<T>): Promise<T> {
    const clock = this.#clock;
    const letNextGo = clock.now() - this.#longAt < RECENT_MS && this.#crowded() ? await this.#line.join() : undefined;
    const began = clock.now();
    let restMs = 0;
    try {
      const answer = await read();
      if (answer.entries.length > MANY) {
        if (letNextGo) restMs = Math.min(REST * (clock.now() - began), LONGEST_REST_MS);
        this.#longAt = clock.now() + restMs;
      }
      return answer;
    } finally {
      if (restMs > 0) void pause(restMs, undefined, clock).then(letNextGo);
      else letNextGo?.();
    }
  }
}

/** For one run. Once its requests to the API server are a flood, they go one at a time. */
export class RequestPace {
  readonly #crowded: () => boolean;
  readonly #line = new Line();
  #requests = 0;

  constructor(crowded: () => boolean) {
    this.#crowded = crowded;
  }

  /** Gives nothing if the request may go at once. */
  turn(): Promise<() => void> | undefined {
    return ++this.#requests > MANY && this.#crowded() ? this.#line.join() : undefined;
  }
}
