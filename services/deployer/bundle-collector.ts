import { readyOf, specsOf, type ReconcileFunction } from '../../lib/deployment/format.ts';
import { BUNDLE_LABEL, CORE_PATH } from '../../lib/deployment/names.ts';
import { recordName } from '../../lib/deployment/record.ts';
import { ignoring, listFunctions, listMetadata } from '../../lib/deployment/requests.ts';
import type { KubeClient } from '../../lib/kube/types.ts';

export const SWEEP_MS = 300_000;

function partsInUse(functions: Iterable<ReconcileFunction>): Set<string> {
  const live = [...functions].filter((fn) => fn.status?.serving || readyOf(fn)?.reason !== 'Removed');
  return new Set(
    live.flatMap((fn) => {
      const kept = fn.status?.revisions?.map(({ spec }) => spec) ?? [];
      return [...specsOf(fn), ...kept].flatMap((spec) => [...spec.bundle.parts, recordName(fn.metadata.name, spec)]);
    }),
  );
}

/**
 * Deletes the bundle parts and records that no function points at. Parts are applied before their function, so one that was never
 * seen in use is given `SWEEP_MS` for its function to arrive.
 */
export class BundleCollector {
  readonly #client: KubeClient;
  readonly #now: () => number;
  #used = new Set<string>();
  /** The parts that went out of use since the last sweep. */
  #dropped = new Set<string>();
  /** By UID, when each other part was first found unused. */
  #strays = new Map<string, number>();

  constructor(client: KubeClient, now: () => number = Date.now) {
    this.#client = client;
    this.#now = now;
  }

  /** Says whether a sweep has something to delete. */
  follow(functions: Iterable<ReconcileFunction>): boolean {
    const used = partsInUse(functions);
    this.#dropped = new Set([...this.#dropped, ...this.#used].filter((part) => !used.has(part)));
    this.#used = used;
    return this.#dropped.size > 0;
  }

  /** For a replica that leaves the sweeping to another. */
  forget(): void {
    this.#dropped.clear();
    this.#strays.clear();
  }

  async sweep(): Promise<void> {
    const due = [...this.#dropped];
    const strays = new Map<string, number>();
    let usedNow: Set<string> | undefined;
    const path = `${CORE_PATH}/configmaps`;
    for await (const { name, uid } of listMetadata(this.#client, path, { labelSelector: BUNDLE_LABEL })) {
      if (this.#used.has(name)) continue;
      const since = this.#strays.get(uid) ?? this.#now();
      if (this.#dropped.has(name) || this.#now() - since >= SWEEP_MS) {
        // The watch may be behind a rollback, or may have stalled.
        if ((usedNow ??= partsInUse(await listFunctions(this.#client))).has(name)) continue;
        const body = { preconditions: { uid } };
        await this.#client.request({ method: 'DELETE', path: `${path}/${name}`, body }).catch(ignoring(404, 409));
      } else strays.set(uid, since);
    }
    this.#strays = strays;
    for (const name of due) this.#dropped.delete(name);
  }
}
