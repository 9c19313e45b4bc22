import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { SYSTEM } from '../support/serverless.ts';
import { waitFor } from '../support/wait.ts';
import { Etcd } from './etcd.ts';
import { total } from './metrics.ts';
import { INPUTS } from './peers/site-job.js';
import { child, CHILDREN, nameOf, NAMESPACE, widget, WIDGET_CRD, WIDGETS } from './objects.ts';

export const WIDGET_KEYS = `example.com/widgets/${NAMESPACE}/`;
export const CHILD_KEYS = `configmaps/${NAMESPACE}/`;

const TRIAL_KEYS = [
  WIDGET_KEYS,
  CHILD_KEYS,
  'namespaces/ca-',
  'configmaps/ca-',
  'leases/kube-system/kube-controller-manager',
  ...['configmaps', 'secrets', 'serviceaccounts'].map((kind) => `${kind}/${INPUTS}/`),
  'evenkeel.dev/reconcilefunctions/',
  `configmaps/${SYSTEM}/`,
];

export interface Requests {
  /** Attempts, refused ones included. */
  writes: number;
  /** Of one object. */
  reads: number;
  /** Each page counts, and so does a streaming list. */
  lists: number;
  /** All that are open now. */
  watches: number;
}

/** The one real API server that all trials share. */
export class Rig {
  readonly cluster: Cluster;
  readonly etcd: Etcd;
  readonly #watches = new Set<{ destroy(): void }>();
  #edits = 0;
  /** The name that was seeded last. */
  #last = nameOf(0);

  static async start(): Promise<Rig> {
    // The API server's work counts in the wall times, so it runs untuned.
    const cluster = await startCluster({ serverEnv: {} });
    for (const name of [NAMESPACE, INPUTS]) await cluster.api('POST', '/api/v1/namespaces', { metadata: { name } });
    await cluster.api('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', WIDGET_CRD);
    await waitFor(() => cluster.api('GET', `${WIDGETS}?resourceVersion=0`), { what: 'Widgets to be served' });
    return new Rig(cluster);
  }

  private constructor(cluster: Cluster) {
    this.cluster = cluster;
    this.etcd = new Etcd(cluster.etcdUrl);
  }

  /** Removes all that a trial may have made, and waits until the API server's caches have followed. */
  async clear(): Promise<void> {
    for (const prefix of TRIAL_KEYS) await this.etcd.remove(prefix);
    // Asking for the last object is cheap. Listing them all again and again would hold the caches up.
    for (const path of [WIDGETS, CHILDREN]) {
      const gone = async (): Promise<boolean> => !(await this.cluster.get(`${path}/${this.#last}?resourceVersion=0`));
      await waitFor(gone, { timeout: 180_000 });
    }
    const ours = ({ metadata: { name, namespace } }: any): boolean =>
      [NAMESPACE, INPUTS, SYSTEM].includes(namespace) || (namespace ?? name).startsWith('ca-');
    for (const path of [WIDGETS, '/api/v1/configmaps', '/api/v1/namespaces']) {
      await waitFor(async () => !(await this.cluster.api('GET', `${path}?resourceVersion=0`)).items.some(ours));
    }
  }

  async seed(count: number, { converged = false } = {}): Promise<void> {
    this.#last = nameOf(count - 1);
    const put = async (keys: string, path: string, make: (index: number) => unknown): Promise<void> => {
      const objects = Array.from({ length: count }, (_, index) => make(index));
      await this.etcd.put(keys, objects);
      await waitFor(() => this.cluster.get(`${path}/${this.#last}?resourceVersion=0`));
    };
    await put(WIDGET_KEYS, WIDGETS, (index) => widget(index, converged));
    if (converged) await put(CHILD_KEYS, CHILDREN, child);
  }

  /** Gives a Widget a message that no other has had. */
  async edit(index: number): Promise<{ message: string; sentAt: number }> {
    const [message, sentAt] = [`edit ${++this.#edits}`, performance.now()];
    await this.cluster.api('PATCH', `${WIDGETS}/${nameOf(index)}`, { spec: { message } });
    return { message, sentAt };
  }

  /** From now until the trial ends, notes when each ConfigMap's `keyOf` is first seen. */
  async sightings(keyOf = (configMap: any): string => configMap.data?.message): Promise<Map<string, number>> {
    const { url, token, caFile } = this.cluster;
    const seen = new Map<string, number>();
    const from = `${url}/api/v1/configmaps?watch=true&resourceVersion=${await this.etcd.revision()}`;
    const options = { ca: await readFile(caFile), headers: { authorization: `Bearer ${token}` } };
    const body = await new Promise<any>((resolve, reject) => get(from, options, resolve).on('error', reject));
    this.#watches.add(body);
    const lines = createInterface(body).on('error', () => {});
    lines.on('line', (line) => {
      const [at, key] = [performance.now(), keyOf(JSON.parse(line).object)];
      if (!seen.has(key)) seen.set(key, at);
    });
    return seen;
  }

  endWatches(): void {
    for (const watch of this.#watches) watch.destroy();
    this.#watches.clear();
  }

  /** Returns a reader of what the API server itself has counted since now. The harness's edits are left out. */
  async countRequests(): Promise<() => Promise<Requests>> {
    const before = await this.#requests();
    return async () => {
      const now = await this.#requests();
      const since = (key: keyof Requests): number => now[key] - before[key];
      return { writes: since('writes'), reads: since('reads'), lists: since('lists'), watches: now.watches };
    };
  }

  /** Every Widget has its status, and a child that it controls and that holds its message. */
  async verify(count: number): Promise<void> {
    const [widgets, children] = await Promise.all([WIDGETS, CHILDREN].map((path) => this.cluster.api('GET', path)));
    assert.deepEqual([widgets.items.length, children.items.length], [count, count], 'Widgets and children');
    widgets.items.forEach(({ metadata: { name, uid, generation }, spec, status }: any, index: number) => {
      const { metadata, data } = children.items[index];
      const [owner] = metadata.ownerReferences;
      assert.deepEqual(
        [metadata.name, data, owner.uid, owner.controller, status?.observedGeneration],
        [name, { message: spec.message }, uid, true, generation],
      );
    });
  }

  async #requests(): Promise<Requests> {
    const text: string = await this.cluster.api('GET', '/metrics');
    const kinds = /[{,]resource="(widgets|configmaps)"/;
    const count = (...patterns: RegExp[]): number => total(text, 'apiserver_request_total', kinds, ...patterns);
    const streamed = total(text, 'apiserver_watch_list_duration_seconds_count', kinds);
    return {
      writes: count(/verb="(APPLY|PATCH|POST|PUT|DELETE)"/, /resource="configmaps"|subresource="status"/),
      reads: count(/verb="(GET|LIST)"/, /scope="resource"/),
      lists: count(/verb="LIST"/, /scope="cluster"/) + streamed,
      watches: total(text, 'apiserver_longrunning_requests', kinds, /verb="WATCH"/, /scope="cluster"/),
    };
  }
}
