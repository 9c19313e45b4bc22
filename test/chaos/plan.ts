import { createHash } from 'node:crypto';

/** Seeded choices. Each `stream` is independent, so the faults do not depend on how much of the workload ran. */
export class Dice {
  readonly #seed: string;
  #rolls = 0;

  constructor(seed: number, stream: string) {
    this.#seed = `${seed} ${stream}`;
  }

  below(limit: number): number {
    return createHash('sha256').update(`${this.#seed} ${this.#rolls++}`).digest().readUInt32BE() % limit;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)]!;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.map(() => left.splice(this.below(left.length), 1)[0]!);
  }
}

export const REPLICAS = 3;
export const LEASE_MS = 2000;
const ROUND_MS = 2000;
const FAULTS_PER_ROUND = 3;

/** What each fault hits. Faults on the same thing follow one another; the rest overlap. */
export const FAULTS = {
  'kill-replica': 'replica',
  'stop-replica': 'replica',
  'freeze-replica': 'replica',
  'cut-redis': 'link',
  'stall-redis': 'link',
  'cut-nats': 'link',
  'kill-redis': 'redis',
  'flush-redis': 'redis',
  'rewind-redis': 'redis',
  'kill-nats': 'nats',
  'wipe-nats': 'nats',
  'restart-api-server': 'api',
  'cut-watches': 'api',
  'expire-watches': 'api',
} as const;
export type FaultKind = keyof typeof FAULTS;
export type ChaosMode = 'redis' | 'nats';

export interface Planned {
  kind: FaultKind;
  /** For the faults that hit one replica or its connection. */
  replica?: number;
  delayMs: number;
  holdMs: number;
}

/** A fault as it happened. */
export interface Fault extends Pick<Planned, 'kind' | 'replica'> {
  start: number;
  end: number;
}

export interface Round {
  loadMs: number;
  faults: Planned[];
}

/** Faults are dealt from a shuffled deck, so that 10 s of load meets every kind. */
export function planRounds(seed: number, durationMs: number, mode: ChaosMode): Round[] {
  const dice = new Dice(seed, 'faults');
  const kinds = (Object.keys(FAULTS) as FaultKind[]).filter((kind) => mode === 'nats' || !kind.endsWith('nats'));
  const deck: FaultKind[] = [];
  const deal = (): Planned => {
    if (deck.length === 0) deck.push(...dice.shuffled(kinds));
    const kind = deck.pop()!;
    const replica = ['replica', 'link'].includes(FAULTS[kind]) ? dice.below(REPLICAS) : undefined;
    const outlastsLease = kind === 'freeze-replica' || kind === 'stall-redis';
    const holdMs = (outlastsLease ? 1.5 * LEASE_MS : 100) + dice.below(outlastsLease ? LEASE_MS : 1200);
    return { kind, replica, delayMs: 200 + dice.below(ROUND_MS - 400), holdMs };
  };
  return Array.from({ length: Math.ceil(durationMs / ROUND_MS) }, () => ({
    loadMs: ROUND_MS,
    faults: Array.from({ length: FAULTS_PER_ROUND }, deal),
  }));
}
