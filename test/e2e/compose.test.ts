import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ensurePrograms } from '../../infra/toolchain/programs.ts';
import { freePort, scratchFolder, type ScratchFolder } from '../../lib/control-plane/server-process.ts';
import { composeConfig, PlainCompose } from '../support/compose.ts';
import { ROOT, writeFiles } from '../support/evenkeel.ts';
import { buildImage, type Image } from '../support/image.ts';
import { runIn } from '../support/package.ts';
import { standardHeaders } from '../support/triggers.ts';
import { waitFor } from '../support/wait.ts';

const ROLES = ['ingest', 'dispatch', 'runner-1', 'runner-2', 'webhooks', 'console'];

describe('the Compose file', () => {
  let services: [string, any][];
  beforeAll(async () => void (services = Object.entries((await composeConfig()).services)));

  test('publishes each port once, on loopback only', () => {
    const ports = services.flatMap(([, { ports = [] }]) => ports);
    expect(new Set(ports.map(({ host_ip }) => host_ip))).toEqual(new Set(['127.0.0.1']));
    expect(new Set(ports.map(({ published }) => published)).size).toBe(ports.length);
  });

  test('lets a variable move every port, and gives Docker a choice where other tools often sit', async () => {
    const published = (all: any[]): string[] => all.flatMap(({ ports = [] }) => ports).map((port) => port.published);
    const names = ['KUBE', 'CONSOLE', 'TRIGGERS', 'GRAFANA', 'PROMETHEUS', 'JAEGER', 'OTLP'];
    const variables = Object.fromEntries(names.map((name, index) => [`${name}_PORT`, `${20_000 + index}`]));
    const moved = published(Object.values((await composeConfig(variables)).services));
    expect(moved.sort()).toEqual(Object.values(variables));
    expect(published(services.map(([, service]) => service))).toEqual(
      expect.arrayContaining(['3000-3009', '9090-9099']),
    );
  });

  test('mounts the checkout only where it can be read under umask 077', () => {
    const readers = services.filter(([, { volumes = [] }]) => volumes.some(({ type }: any) => type === 'bind'));
    expect(readers.length).toBeGreaterThan(0);
    for (const [name, { user, cap_drop, cap_add }] of readers) {
      expect(user, name).toBe('0:0');
      if (cap_drop) expect(cap_add, name).toContain('DAC_OVERRIDE');
    }
  });

  test('pins every image but its own, which it never pulls', () => {
    for (const [name, { image, pull_policy, build }] of services) {
      if (image.startsWith('evenkeel:')) expect(pull_policy, name).toBe(build ? 'build' : 'never');
      else expect(image, name).toMatch(/:v?\d+\.\d+\.\d+/);
    }
  });

  test('binds only what is in the checkout, so that Docker makes no folder there as root', () => {
    const binds = services.flatMap(([, { volumes = [] }]) => volumes).filter(({ type }) => type === 'bind');
    expect(binds.length).toBeGreaterThan(0);
    expect(binds.filter(({ source }) => !source.startsWith(ROOT) || !existsSync(source))).toEqual([]);
  });

  test('has something wait for each set-up step, as `up --wait` needs', () => {
    const awaited = services.flatMap(([, { depends_on = {} }]) =>
      Object.keys(depends_on).filter((name) => depends_on[name].condition === 'service_completed_successfully'),
    );
    const steps = services.filter(([, { restart }]) => !restart).map(([name]) => name);
    expect(new Set(awaited)).toEqual(new Set(steps));
  });
});

