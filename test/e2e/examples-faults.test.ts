// `checkFaults` over every example that reconciles. pod-security only judges requests, so it has no run to cut.
import { join } from 'node:path';
import { ConfigMap, Deployment, Job, Namespace, Secret } from 'evenkeel/kinds';
import { startTestCluster, type TestCluster } from 'evenkeel/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { App } from '../../functions/app/app.ts';
import { Backup } from '../../functions/backup/backup.ts';
import { CloudDatabase } from '../../functions/cloud-database/cloud-database.ts';
import { startProviders, type Providers } from '../../functions/cloud-database/providers.ts';
import { DnsRecord } from '../../functions/dns/dns.ts';
import { startProvider, type Provider } from '../../functions/dns/provider.ts';
import { RedisUser } from '../../functions/redis-user/redis-user.ts';
import { AuthClaim } from '../../functions/tenant/auth-claim.ts';
import { Tenant } from '../../functions/tenant/tenant.ts';
import { Widget } from '../../functions/widget/widget.ts';
import { nodeOptions, ROOT } from '../support/evenkeel.ts';
import { everyTrialOr } from '../support/faults.ts';
import { redisCommand } from '../support/inspect-servers.ts';
import { startRedis, type TestServer } from '../support/servers.ts';

type Check = Parameters<TestCluster['checkFaults']>;

const FOLDERS = [
  ...['app', 'backup', 'cloud-database', 'dns', 'namespace-doctor', 'redis-user', 'reloader/deployments.ts'],
  ...['replicator/configmaps.ts', 'tenant', 'widget'],
];

let cluster: TestCluster;
let clouds: Providers;
let dns: Provider;
let redis: TestServer;

beforeAll(async () => {
  [clouds, dns, redis] = await Promise.all([
    startProviders({ searchLagMs: 200 }),
    startProvider({ perSecond: 1000 }),
    startRedis(),
  ]);
  const env = { ...clouds.env, ...dns.env, REDIS_URL: redis.url, STUCK_AFTER_SECONDS: '0', ...nodeOptions() };
  cluster = await startTestCluster(
    FOLDERS.map((folder) => join(ROOT, 'functions', folder)),
    { env, timeout: '2m' },
  );
});
afterAll(async () => {
  await Promise.all([cluster?.stop(), redis?.stop()]);
  clouds?.stop();
  dns?.stop();
});

const recordsOf = (namespace: string) => [...dns.records].filter(([, { name }]: any) => name === namespace);
const usersOf = async (namespace: string): Promise<string[]> =>
  (await redisCommand(redis.url, 'ACL', 'LIST')).filter((line: string) => line.startsWith(`user ${namespace}.`));
const containers = [{ name: 'main', image: 'main:1' }];

const database = (provider: 'idempotent' | 'searchable'): Check => [
  async ({ namespace, step }) => {
    const metadata = { name: 'a', namespace };
    await step(() => cluster.create(CloudDatabase, { metadata, spec: { provider, deletionPolicy: 'Delete' } }));
    await step(() => cluster.patch(CloudDatabase, { metadata }, { spec: { sizeGb: 20 } }));
  },
  { observe: ({ namespace }) => [...clouds.databases.values()].filter(({ owner }) => owner === `${namespace}/a`) },
];

