import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../support/cluster.ts';
import { copyOf } from './answer.ts';
import { Dice, POLICIES, type Policy } from './plan.ts';
import { now } from './records.ts';

export const FUNCTIONS = ['plain', 'guarded'] as const;
const ITEMS = 16;
/**
 * Items that are never edited, and read only an Input that is never edited. A write would store the defaults and wake
 * their keys, so only these can show that a change to a CRD was missed.
 */
export const STILL = ['still-1', 'still-2', 'still-3'];
export const KEYS = (ITEMS + STILL.length) * FUNCTIONS.length;
const INPUTS = 8;
const GROUPS = 6;
const STEP_MS = 50;

/** The namespace of the children that do not live beside their Items. */
export const awayFrom = (namespace: string): string => `${namespace}-away`;

/** `plain` and `guarded` hold each function's children, and `away` those that `guarded` has in the other namespace. */
export const collections = (namespace: string): Record<'items' | 'inputs' | 'plain' | 'guarded' | 'away', string> => ({
  items: `/apis/chaos.example.com/v1/namespaces/${namespace}/items`,
  inputs: `/apis/chaos.example.com/v1/namespaces/${namespace}/inputs`,
  plain: `/api/v1/namespaces/${namespace}/configmaps`,
  guarded: `/api/v1/namespaces/${namespace}/serviceaccounts`,
  away: `/apis/rbac.authorization.k8s.io/v1/namespaces/${awayFrom(namespace)}/roles`,
});

/** Creates, edits and deletes primaries, children and read objects, over few names so that they collide and return. */
export class Workload {
  /** By UID: when its deletion was first sent. */
  readonly deletions = new Map<string, number>();
  /** Changes that the API server acknowledged. */
  changes = 0;
  readonly #cluster: Cluster;
  readonly #paths: ReturnType<typeof collections>;
  readonly #dice: Dice;
  readonly #forceful: boolean;
  #value = 0;

  /** A `forceful` one takes an object's finalizers off just before it deletes it. */
  constructor(cluster: Cluster, namespace: string, seed: number, forceful: boolean) {
    this.#forceful = forceful;
    this.#cluster = cluster;
    this.#paths = collections(namespace);
    this.#dice = new Dice(seed, 'workload');
  }

  async populate(): Promise<void> {
    for (let n = 0; n < INPUTS; n++) await this.#putInput(n);
    for (let n = 0; n < ITEMS; n++) await this.#putItem(`item-${n}`);
    await this.#apply(this.#paths.inputs, {
      kind: 'Input',
      metadata: { name: 'still', labels: { group: 'still' } },
      spec: { value: 0 },
    });
    for (const [index, name] of STILL.entries()) {
      const spec = { value: index + 1, input: 'still', group: 'still' };
      await this.#apply(this.#paths.items, { kind: 'Item', metadata: { name }, spec });
    }
  }

  /** An Item outside the random steps. Its `finalize` leaves the child to the garbage collector. */
  create(name: string): Promise<unknown> {
    return this.#putItem(name, { leaveChild: true });
  }

  /** Rolls no dice and takes no number, because it comes at no fixed place among the steps. */
  async edit(name: string): Promise<unknown> {
    const path = `${this.#paths.items}/${name}`;
    const { spec } = await this.#cluster.api('GET', path);
    return this.#cluster.api('PATCH', path, { spec: { value: spec.value + 1 } });
  }

  async delete(path: string, propagationPolicy: Policy = 'Background'): Promise<void> {
    const { uid } = (await this.#cluster.api('GET', path)).metadata;
    if (!this.deletions.has(uid)) this.deletions.set(uid, now());
    if (this.#forceful) await this.#cluster.api('PATCH', path, { metadata: { finalizers: null } });
    await this.#cluster.api('DELETE', path, { preconditions: { uid }, propagationPolicy });
  }

  /** Takes a fixed number of steps, so a seed always makes the same ones. */
  async run(durationMs: number): Promise<void> {
    for (let step = 0; step < durationMs / STEP_MS; step++) {
      const change = this.#step().then(
        () => this.changes++,
        (error) => {
          // The API server may be away and the object gone. A request that it calls invalid is the workload's own bug.
          if (error.code === 400 || error.code === 422) throw error;
        },
      );
      await Promise.all([change, sleep(STEP_MS)]);
    }
  }

  #step(): Promise<unknown> {
    const { items, inputs, away } = this.#paths;
    const dice = this.#dice;
    const [roll, item, input] = [dice.below(100), dice.below(ITEMS), dice.below(INPUTS)];
    const child = dice.pick([
      ...FUNCTIONS.map((owner) => `${this.#paths[owner]}/item-${item}-${owner}`),
      `${away}/${copyOf(`item-${item}`)}`,
    ]);
    if (roll < 45) return this.#putItem(`item-${item}`);
    if (roll < 57) return this.delete(`${items}/item-${item}`, dice.pick(POLICIES));
    if (roll < 70) return this.#putInput(input);
    if (roll < 75) return this.delete(`${inputs}/input-${input}`);
    if (roll < 88) return this.#cluster.api('PATCH', child, { metadata: { annotations: { answer: 'drift' } } });
    return this.delete(child);
  }

  #putItem(name: string, more: object = {}): Promise<unknown> {
    const spec = { value: ++this.#value, input: `input-${this.#dice.below(INPUTS)}`, group: this.#group(), ...more };
    return this.#apply(this.#paths.items, { kind: 'Item', metadata: { name }, spec });
  }

  #putInput(n: number): Promise<unknown> {
    const metadata = { name: `input-${n}`, labels: { group: this.#group() } };
    return this.#apply(this.#paths.inputs, { kind: 'Input', metadata, spec: { value: ++this.#value } });
  }

  #group(): string {
    return `g${this.#dice.below(GROUPS)}`;
  }

  #apply(
    collection: string,
    object: { kind: string; metadata: { name: string; labels?: object }; spec: object },
  ): Promise<unknown> {
    const path = `${collection}/${object.metadata.name}?fieldManager=workload&force=true`;
    const body = { apiVersion: 'chaos.example.com/v1', ...object };
    return this.#cluster.api('PATCH', path, body, 'application/apply-patch+yaml');
  }
}