describe("its services, as plain processes on the image's files", () => {
  let scratch: ScratchFolder;
  let image: Image;
  let compose: PlainCompose;
  let collector: Server;
  let kubeconfig: string;
  let traces = '';

  async function kubectl(args: string[], config = kubeconfig): Promise<string> {
    const programs = await ensurePrograms(['kubectl']);
    const env = { HOME: scratch.path, KUBECONFIG: config };
    return (await promisify(execFile)(programs.kubectl, args, { env })).stdout;
  }
  const get = async (...args: string[]): Promise<any> => JSON.parse(await kubectl(['get', ...args, '-o', 'json']));
  async function create(apiVersion: string, kind: string, metadata: object, rest: object = {}): Promise<any> {
    await writeFiles(scratch.path, { 'object.json': JSON.stringify({ apiVersion, kind, metadata, ...rest }) });
    return JSON.parse(await kubectl(['create', '-f', join(scratch.path, 'object.json'), '-o', 'json']));
  }
  const ask = (service: string, path: string, headers = {}): Promise<Response> =>
    fetch(`http://127.0.0.1:${compose.port(service, 9440)}${path}`, { headers });

  beforeAll(async () => {
    scratch = await scratchFolder('compose');
    const [KUBE_PORT, CONSOLE_PORT, TRIGGERS_PORT] = [
      `${await freePort()}`,
      `${await freePort()}`,
      `${await freePort()}`,
    ];
    const config = await composeConfig({ KUBE_PORT, CONSOLE_PORT, TRIGGERS_PORT });
    const { context, dockerfile } = config.services.credentials.build;
    image = await buildImage(context, dockerfile, join(scratch.path, 'image'));
    await writeFiles(scratch.path, { built: '' });

    collector = createServer((request, response) => {
      if (request.url === '/v1/traces') request.on('data', (chunk) => (traces += chunk));
      request.resume().on('end', () => response.end());
    });
    await once(collector.listen(0, '127.0.0.1'), 'listening');
    // The one setting that is not the file's: on a busy test machine, the default lease can lapse.
    for (const role of ROLES) config.services[role].environment.EVENKEEL_LEASE = '30s';
    compose = new PlainCompose(config, image, scratch.path, {
      'otel-collector:4318': (collector.address() as AddressInfo).port,
    });
    const observability = ['otel-collector', 'jaeger', 'prometheus', 'grafana'];
    await compose.up(Object.keys(config.services).filter((name) => !observability.includes(name)));
    kubeconfig = join(compose.bound(join(ROOT, 'infra/compose/host')), 'kubeconfig');
  }, 600_000);

  afterAll(async () => {
    await compose?.down();
    collector?.close().closeAllConnections();
    await scratch?.remove();
  });

  test('the image has a pinned base, a user that is not root, and no source or build tools', async () => {
    expect(image.base).toMatch(/^node:24\.\d+\.\d+-/);
    expect(image.user).toMatch(/^[1-9]\d*:[1-9]\d*$/);
    expect(await readdir(join(image.root, 'app'))).not.toContain('services');
    expect(await readdir(join(image.root, 'app/node_modules'))).not.toContain('vitest');
  });

  test("every example serves, and a Widget made with the host's kubeconfig converges", async () => {
    const { items } = await get('reconcilefunctions', '-n', 'evenkeel-system');
    const ready = items.filter(({ status }: any) => status.conditions[0].status === 'True');
    expect(ready).toEqual(items);
    const names = items.map(({ metadata }: any) => metadata.name).join(' ');
    for (const entry of await readdir(join(ROOT, 'functions'), { withFileTypes: true })) {
      if (entry.isDirectory()) expect(names).toContain(entry.name);
    }
    expect((await stat(kubeconfig)).mode & 0o077).toBe(0);

    await create('example.com/v1', 'Widget', { name: 'hello' }, { spec: { message: 'from Compose' } });
    await waitFor(async () => (await get('widget', 'hello')).status?.observedGeneration === 1);
    expect((await get('configmap', 'hello')).data).toEqual({ message: 'from Compose' });
  });

  test('the redis-user example reaches its own server', async () => {
    const { uid } = (await create('examples.evenkeel.dev/v1', 'RedisUser', { name: 'shop' }, { spec: {} })).metadata;
    const redis = new Redis(compose.port('examples-redis', 6379), '127.0.0.1');
    onTestFinished(() => redis.disconnect());
    await waitFor(async () => String(await redis.call('ACL', 'USERS')).includes(uid));
  });

  test("the dns example's trigger takes a signed request, and no other", async () => {
    const url = `http://127.0.0.1:${compose.port('webhooks', 9441)}/triggers/dns/changed`;
    const body = JSON.stringify({ data: { id: 'none', by: 'dashboard' } });
    const send = async (key: string) =>
      (await fetch(url, { method: 'POST', body, headers: standardHeaders(Buffer.from(key), body) })).status;
    expect(await send('other')).toBe(401);
    await waitFor(async () => (await send('local')) === 202);
  });

  test('the pod-security example denies a pod', async () => {
    await create('v1', 'Namespace', { name: 'guarded', labels: { 'pod-security.evenkeel.dev/enforce': 'baseline' } });
    const spec = { hostPID: true, containers: [{ name: 'app', image: 'app' }] };
    await expect(create('v1', 'Pod', { name: 'pod', namespace: 'guarded' }, { spec })).rejects.toThrow('set hostPID');
  });

  test('the console wants its token, and sees every role', async () => {
    expect((await ask('console', '/api/v1/status')).status).toBe(401);
    await waitFor(async () => {
      const status: any = await (await ask('console', '/api/v1/status', { authorization: 'Bearer local' })).json();
      return (
        status.replicas
          .flatMap(({ roles }: any) => roles)
          .sort()
          .join() === 'console,dispatch,ingest,runner,runner,webhooks'
      );
    });
  });

  test('each runner reports the series that the KEDA example reads', async () => {
    for (const runner of ['runner-1', 'runner-2']) {
      const metrics = await (await ask(runner, '/metrics')).text();
      expect(metrics).toMatch(/^workqueue_depth\{.*controller="widget"/m);
      expect(metrics).toMatch(/^controller_runtime_active_workers\{controller="widget"/m);
    }
  });

  test('the platform is no administrator', async () => {
    const platform = join(scratch.path, 'volumes/platform/kubeconfig');
    await expect(kubectl(['create', 'configmap', 'mine'], platform)).rejects.toThrow(
      /forbidden: User "system:serviceaccount:evenkeel-system:evenkeel"/,
    );
  });

  test('garbage is collected', async () => {
    const { uid } = (await create('v1', 'ConfigMap', { name: 'owner' })).metadata;
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid }];
    await create('v1', 'ConfigMap', { name: 'child', ownerReferences });
    await kubectl(['delete', 'configmap', 'owner']);
    await waitFor(async () => (await kubectl(['get', 'configmap', 'child', '--ignore-not-found'])) === '');
  });

  test('a second `up` keeps the credentials', async () => {
    const before = await readFile(kubeconfig, 'utf8');
    for (const step of ['credentials', 'kubeconfigs', 'install'])
      expect(await compose.run(step)).toMatchObject({ code: 0 });
    expect(await readFile(kubeconfig, 'utf8')).toBe(before);
  });

  test('each role exits 0 on SIGTERM, having sent its traces and written nothing into the image', async () => {
    const roles = ROLES.map((role) => compose.containers.get(role)!);
    for (const role of roles) role.signal('SIGTERM');
    expect(await Promise.all(roles.map(({ exited }) => exited))).toEqual(ROLES.map(() => 0));
    expect(traces).toContain('hello');

    const files = await runIn(join(image.root, 'app'), 'find', [
      '.',
      '-type',
      'f',
      '-newer',
      join(scratch.path, 'built'),
    ]);
    const written = files.split('\n').filter((path) => path && !/^\.\/(functions|setup)\//.test(path));
    expect(written).toEqual([]);
  });
});
