import { backoff } from '../../lib/base/backoff.ts';
import { systemClock } from '../../lib/base/clock.ts';

const RETRY = { minMs: 200, maxMs: 10_000 };

interface Loop {
  failures: number;
  again: boolean;
  running?: Promise<void>;
  cancel?: () => void;
}

/** Resolves to the wait before the next step, or to nothing to wait for a wake. A rejection backs off. */
type LoopStep = (name: string) => Promise<number | undefined>;

/** A loop for each function, one step at a time, so that a slow or broken one holds up no other. */
export class Loops {
  readonly #step: LoopStep;
  readonly #failed: (name: string, error: unknown, failures: number) => void;
  readonly #loops = new Map<string, Loop>();
  #closed = false;

  constructor(step: LoopStep, failed: (name: string, error: unknown, failures: number) => void) {
    this.#step = step;
    this.#failed = failed;
  }

  /** A step now, or one more after the step in hand. Resolves when that is over, and never rejects. */
  wake(name: string): Promise<void> {
    if (this.#closed) return Promise.resolve();
    const loop = this.#loops.get(name) ?? { failures: 0, again: false };
    this.#loops.set(name, loop);
    loop.cancel?.();
    loop.again = true;
    return (loop.running ??= this.#run(name, loop));
  }

  /** Starts no more steps. It does not wait for those in hand, which may hang on a server that is away. */
  close(): void {
    this.#closed = true;
    for (const loop of this.#loops.values()) loop.cancel?.();
  }

  async #run(name: string, loop: Loop): Promise<void> {
    let waitMs: number | undefined;
    while (loop.again && !this.#closed) {
      loop.again = false;
      try {
        waitMs = await this.#step(name);
        loop.failures = 0;
      } catch (error) {
        waitMs = backoff(++loop.failures, RETRY);
        if (!this.#closed) this.#failed(name, error, loop.failures);
      }
    }
    loop.running = undefined;
    if (waitMs === undefined || this.#closed) this.#loops.delete(name);
    else loop.cancel = systemClock.after(waitMs, () => void this.wake(name));
  }
}

/** The names whose object came, went or changed. */
export function changedNames<T>(before: ReadonlyMap<string, T>, after: ReadonlyMap<string, T>): string[] {
  return [...new Set([...before.keys(), ...after.keys()])].filter((name) => before.get(name) !== after.get(name));
}