/** Each with the trial that stands for the others, unless every trial is asked for. */
const CHECKS: Record<string, [string, ...Check]> = {
  widget: [
    'Step 2, cut after apply ConfigMap a',
    async ({ namespace, step }) => {
      const metadata = { name: 'a', namespace };
      await step(() => cluster.create(Widget, { metadata, spec: { message: 'hi', tokenSecret: 'a' } }));
      await step(() => cluster.create(Secret, { metadata }));
      await step(() => cluster.patch(Widget, { metadata }, { spec: { message: 'ho' } }));
    },
  ],
  app: [
    'Step 2, cut before delete Ingress a',
    async ({ namespace, step }) => {
      const metadata = { name: 'a', namespace };
      await step(() => cluster.create(App, { metadata, spec: { image: 'a:1', ingress: { host: 'a.example.com' } } }));
      await step(() => cluster.patch(App, { metadata }, { spec: { image: 'a:2', ingress: null } }));
      await step(async () => {
        const observedGeneration = (await cluster.get(Deployment, 'a', { namespace }))!.metadata.generation;
        const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
        await cluster.patchStatus(Deployment, { metadata }, { observedGeneration, ...counts });
      });
    },
  ],
  backup: [
    'Step 2, cut after create Job *',
    async ({ namespace, step }) => {
      const metadata = { name: 'a', namespace };
      const jobTemplate = { spec: { template: { spec: { restartPolicy: 'Never' as const, containers } } } };
      await step(() =>
        cluster.create(Backup, { metadata, spec: { targets: [{ name: 'x' }, { name: 'y' }], jobTemplate } }),
      );
      await step(() => cluster.patch(Backup, { metadata }, { spec: { targets: [{ name: 'x' }], run: 'again' } }));
      await step(async () => {
        const [job] = await cluster.list(Job, { namespace });
        const now = new Date().toISOString();
        const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' as const }));
        await cluster.patchStatus(Job, job!, { conditions, startTime: now, completionTime: now, succeeded: 1 });
      });
    },
  ],
  'cloud-database, idempotent': [
    'Step 1, cut before the third patch CloudDatabase a, then deleted',
    ...database('idempotent'),
  ],
  'cloud-database, searchable': ['Step 1, cut before the third patch CloudDatabase a', ...database('searchable')],
  dns: [
    'Step 1, cut before patch DnsRecord/status a, then deleted',
    async ({ namespace, step }) => {
      const metadata = { name: 'a', namespace };
      await step(() => cluster.create(DnsRecord, { metadata, spec: { name: namespace, value: '192.0.2.1' } }));
      await step(() => cluster.patch(DnsRecord, { metadata }, { spec: { value: '192.0.2.2' } }));
    },
    { observe: ({ namespace }) => Object.fromEntries(recordsOf(namespace)) },
  ],
  'redis-user': [
    'Step 1, cut after apply Secret a',
    async ({ namespace, step }) => {
      const metadata = { name: 'a', namespace };
      await step(() => cluster.create(RedisUser, { metadata, spec: {} }));
      await step(() => cluster.patch(RedisUser, { metadata }, { spec: { access: 'ReadWrite' } }));
    },
    { observe: ({ namespace }) => usersOf(namespace) },
  ],
  reloader: [
    'Steps 2 to 3, with no run between them',
    async ({ namespace, step }) => {
      const metadata = { name: 'a', namespace };
      const labels = { app: 'a' };
      const template = {
        metadata: { labels },
        spec: { containers, volumes: [{ name: 'a', configMap: { name: 'a' } }] },
      };
      const annotations = { 'reloader.evenkeel.dev/enabled': 'true' };
      await step(() => cluster.create(ConfigMap, { metadata, data: { level: 'info' } }));
      await step(() =>
        cluster.create(Deployment, {
          metadata: { ...metadata, annotations },
          spec: { selector: { matchLabels: labels }, template },
        }),
      );
      await step(() => cluster.patch(ConfigMap, { metadata }, { data: { level: 'debug' } }));
    },
  ],
  replicator: [
    'Step 2, cut after apply ConfigMap NAMESPACE-x/a, then deleted',
    async ({ namespace, step }) => {
      const metadata = { name: 'a', namespace };
      await step(async () => {
        await cluster.patch(Namespace, namespace, {
          metadata: { labels: { 'replicator.evenkeel.dev/trusted': 'true' } },
        });
        for (const team of ['x', 'y'])
          await cluster.create(Namespace, { metadata: { name: `${namespace}-${team}`, labels: { team } } });
      });
      const to = (selector: string) => ({ annotations: { 'replicator.evenkeel.dev/to': selector } });
      await step(() => cluster.create(ConfigMap, { metadata: { ...metadata, ...to('team') }, data: { a: '1' } }));
      await step(() => cluster.patch(ConfigMap, { metadata }, { metadata: to('team=y'), data: { a: '2' } }));
    },
  ],
  tenant: [
    'Step 3, cut after delete RoleBinding NAMESPACE-dev/tenant-members',
    async ({ namespace: name, step }) => {
      const spec = { namespaces: ['dev'], budget: { cpu: 1, memory: '1Gi' }, members: ['devs'], allowAuthClaims: true };
      await step(() => cluster.create(Tenant, { metadata: { name }, spec }));
      await step(() =>
        cluster.create(AuthClaim, { metadata: { name: 'a', namespace: `${name}-dev` }, spec: { serviceAccount: 'a' } }),
      );
      await step(() => cluster.patch(Tenant, name, { spec: { role: 'view' } }));
    },
  ],
  'namespace-doctor': [
    'Settled keys run again',
    async ({ namespace, step }) => {
      const name = `${namespace}-stuck`;
      await step(() => cluster.create(Namespace, { metadata: { name, finalizers: ['example.com/hold'] } }));
      await step(() => cluster.delete(Namespace, name));
    },
  ],
};

test.each(Object.keys(CHECKS))('%s ends the same under faults', { timeout: 900_000 }, async (name) => {
  const [trial, scenario, options] = CHECKS[name]!;
  expect((await cluster.checkFaults(scenario, { ...options, ...everyTrialOr(trial) })).trials).toBeGreaterThan(0);
});

test.each([
  ['dns', DnsRecord, (name: string) => ({ name, value: '192.0.2.1' }), recordsOf],
  ['redis-user', RedisUser, () => ({}), usersOf],
] as const)(
  '%s makes nothing twice after a restore, and leaves nothing',
  async (namespace, kind: any, specOf, madeIn) => {
    const metadata = { name: 'a', namespace };
    await cluster.create(Namespace, { metadata: { name: namespace } });
    await cluster.create(kind, { metadata, spec: specOf(namespace) });
    await cluster.settled();
    const { annotations } = (await cluster.get(kind, 'a', { namespace }))!.metadata;
    await cluster.patch(
      kind,
      { metadata },
      { metadata: { annotations: { 'evenkeel.dev/paused': 'true' }, finalizers: null } },
    );
    await cluster.delete(kind, { metadata });
    await cluster.settled();
    expect(await madeIn(namespace)).toHaveLength(1);

    await cluster.create(kind, { metadata: { ...metadata, annotations }, spec: specOf(namespace) });
    await cluster.settled();
    expect(await madeIn(namespace)).toHaveLength(1);
    await cluster.delete(kind, { metadata });
    await cluster.settled();
    expect(await madeIn(namespace)).toHaveLength(0);
  },
);
