// Topics, triggers, schedules, limits and functions with no `for`, on real servers.
import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startProvider } from '../../functions/dns/provider.ts';
import { freePort } from '../../lib/control-plane/server-process.ts';
import { borrowCluster } from '../support/borrowed-cluster.ts';
import type { Cluster } from '../support/cluster.ts';
import { cli, ROOT, startBackends, startEvenkeel, writeFiles } from '../support/evenkeel.ts';
import type { Backends, Instance } from '../support/evenkeel.ts';
import { redisCommand } from '../support/inspect-servers.ts';
import { startOtlpReceiver, type OtlpReceiver } from '../support/otlp-receiver.ts';
import { installChart, SYSTEM } from '../support/serverless.ts';
import { sendWithToken, triggersUrl } from '../support/triggers.ts';
import { waitFor } from '../support/wait.ts';

const FILE = join(import.meta.dirname, 'fixtures/outside.ts');
const DNS = join(ROOT, 'functions/dns');
const LISTEN = ['--trigger-listen', '127.0.0.1:0'];

let cluster: Cluster;
let backends: Backends;
beforeAll(async () => void ([cluster, backends] = await Promise.all([borrowCluster(), startBackends()])));
afterAll(() => Promise.all([backends?.stop(), cluster?.stop()]));

const ask = async ({ url }: Instance, route: string): Promise<any> => (await fetch(`${url}/api/v1/${route}`)).json();
const statusOf = async (instance: Instance, name: string) =>
  (await ask(instance, 'status')).functions.find((each: any) => each.name === name);
const wokenBy = ({ causes }: any): string[] => causes.map(({ description }: any) => description);

function sitesIn(namespace: string) {
  const path = `/api/v1/namespaces/${namespace}/configmaps`;
  const why = (instance: Instance, name: string) => ask(instance, `why?function=site&key=${namespace}/${name}`);
  return {
    path,
    why,
    create: (name: string, data: object) =>
      cluster.api('POST', path, { metadata: { name, labels: { site: 'yes' } }, data }),
    /** Waits until the key has had this many runs, and has no other coming. */
    ran: (instance: Instance, name: string, count: number) =>
      waitFor(async () => {
        const answer = await why(instance, name);
        expect([answer.state, answer.runs.length]).toEqual(['idle', count]);
        return answer;
      }),
  };
}

const run = (namespace: string, flags: string[], env: Record<string, string> = {}) =>
  startEvenkeel(['run', FILE, '--kubeconfig', cluster.kubeconfig, '-n', namespace, '--lease', '20s', ...flags], {
    env: { TOKEN: 'open', NAMESPACE: namespace, JOURNAL: cluster.dir, ...env },
  });

