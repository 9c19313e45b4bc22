import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../support/cluster.ts';
import { waitFor } from '../support/wait.ts';
import { copyOf } from './answer.ts';
import type { PlannedDeletion } from './plan.ts';
import { collections, FUNCTIONS, type Workload } from './workload.ts';

/** A primary whose name is never used again and whose children the workload leaves alone, so their fate is certain. */
export interface Family {
  name: string;
  /** By function: the UID of the child that it made first. */
  children: Record<string, string>;
  /** The UID of its first copy in the other namespace. */
  copy: string;
  /** Set once the API server has accepted the deletion. */
  deleted?: Pick<PlannedDeletion, 'policy' | 'editMs'>;
}

/** Notes which children these primaries have, and deletes the primaries as planned. */
export class Families {
  readonly all: Family[] = [];
  readonly #cluster: Cluster;
  readonly #paths: ReturnType<typeof collections>;
  readonly #workload: Workload;

  constructor(cluster: Cluster, namespace: string, workload: Workload) {
    this.#cluster = cluster;
    this.#paths = collections(namespace);
    this.#workload = workload;
  }

  /** Throws unless both children and the copy are there. */
  async note(name: string): Promise<void> {
    const uidAt = async (path: string): Promise<string> => (await this.#cluster.api('GET', path)).metadata.uid;
    const children: Family['children'] = {};
    for (const owner of FUNCTIONS) children[owner] = await uidAt(`${this.#paths[owner]}/${name}-${owner}`);
    this.all.push({ name, children, copy: await uidAt(`${this.#paths.away}/${copyOf(name)}`) });
  }

  /** Each request is tried until it lands, since the API server may be away. */
  async delete({ name, policy, delayMs, editMs }: PlannedDeletion): Promise<void> {
    const path = `${this.#paths.items}/${name}`;
    await sleep(delayMs);
    if (editMs !== undefined) {
      await waitFor(() => this.#workload.edit(name), { what: `an edit of ${name}` });
      await sleep(editMs);
    }
    // A 404 follows a deletion whose answer was lost.
    const send = (): Promise<unknown> =>
      this.#workload.delete(path, policy).then(
        () => true,
        (error) => error.code === 404 || Promise.reject(error),
      );
    await waitFor(send, { what: `the deletion of ${name}` });
    this.all.find((family) => family.name === name)!.deleted = { policy, editMs };
  }
}
