import { RATE_MEMORY_MS } from '../outside.ts';

interface Limit {
  lastTurn: number;
  endsAt: number;
  /** By function: the slowest that it has lately named. */
  rates: Map<string, { intervalMs: number; endsAt: number; activation?: string }>;
}

/** The embedded store's limits. lua/reserve-turn.lua has the same rules. */
export class MemoryLimits {
  readonly #limits = new Map<string, Limit>();
  readonly #activationOf: (functionName: string) => string | undefined;
  #sweptAt = 0;

  constructor(activationOf: (functionName: string) => string | undefined) {
    this.#activationOf = activationOf;
  }

  /** Gives the milliseconds until the turn. */
  reserve(functionName: string, name: string, intervalMs: number, now: number): number {
    this.#sweep(now);
    const limit: Limit = this.#limits.get(name) ?? { lastTurn: -Infinity, endsAt: 0, rates: new Map() };
    const { rates } = limit;
    for (const [other, { endsAt, activation }] of rates) {
      if (endsAt <= now || activation !== this.#activationOf(other)) rates.delete(other);
    }
    const slowest = Math.max(intervalMs, ...[...rates.values()].map((rate) => rate.intervalMs));
    limit.lastTurn = Math.max(now, limit.lastTurn + slowest);
    limit.endsAt = limit.lastTurn + Math.max(RATE_MEMORY_MS, 2 * slowest);
    if (intervalMs >= (rates.get(functionName)?.intervalMs ?? 0)) {
      rates.set(functionName, { intervalMs, endsAt: limit.endsAt, activation: this.#activationOf(functionName) });
    }
    this.#limits.set(name, limit);
    return limit.lastTurn - now;
  }

  #sweep(now: number): void {
    if (now - this.#sweptAt < RATE_MEMORY_MS) return;
    this.#sweptAt = now;
    for (const [name, { endsAt }] of this.#limits) if (endsAt <= now) this.#limits.delete(name);
  }
}
