import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { borrowCluster } from '../support/borrowed-cluster.ts';
import type { Cluster } from '../support/cluster.ts';
import {
  cli,
  MODES,
  UNLIKE_MODES,
  startBackends,
  startEvenkeel,
  WIDGET,
  writeFiles,
  type Backends,
} from '../support/evenkeel.ts';
import { startFaultProxy } from '../support/fault-proxy.ts';
import { idle } from '../support/probes.ts';
import { freePort } from '../support/servers.ts';
import { waitFor } from '../support/wait.ts';

let cluster: Cluster;
let backends: Backends;

beforeAll(async () => {
  [cluster, backends] = await Promise.all([borrowCluster({ controllers: true }), startBackends()]);
});
afterAll(() => Promise.all([cluster?.stop(), backends?.stop()]));

const project = async (files: Record<string, string>) =>
  writeFiles(await mkdtemp(join(cluster.dir, 'project-')), files);
const definition = (fields: string, name = 'mine') => `import { defineFunction, defineResource, z } from 'evenkeel';
import { ConfigMap } from 'evenkeel/kinds';
export default defineFunction({ name: '${name}', for: ConfigMap, reconcile() {}, ${fields} });`;
const start = (path: string, ...flags: string[]) =>
  startEvenkeel(['run', path, '--kubeconfig', cluster.kubeconfig, ...flags]);

describe("a user's mistake gets one message and exit 2", () => {
  const refused = async (args: string[], expected: RegExp, env = {}) => {
    const { code, stderr } = await cli(args, {
      env: { EVENKEEL_LISTEN: '127.0.0.1:0', EVENKEEL_KUBECONFIG: cluster.kubeconfig, ...env },
    });
    expect(stderr).toMatch(expected);
    expect([code, stderr.match(/^error: /gm)?.length, /^\s+at /m.test(stderr)]).toEqual([2, 1, false]);
  };

  test.for([
    ['a syntax error', { 'a.ts': 'export default {\n  name: ,\n}' }, /a\.ts:2/],
    ['an unknown option', { 'a.ts': definition('concurency: 2') }, /concurency.*concurrency/s],
    ['a bad duration', { 'a.ts': definition("timeout: '5 minutes'") }, /timeout.*"5 minutes".*'5m'/s],
    [
      'two functions of one name',
      { 'a.ts': definition(''), 'b.ts': definition('') },
      /mine.*a\.ts.*b\.ts|a\.ts.*b\.ts.*mine/s,
    ],
  ] as const)('%s', async ([, files, expected]) => {
    const path = await project(files);
    for (const mode of MODES) await refused(['run', path, ...backends.flags(mode)], expected);
  });

  test('a missing kubeconfig', () => refused(['run', WIDGET], /kubeconfig/i, { EVENKEEL_KUBECONFIG: '' }));

  test('an unreachable API server, or refused credentials', async () => {
    const server = `https://127.0.0.1:${await freePort()}`;
    await refused(
      ['run', WIDGET, '--kubeconfig', await cluster.kubeconfigFor({ server })],
      new RegExp(`Cannot reach.*${server}`),
    );
    await refused(
      ['run', WIDGET, '--kubeconfig', await cluster.kubeconfigFor({ token: 'wrong' })],
      /credentials were refused/,
    );
  });

  test('an unreachable Redis or NATS, or NATS without Redis', async () => {
    const port = await freePort();
    await refused(['run', WIDGET, '--redis', `redis://127.0.0.1:${port}`], new RegExp(`Redis.*${port}`));
    await refused(
      ['run', WIDGET, ...backends.flags('redis'), '--nats', `nats://127.0.0.1:${port}`],
      new RegExp(`NATS.*${port}`),
    );
    await refused(['run', WIDGET, '--nats', backends.nats.url], /Add --redis/);
  });

  test('a taken port', async () => {
    const server = createServer();
    await once(server.listen(0, '127.0.0.1'), 'listening');
    await refused(
      ['run', WIDGET, '--listen', `127.0.0.1:${(server.address() as AddressInfo).port}`],
      /in use.*--listen/,
    );
    server.close();
  });

  test('a bad flag or variable', async () => {
    await refused(['run', WIDGET, '--wach'], /--watch/);
    await refused(['run', WIDGET, '--idle-timeout', '5'], /--idle-timeout is "5"/);
    await refused(['run', WIDGET], /EVENKEEL_WATCH.*true or false/, { EVENKEEL_WATCH: 'maybe' });
  });
});

