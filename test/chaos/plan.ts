import { createHash } from 'node:crypto';

/** Seeded choices. Each `stream` is independent, so the faults do not depend on how much of the workload ran. */
export class Dice {
  readonly #seed: string;
  #rolls = 0;

  constructor(seed: number, stream: string) {
    this.#seed = `${seed} ${stream}`;
  }

  below(limit: number): number {
    return (
      createHash('sha256')
        .update(`${this.#seed} ${this.#rolls++}`)
        .digest()
        .readUInt32BE() % limit
    );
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

/** Changes to the CRDs and the code. They follow one another, and overlap the faults. */
export const UPDATES = [
  'add-default',
  'change-default',
  'remove-status',
  'restore-status',
  'ship-code',
  'ship-code-and-default',
] as const;
export type UpdateKind = (typeof UPDATES)[number];

export const POLICIES = ['Background', 'Foreground', 'Orphan'] as const;
export type Policy = (typeof POLICIES)[number];

export type ChaosMode = 'redis' | 'nats';

export interface Planned {
  kind: FaultKind;
  /** For the faults that hit one replica or its connection. */
  replica?: number;
  delayMs: number;
  holdMs: number;
}

export interface PlannedUpdate {
  kind: UpdateKind;
  delayMs: number;
}

export interface PlannedDeletion {
  /** Of a primary that is made for it. */
  name: string;
  policy: Policy;
  delayMs: number;
  /** If set, the primary is edited this long before its deletion. */
  editMs?: number;
}

/** What a replica can be cut off from, for as long as its peers need to do its work. */
export const SERVERS = ['api-server', 'nats', 'redis'] as const;
export type Server = (typeof SERVERS)[number];

export interface PlannedCutOff {
  replica: number;
  server: Server;
  how: 'reset' | 'silence';
}

/** A fault or an update as it happened. */
export interface Fault extends Pick<Planned, 'replica'> {
  kind: FaultKind | UpdateKind | `lose-${Server}`;
  start: number;
  end: number;
}

export interface Round {
  loadMs: number;
  faults: Planned[];
  updates: PlannedUpdate[];
  deletions: PlannedDeletion[];
  /** It follows the round. */
  cutOff?: PlannedCutOff;
}

const delay = (dice: Dice): number => 200 + dice.below(ROUND_MS - 400);

/** One a round. The status subresource comes back a round after it went, so that convergence is judged without it. */
function planUpdates(seed: number, rounds: number): PlannedUpdate[][] {
  const dice = new Dice(seed, 'updates');
  const others = UPDATES.filter((kind) => !kind.endsWith('status'));
  const dealt: UpdateKind[] = [];
  // The removal is never last in its deck, so that one deck's rounds include the return.
  while (dealt.length < rounds)
    dealt.push(...dice.shuffled(others).toSpliced(dice.below(others.length), 0, 'remove-status'));
  return dealt.slice(0, rounds).map((kind, round) => {
    const kinds: UpdateKind[] = dealt[round - 1] === 'remove-status' ? ['restore-status', kind] : [kind];
    const delays = kinds.map(() => delay(dice)).sort((a, b) => a - b);
    return kinds.map((kind, index) => ({ kind, delayMs: delays[index]! }));
  });
}

/** Each policy twice. The second follows an edit, at about the time that the edit's run is in flight. */
function planDeletions(seed: number, round: number): PlannedDeletion[] {
  const dice = new Dice(seed, `deletions ${round}`);
  return POLICIES.flatMap((policy) => {
    const name = `${policy.toLowerCase()}-${round}`;
    return [
      { name, policy, delayMs: delay(dice) },
      { name: `edited-${name}`, policy, delayMs: delay(dice), editMs: dice.below(300) },
    ];
  });
}

/** After every second round, and from each server in turn. */
function planCutOff(seed: number, round: number, mode: ChaosMode): PlannedCutOff | undefined {
  if (round % 2 === 1) return undefined;
  const servers = new Dice(seed, 'servers').shuffled(SERVERS.filter((each) => mode === 'nats' || each !== 'nats'));
  const dice = new Dice(seed, `cut-off ${round}`);
  return {
    replica: dice.below(REPLICAS),
    server: servers[(round / 2) % servers.length]!,
    how: dice.pick(['reset', 'silence']),
  };
}

/** Faults and updates are dealt from shuffled decks, so that 10 s of load meets every kind. */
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
    return { kind, replica, delayMs: delay(dice), holdMs };
  };
  return planUpdates(seed, Math.ceil(durationMs / ROUND_MS)).map((updates, round) => ({
    loadMs: ROUND_MS,
    faults: Array.from({ length: FAULTS_PER_ROUND }, deal),
    updates,
    deletions: planDeletions(seed, round),
    cutOff: planCutOff(seed, round, mode),
  }));
}