describe.each(['embedded', 'nats'] as const)('%s', (mode) => {
  let instance: Instance;
  let otlp: OtlpReceiver;
  let namespace: string;
  let sites: ReturnType<typeof sitesIn>;
  const send = (trigger: string, body?: unknown, token = 'open') =>
    sendWithToken(`${triggersUrl(instance)}/triggers/site/${trigger}`, token, body);
  const span = (check: (attributes: any) => boolean, name: string) =>
    waitFor(() => otlp.spans.find((each) => each.name === name && check(each.attributes)));

  beforeAll(async () => {
    [namespace, otlp] = await Promise.all([cluster.namespace(), startOtlpReceiver()]);
    sites = sitesIn(namespace);
    const tracing = {
      OTEL_EXPORTER_OTLP_ENDPOINT: otlp.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
      OTEL_BSP_SCHEDULE_DELAY: '100',
    };
    const flags = [...backends.flags(mode), ...LISTEN, '--idle-timeout', '2500ms'];
    instance = await run(namespace, flags, { ...tracing, CRON: '* * * * * *' });
  });
  afterAll(() => Promise.all([instance?.stop('SIGKILL'), otlp?.stop()]));

  test('a trigger wakes the keys that depend on its topics, from zero, and why and the trace name it', async () => {
    await Promise.all([sites.create('a', { topic: 'org/a' }), sites.create('b', { topic: 'org/b' })]);
    await Promise.all([sites.ran(instance, 'a', 1), sites.ran(instance, 'b', 1)]);
    await waitFor(async () => (await statusOf(instance, 'site')).processes === 0);

    const push = { repositories: ['org/a', 'org/none'] };
    expect([await send('push', push, 'wrong'), await send('push', {}), await send('unset')]).toEqual([401, 503, 503]);
    expect(await send('push', push)).toBe(202);
    const { runs, dependencies } = await sites.ran(instance, 'a', 2);
    expect(wokenBy(runs[0])).toEqual(['the trigger push, for the topic "org/a"']);
    expect(dependencies.slice(1)).toEqual(['the topic "org/a"', 'the trigger all', 'the trigger unset']);
    await sites.ran(instance, 'b', 1);

    const reconcile = await span((each) => each['evenkeel.topic'] === 'org/a', 'reconcile site');
    const request = await span((each) => Number(each['evenkeel.keys']) === 1, 'trigger site/push');
    expect(reconcile).toMatchObject({ parentSpanId: request.spanId, attributes: { 'evenkeel.trigger': 'push' } });
    const metrics = await (await fetch(`${instance.url}/metrics`)).text();
    expect(metrics).toContain('evenkeel_trigger_requests_total{controller="site",trigger="push",code="202"} 1');
    await waitFor(async () => (await statusOf(instance, 'site')).triggers[0].accepted === 1);
    const { stdout } = await cli(['status', '--url', instance.url]);
    expect(stdout).toContain('Problem: site: trigger unset: Its secret, NO_SUCH_SECRET, is not set');
    expect(stdout).toMatch(/\/triggers\/site\/push +1 +2 .*503 topics failed: /);
  });

  test('a topic is dropped with the run that stops naming it, and can be given by hand', async () => {
    await cluster.api('PATCH', `${sites.path}/b`, { data: { topic: 'org/c' } });
    await sites.ran(instance, 'b', 2);
    const byHand = async (topic: string) =>
      (await cli(['trigger', 'site', '--topic', topic, '--url', instance.url])).stdout;
    expect(await Promise.all([byHand('org/b'), byHand('org/c')])).toEqual([
      expect.stringContaining('No key of site depends on the topic "org/b"'),
      'Queued 1 key for site.\n',
    ]);
    expect(wokenBy((await sites.ran(instance, 'b', 3)).runs[0])).toEqual(['a manual trigger, for the topic "org/c"']);
  });

  test("triggers during a key's first run give one more run", async () => {
    await sites.create('busy', { topic: 'busy', gate: namespace });
    await waitFor(() => instance.logs.some(({ msg, key }) => msg === 'at the gate' && key.endsWith('/busy')));
    expect([await send('all'), await send('push', { repositories: ['busy'] })]).toEqual([202, 202]);
    writeFileSync(join(cluster.dir, namespace), '');
    const { runs } = await sites.ran(instance, 'busy', 2);
    expect(wokenBy(runs[0])).toEqual(['the trigger all', 'the trigger push, for the topic "busy"']);
  });

  test('requeueAt runs a key at that time and not before, and one that is no date fails the run', async () => {
    const at = Date.now() + 2000;
    await Promise.all([
      sites.create('timed', { at: new Date(at).toISOString() }),
      sites.create('undated', { at: 'soon' }),
    ]);
    const { runs } = await waitFor(async () => {
      const answer = await sites.why(instance, 'timed');
      return answer.runs[0]?.outcome === 'success' && answer;
    });
    expect(runs[0].at + runs[0].durationMs).toBeGreaterThanOrEqual(at);
    expect(runs.length).toBeLessThanOrEqual(2);
    await waitFor(async () => (await sites.why(instance, 'undated')).runs[0]?.error.includes('no valid Date'));
    await cluster.api('DELETE', `${sites.path}/undated`);
  });

  test('a function with no for runs at start and when what it read changes, and mends what it applied', async () => {
    const holds = (names: string) =>
      waitFor(async () => {
        const { data, metadata } = await cluster.get(`${sites.path}/index`);
        expect([data, metadata.ownerReferences]).toEqual([{ names, given: 'undefined' }, undefined]);
        return true;
      });
    await holds('');
    await cluster.api('POST', `/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata: { name: 'one' } });
    await holds('one');
    await cluster.api('DELETE', `${sites.path}/index`);
    await holds('one');
    expect((await ask(instance, 'why?function=index&key=other')).error).toContain('its one key is index');
  });

  test('why and the trace name the schedule', async () => {
    const schedule = '* * * * * * (Europe/Berlin)';
    await waitFor(async () =>
      wokenBy((await ask(instance, 'why?function=ticker&key=ticker')).runs[0]).includes(`the schedule ${schedule}`),
    );
    await span((each) => each['evenkeel.schedule'] === schedule, 'reconcile ticker');
  });

  test('the wait for a limit is in the trace', async () => {
    await sites.create('paced', { limit: 'api', rate: '2/s', turns: '3' });
    const { attributes } = await span((each) => each['evenkeel.key'].endsWith('/paced'), 'reconcile site');
    expect(attributes).toHaveProperty(['evenkeel.limit.wait_ms']);
    await span((each) => each['evenkeel.limit'] === 'api', 'limit wait');
  });
});

test('a wait for a limit outlasts the timeout; a shutdown does not wait for it, and counts no failure', async () => {
  const namespace = await cluster.namespace();
  const sites = sitesIn(namespace);
  const flags = [...backends.flags('redis'), '--drain-timeout', '10m'];
  const start = async () => {
    const instance = await run(namespace, flags, { TIMEOUT: '3s' });
    onTestFinished(async () => void (await instance.stop('SIGKILL')));
    return instance;
  };
  const first = await start();
  await sites.create('patient', { limit: 'slow', rate: '12/m', turns: '2' });
  await sites.create('stuck', { limit: 'slowest', rate: '1/h', turns: '2' });
  const { runs } = await sites.ran(first, 'patient', 1);
  expect(runs[0]).toMatchObject({ outcome: 'success', limited: { names: ['slow'] } });
  expect(runs[0].durationMs).toBeGreaterThan(3000);
  expect((await cli(['why', 'site', `${namespace}/patient`, '--url', first.url])).stdout).toMatch(
    /waited +\S+ for the limit slow/,
  );
  expect((await statusOf(first, 'site')).triggers[0].problem).toContain('--trigger-listen');

  expect((await sites.why(first, 'stuck')).summary).toMatch(
    /running now, and waits for a limit. Its turn comes in 59m/,
  );
  expect(await first.stop()).toBe(0);
  const second = await start();
  const stuck = await waitFor(async () => {
    const answer = await sites.why(second, 'stuck');
    return answer.state === 'running' && answer;
  });
  expect(stuck).toMatchObject({
    failures: 0,
    runs: [{ outcome: 'aborted', error: expect.stringContaining('waiting for a limit') }],
  });

  // The first run gave its second turn back, so the new run has that one, an hour after the first, and not the third.
  const [redis, prefix] = ['--redis', '--prefix'].map((flag) => flags[flags.indexOf(flag) + 1]!);
  const turns = await waitFor(async () => {
    const members: string[] = await redisCommand(
      redis!,
      'ZRANGE',
      `{${prefix}:store}:2:turns:${hash('sha1', 'slowest')}`,
      0,
      -1,
    );
    const found = members.map((member) => member.split(' '));
    return new Set(found.map(([, token]) => token)).size === 2 && found.map(([time]) => Number(time));
  });
  expect(turns.map((time) => (time - turns[0]!) / 3.6e9)).toEqual([0, 1]);
});

test('runs that wait at a slow rate go on when the revision that named it is replaced', async () => {
  const namespace = await cluster.namespace();
  const source = (rate: string) => `import { defineFunction } from 'evenkeel';
export default defineFunction({ name: 'typo', reconcile: (_, ctx) => ctx.limit('shared', '${rate}') });`;
  const flags = backends.flags('redis');
  const typo = async (rate: string) => {
    const folder = await writeFiles(join(cluster.dir, `typo-${rate.at(-1)}`), { 'typo.ts': source(rate) });
    const instance = await startEvenkeel([
      'run',
      folder,
      '--kubeconfig',
      cluster.kubeconfig,
      '--lease',
      '30s',
      ...flags,
    ]);
    onTestFinished(async () => void (await instance.stop('SIGKILL')));
    return instance;
  };
  const [instance] = await Promise.all([run(namespace, flags), typo('20/h')]);
  onTestFinished(async () => void (await instance.stop('SIGKILL')));
  await waitFor(async () => (await ask(instance, 'why?function=typo&key=typo')).runs.length > 0);
  const sites = sitesIn(namespace);
  const names = ['a', 'b', 'c'];
  for (const name of names) await sites.create(name, { limit: 'shared', rate: '20/s', turns: '1' });
  for (const name of names)
    await waitFor(async () => /Its turn comes in \d+m/.test((await sites.why(instance, name)).summary));

  await typo('20/s');
  for (const name of names) {
    const done = await waitFor(async () => {
      const answer = await sites.why(instance, name);
      return answer.runs[0]?.outcome === 'success' && answer;
    });
    expect(done.runs[1]).toMatchObject({ outcome: 'aborted', error: expect.stringContaining('rate has changed') });
  }
});

test('plan runs a function with no for, and waits for no limit', async () => {
  const namespace = await cluster.namespace();
  await sitesIn(namespace).create('slow', { topic: 'a', limit: 'api', rate: '1/h', turns: '3' });
  const flags = ['--kubeconfig', cluster.kubeconfig, '-n', namespace, '--env', `NAMESPACE=${namespace}`, '-o', 'json'];
  const { keys, changes } = JSON.parse((await cli(['plan', FILE, ...flags])).stdout);
  expect(keys.map(({ key, outcome }: any) => `${key} ${outcome}`).sort()).toEqual(
    ['index', `${namespace}/slow`, 'ticker'].map((key) => `${key} planned`),
  );
  expect(changes).toMatchObject([{ action: 'create', name: 'index' }]);
});

test('a bad rate is refused at load', async () => {
  const source = `import { defineFunction } from 'evenkeel';
export default defineFunction({ name: 'bad', reconcile: (_, ctx) => ctx.limit('api', '5/sec') });`;
  const { code, stderr } = await cli(['generate', await writeFiles(join(cluster.dir, 'bad'), { 'bad.ts': source })]);
  expect([code, stderr]).toEqual([2, expect.stringContaining('The rate in ctx.limit("api", …) is "5/sec"')]);
});

test('dns: 200 keys on 3 replicas draw no 429, a webhook mends a record in one run, and deletion cleans up', async () => {
  // It saves up enough for the 48 runs that may be under way, in case this process reads all their requests at once.
  const [namespace, provider] = await Promise.all([cluster.namespace(), startProvider({ perSecond: 50 })]);
  onTestFinished(provider.stop);
  const flags = ['--kubeconfig', cluster.kubeconfig, '-n', namespace, '--install-crds', '--lease', '30s', ...LISTEN];
  const args = ['run', DNS, ...flags, ...backends.flags('redis')];
  const replicas = await Promise.all([1, 2, 3].map(() => startEvenkeel(args, { env: provider.env })));
  onTestFinished(async () => void (await Promise.all(replicas.map((replica) => replica.stop('SIGKILL')))));
  const [first] = replicas as [Instance];
  provider.webhookUrl = `${triggersUrl(first)}/triggers/dns/changed`;
  await waitFor(async () => (await statusOf(first, 'dns')).runners === 3);

  const path = `/apis/examples.evenkeel.dev/v1/namespaces/${namespace}/dnsrecords`;
  const [one] = await Promise.all(
    Array.from({ length: 200 }, (_, n) =>
      cluster.api('POST', path, {
        ...{ apiVersion: 'examples.evenkeel.dev/v1', kind: 'DnsRecord', metadata: { name: `r${n}` } },
        spec: { name: `r${n}.example.com`, value: `192.0.2.${n}` },
      }),
    ),
  );
  const settled = (runs: number) =>
    waitFor(
      async () => {
        expect(await statusOf(first, 'dns')).toMatchObject({ runs, errors: 0, queue: { waiting: 0, active: 0 } });
        return true;
      },
      { timeout: 120_000 },
    );
  await settled(200);
  expect(provider.records.size).toBe(200);
  expect((await ask(first, 'status')).replicas.filter(({ functions }: any) => functions.dns.runs > 0)).toHaveLength(3);

  const { uid } = one.metadata;
  expect(await provider.change(uid, { ...one.spec, value: '203.0.113.1' })).toBe(202);
  await settled(201);
  expect(provider.records.get(uid)).toEqual(one.spec);

  await cluster.api('DELETE', `${path}/r0`);
  await waitFor(async () => !(await cluster.get(`${path}/r0`)));
  expect([provider.records.has(uid), provider.requests.filter(({ code }) => code === 429)]).toEqual([false, []]);
}, 240_000);

test('on the platform, the status says what a trigger lacks, and the webhooks role serves it', async () => {
  const namespace = await cluster.namespace();
  const kubeconfig = await cluster.kubeconfigFor({ token: await installChart(cluster) });
  const flags = ['--kubeconfig', kubeconfig, '--lease', '20s', ...backends.flags('redis')];
  const serve = async (...args: string[]) => {
    const instance = await startEvenkeel(['serve', ...args, ...flags]);
    onTestFinished(async () => void (await instance.stop('SIGKILL')));
    return instance;
  };
  const source = `import { defineFunction } from 'evenkeel';
import { ConfigMap } from 'evenkeel/kinds';
export default defineFunction({
  name: 'job',
  owns: [ConfigMap],
  triggers: { go: { verify: 'bearer', secretEnv: 'TOKEN', topics: ({ body }) => [body.topic] } },
  async reconcile(_, ctx) {
    await ctx.dependOn('news');
    await ctx.apply(ConfigMap, { metadata: { name: 'job', namespace: '${namespace}' } });
  },
});`;
  const folder = await writeFiles(join(cluster.dir, 'job'), { 'job.ts': source });
  const deploy = (...more: string[]) =>
    cli(['deploy', folder, '-n', namespace, '--kubeconfig', cluster.kubeconfig, ...more]);
  const condition = (reason: string) =>
    waitFor(async () => {
      const { status } = await cluster.get(`/apis/evenkeel.dev/v1/namespaces/${SYSTEM}/reconcilefunctions/job`);
      return status.conditions.find((each: any) => each.type === 'TriggersRefused' && each.reason === reason);
    });

  const platform = await serve();
  const { code, stdout, stderr } = await deploy();
  expect([code, stdout + stderr]).toEqual([
    0,
    expect.stringContaining('warning: Trigger go: No replica listens for triggers'),
  ]);
  await waitFor(() => cluster.get(`/api/v1/namespaces/${namespace}/configmaps/job`));

  const address = `127.0.0.1:${await freePort()}`;
  await serve('webhooks', '--trigger-listen', address);
  const send = () => sendWithToken(`http://${address}/triggers/job/go`, 'open', { topic: 'news' });
  expect((await condition('SecretUnusable')).message).toContain('Its secret, TOKEN, is not set');
  expect(await send()).toBe(503);

  expect(await deploy('--env', 'TOKEN=open')).toMatchObject({ code: 0 });
  await condition('Listening');
  expect(await send()).toBe(202);
  await waitFor(async () =>
    wokenBy((await ask(platform, 'why?function=job&key=job')).runs[0])
      .join()
      .includes('the trigger go'),
  );
}, 240_000);
