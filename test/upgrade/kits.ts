// Children that the old release makes, and that nothing touches until the upgrade is over. So the new release knows them
// only from what the old one has put into the cache.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Cluster } from '../support/cluster.ts';
import { waitFor } from '../support/wait.ts';

export const KIT_FUNCTION = join(import.meta.dirname, 'functions/kit.ts');

const NAMESPACE = 'kits';
const KITS = `/apis/upgrade.example.com/v1/namespaces/${NAMESPACE}/kits`;
const CONFIG_MAPS = `/api/v1/namespaces/${NAMESPACE}/configmaps`;
const decoded = (data: Record<string, string>): object =>
  Object.fromEntries(Object.entries(data).map(([field, value]) => [field, atob(value)]));
/** By collection: where a child holds its Kit's fields. */
const CHILDREN: Record<string, (child: any) => object> = {
  [CONFIG_MAPS]: ({ data }) => data,
  [`/api/v1/namespaces/${NAMESPACE}/secrets`]: ({ data }) => decoded(data),
  [`/apis/apps/v1/namespaces/${NAMESPACE}/deployments`]: ({ spec }) => spec.template.metadata.annotations,
};

const BEFORE = { parts: ['one', 'two'], fields: { a: '1', b: '2' } };
/** Each change has a Kit of its own, since the first write to a child renews its entry in the cache. */
const AFTER = {
  edited: { ...BEFORE, fields: { a: '1', b: '3' } },
  trimmed: { ...BEFORE, fields: { a: '1' } },
  shared: { ...BEFORE, fields: { a: '1' } },
  pruned: { ...BEFORE, parts: ['one'] },
};

/** Makes the API server log each request to write a child. One that changes nothing would show in no resourceVersion. */
export function auditFlags(dir: string): string[] {
  const rule = {
    level: 'Metadata',
    namespaces: [NAMESPACE],
    verbs: ['create', 'update', 'patch', 'delete'],
    resources: [
      { group: '', resources: ['configmaps', 'secrets'] },
      { group: 'apps', resources: ['deployments'] },
    ],
    omitStages: ['ResponseComplete'],
  };
  const policy = join(dir, 'policy.json');
  writeFileSync(policy, JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules: [rule] }));
  return [`--audit-policy-file=${policy}`, `--audit-log-path=${join(dir, 'audit.log')}`];
}

export class Kits {
  readonly #cluster: Cluster;
  readonly #auditDir: string;
  /** By path: each child's UID under the old release. */
  readonly #uids = new Map<string, string>();
  #oldWrites = 0;
  #pokes = 0;

  constructor(cluster: Cluster, auditDir: string) {
    this.#cluster = cluster;
    this.#auditDir = auditDir;
  }

  async create(): Promise<void> {
    const { api } = this.#cluster;
    await api('POST', '/api/v1/namespaces', { metadata: { name: NAMESPACE } });
    // The old release adopts this one, and a person stays a second owner of its fields.
    await api('POST', CONFIG_MAPS, { metadata: { name: 'shared-one' }, data: BEFORE.fields });
    for (const name of Object.keys(AFTER)) {
      await api('POST', KITS, { apiVersion: 'upgrade.example.com/v1', kind: 'Kit', metadata: { name }, spec: BEFORE });
      await this.#run(name, BEFORE);
    }
    for (const { path, uid } of await this.#children()) this.#uids.set(path, uid);
    this.#oldWrites = this.#writes().length;
    assert.ok(this.#oldWrites >= this.#uids.size, 'the audit log shows the writes that made the children');
  }

  /** Runs every Kit to its end, and checks that no child has been sent a write since it was made. */
  async expectNoWrites(): Promise<void> {
    for (const name of Object.keys(AFTER)) await this.#run(name, { ...BEFORE, poke: ++this.#pokes });
    assert.deepEqual(this.#writes().slice(this.#oldWrites), []);
  }

  /** An edit lands, a dropped field goes and a dropped child is pruned. No child is replaced on the way. */
  async expectStillOwned(): Promise<void> {
    for (const [name, spec] of Object.entries(AFTER)) await this.#run(name, spec);
    const wanted = Object.keys(CHILDREN).flatMap((collection) =>
      Object.entries(AFTER).flatMap(([name, { parts, fields }]) =>
        parts
          .map((part) => `${collection}/${name}-${part}`)
          .map((path) => ({ path, uid: this.#uids.get(path), fields })),
      ),
    );
    assert.deepEqual(new Set(await this.#children()), new Set(wanted));
  }

  async #run(name: string, spec: object): Promise<void> {
    const [path, patch] = [`${KITS}/${name}`, [{ op: 'replace', path: '/spec', value: spec }]];
    const { metadata } = await this.#cluster.api('PATCH', path, patch, 'application/json-patch+json');
    const done = async () => (await this.#cluster.get(path)).status?.observedGeneration === metadata.generation;
    await waitFor(done, { what: `a run of the Kit ${name}` });
  }

  async #children(): Promise<{ path: string; uid: string; fields: object }[]> {
    const lists = Object.entries(CHILDREN).map(async ([collection, fieldsOf]) =>
      (await this.#cluster.get(collection)).items.map((child: any) => ({
        path: `${collection}/${child.metadata.name}`,
        uid: child.metadata.uid,
        fields: fieldsOf(child),
      })),
    );
    return (await Promise.all(lists)).flat();
  }

  #writes(): string[] {
    const lines = readFileSync(join(this.#auditDir, 'audit.log'), 'utf8').split('\n').slice(0, -1);
    return lines.map((line) => JSON.parse(line)).map(({ verb, requestURI }) => `${verb} ${requestURI}`);
  }
}