test("--watch follows an edit to an import, outlives a broken one, and a stack points at the user's line", async () => {
  const namespace = await cluster.namespace();
  await cluster.api('POST', `/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name: 'subject' } });
  const path = await project({
    'fn.ts': `import { act } from './lib/act.ts';\n${definition('').replace('reconcile() {}', 'reconcile: (_, ctx) => act(ctx)')}`,
    'lib/act.ts': "export const act = (ctx: any): void => ctx.log.info('first');",
  });
  const evenkeel = await start(path, '--watch', '-n', namespace);
  const logged = (pattern: RegExp) => waitFor(() => evenkeel.logs.find(({ msg }) => pattern.test(msg)));
  await logged(/^first$/);
  await writeFiles(path, { 'lib/act.ts': 'export const act = (' });
  await logged(/^reload failed.*act\.ts:1/s);
  const health = async (): Promise<string> =>
    JSON.stringify(((await (await fetch(`${evenkeel.url}/api/v1/status`)).json()) as any).verdict);
  expect(await health()).toMatch(/cannot load its edited files.*act\.ts:1/);
  await writeFiles(path, {
    'lib/act.ts': "type Unused = 1;\n\nexport function act(): void {\n  throw new Error('second');\n}",
  });
  expect((await logged(/^reconcile failed/)).stack).toMatch(/second\n.*act\.ts:4/);
  await waitFor(async () => !(await health()).includes('edited files'));
  expect(await evenkeel.stop()).toBe(0);
});

test('--watch follows assets that are edited, added, or replaced with their folder', async () => {
  const namespace = await cluster.namespace();
  await cluster.api('POST', `/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name: 'subject' } });
  const reconcile = `assets: ['chart/**'], reconcile(_, ctx) {
    const folder = import.meta.dirname + '/chart/';
    ctx.log.info(fs.readdirSync(folder).map((name) => fs.readFileSync(folder + name)).join());
  }`;
  const path = await project({
    'fn.ts': `import fs from 'node:fs';\n${definition('').replace('reconcile() {}', reconcile)}`,
    'chart/a.yaml': 'one',
  });
  const evenkeel = await start(path, '--watch', '-n', namespace);
  const logged = (text: string) => waitFor(() => evenkeel.logs.find(({ msg }) => msg === text));
  await logged('one');
  await writeFiles(path, { 'chart/b.txt': 'two' });
  await logged('one,two');
  await rm(join(path, 'chart'), { recursive: true });
  await writeFiles(path, { 'chart/a.yaml': 'three' });
  await logged('three');
  await writeFiles(path, { 'chart/a.yaml': 'four' });
  await logged('four');
  expect(await evenkeel.stop()).toBe(0);
});

test('SIGTERM lets a run in hand finish, and cuts one short after --drain-timeout', async () => {
  const namespace = await cluster.namespace();
  const configMaps = `/api/v1/namespaces/${namespace}/configmaps`;
  for (const name of ['brief', 'endless']) await cluster.api('POST', configMaps, { metadata: { name } });
  const path = await project({
    'fn.js': definition('').replace(
      'reconcile() {}',
      `async reconcile(object, ctx) {
      ctx.log.info('begun');
      while (object.metadata.name === 'endless' || !(await ctx.get(ConfigMap, 'brief', { live: true })).data) await new Promise((go) => setTimeout(go, 20));
      await ctx.patch(ConfigMap, object, { data: { finished: 'yes' } });
    }`,
    ),
  });
  const evenkeel = await start(path, '-n', namespace, '--drain-timeout', '5s');
  await waitFor(() => evenkeel.logs.filter(({ msg }) => msg === 'begun').length === 2);
  evenkeel.signal('SIGTERM');
  await waitFor(async () => (await fetch(`${evenkeel.url}/readyz`)).status === 503);
  await cluster.api('PATCH', `${configMaps}/brief`, { data: { go: 'on' } });
  expect(await evenkeel.exited).toBe(0);
  expect((await cluster.get(`${configMaps}/brief`)).data.finished).toBe('yes');
});

