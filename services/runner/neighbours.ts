// A function may go as fast as it can while it has the replica to itself. While others have work, its floods give way.
import { LRUCache } from 'lru-cache';
import { pause, type Clock } from '../../lib/base/clock.ts';
import { within } from '../../lib/base/within.ts';
import type { KeyState } from '../../lib/store/key-state.ts';

/** A list of more objects than this is long, and a run with more requests is a flood. */
const MANY = 100;
/** For how long after its last turn a function counts as having work. */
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

/** For how long a run gives way. It keeps half of its time, and all of it after a timeout, so that its key converges. */
export function patienceOf(timeoutMs: number, { history }: Pick<KeyState, 'history'>): number {
  return history[0]?.outcome === 'timeout' ? 0 : timeoutMs / 2;
}

class Line {
  #last: Promise<void> = Promise.resolve();

  /** Resolves at the caller's turn, or after `patienceMs`, to the function that lets the next one go. */
  async join(patienceMs: number, clock: Clock): Promise<() => void> {
    const earlier = this.#last;
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#last = promise;
    await within(patienceMs, earlier, clock);
    return resolve;
  }
}

/**
 * For one function. Redis answers nobody else while it reads a list, and nor does the replica while it parses one. So
 * lists that were long the last time go one at a time, with a rest after each.
 */
export class ListPace {
  readonly #clock: Clock;
  readonly #line = new Line();
  readonly #long = new LRUCache<string, true>({ max: 256 });

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** `id` says which list it is. */
  async list<T extends { entries: unknown[] }>(id: string, patienceMs: number, read: () => Promise<T>): Promise<T> {
    const clock = this.#clock;
    const letNextGo = patienceMs > 0 && this.#long.has(id) ? await this.#line.join(patienceMs, clock) : undefined;
    const began = clock.now();
    try {
      const answer = await read();
      if (answer.entries.length > MANY) this.#long.set(id, true);
      else this.#long.delete(id);
      return answer;
    } finally {
      const restMs = Math.min(REST * (clock.now() - began), LONGEST_REST_MS);
      if (letNextGo) void pause(restMs, undefined, clock).then(letNextGo);
    }
  }
}

/** For one run. Once its requests to the API server are a flood, they go one at a time. */
export class RequestPace {
  readonly #clock: Clock;
  readonly #line = new Line();
  #requests = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Gives nothing if the request may go at once. */
  turn(patienceMs: number): Promise<() => void> | undefined {
    return ++this.#requests > MANY && patienceMs > 0 ? this.#line.join(patienceMs, this.#clock) : undefined;
  }
}