test('one off-schema object among a hundred fails alone, and a CRD that is not ours is not overwritten', async () => {
  const namespace = await cluster.namespace();
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const crd = await cluster.api('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: 'widgets.example.com' },
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { kind: 'Widget', plural: 'widgets' },
      versions: [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }],
    },
  });
  const evenkeel = await start(WIDGET, '--install-crds', '-n', namespace);
  const widgets = `/apis/example.com/v1/namespaces/${namespace}/widgets`;
  await waitFor(() => cluster.get(widgets));
  for (let n = 0; n < 100; n++) {
    await cluster.api('POST', widgets, {
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      metadata: { name: `w${n}` },
      spec: { message: n === 50 ? 5 : 'fine' },
    });
  }
  await idle(cluster, evenkeel, namespace);
  await evenkeel.stop();
  const { items } = await cluster.api('GET', widgets);
  expect(
    items.filter(({ status }: any) => status.conditions[0].status !== 'True').map(({ metadata }: any) => metadata.name),
  ).toEqual(['w50']);
  expect(evenkeel.logs.filter(({ level }) => level === 'error')).toMatchObject([
    { key: `${namespace}/w50`, error: expect.stringContaining('spec.message') },
  ]);
  expect(
    (await cluster.get(`/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${crd.metadata.name}`)).spec,
  ).toEqual(crd.spec);
});

describe.each(UNLIKE_MODES)('%s', (mode) => {
  test('a namespace waits for finalize, also for an object that left scope and was deleted while nothing ran', async () => {
    const namespace = await cluster.namespace();
    const held = `/api/v1/namespaces/${namespace}/configmaps/held`;
    const path = await project({
      'fn.ts': definition(`async finalize(_, ctx) {
        await ctx.recordEvent({ type: 'Normal', reason: 'Cleaning', message: 'up' });
        if (ctx.attempt < 3) throw new Error('not yet');
      }`).replace('for: ConfigMap', "for: { resource: ConfigMap, labelSelector: 'in=scope' }"),
    });
    const flags = ['-n', namespace, '--lease', '30s', ...backends.flags(mode)];
    await cluster.api('POST', held.replace('/held', ''), { metadata: { name: 'held', labels: { in: 'scope' } } });
    const first = await start(path, ...flags);
    await waitFor(async () => (await cluster.get(held)).metadata.finalizers);
    await first.stop();
    await cluster.api('PATCH', held, { metadata: { labels: null } });
    await cluster.api('DELETE', `/api/v1/namespaces/${namespace}`);
    await cluster.api('DELETE', held);

    const second = await start(path, ...flags);
    await waitFor(async () => !(await cluster.get(`/api/v1/namespaces/${namespace}`)));
    await second.stop();
    expect(second.logs.filter(({ key }) => key).map(({ msg }) => msg)).toEqual([
      'finalize failed',
      'finalize failed',
      'finalize ran',
    ]);
  });

  test('a resync runs every key again, and lists nothing', async () => {
    const [namespace, proxy] = await Promise.all([cluster.namespace(), startFaultProxy(cluster)]);
    await cluster.api('POST', `/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name: 'still' } });
    const path = await project({ 'fn.ts': definition("resync: '500ms'") });
    const evenkeel = await start(
      path,
      '--kubeconfig',
      proxy.kubeconfig,
      '-n',
      namespace,
      '--log-level',
      'debug',
      ...backends.flags(mode),
    );
    await waitFor(() => evenkeel.logs.filter(({ msg }) => msg === 'reconciled').length >= 3);
    await evenkeel.stop();
    // Where the server refuses to stream the first list, a paged one follows.
    const lists = proxy.requests.flatMap(({ type }) => (type.endsWith('list') ? type : []));
    expect(lists).toBeOneOf([['streaming-list'], ['streaming-list', 'list']]);
    await proxy.stop();
  });
});

test('dev runs on a control plane of its own, whatever KUBECONFIG says, and takes it away again', async () => {
  const proxy = await startFaultProxy(cluster);
  const env = { KUBECONFIG: proxy.kubeconfig, EVENKEEL_KUBECONFIG: proxy.kubeconfig };
  const evenkeel = await startEvenkeel(['dev', WIDGET], { env });
  const { kubeconfig } = evenkeel.logs.find(({ msg }) => msg === 'control plane is up');
  expect(await cluster.kubectl(['--kubeconfig', kubeconfig, 'get', 'crd', '-o', 'name'])).toContain(
    'widgets.example.com',
  );
  expect(await evenkeel.stop('SIGINT')).toBe(0);
  expect(proxy.requests).toEqual([]);
  await expect(readFile(kubeconfig)).rejects.toThrow('ENOENT');
  await proxy.stop();
});
