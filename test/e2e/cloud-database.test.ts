// The cloud-database example, cut at every point. Each object stops at another point, so that one fault cuts them all.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startProviders, type Providers } from '../../functions/cloud-database/providers.ts';
import { borrowCluster } from '../support/borrowed-cluster.ts';
import type { Cluster } from '../support/cluster.ts';
import { ROOT, startBackends, startEvenkeel, writeFiles, type Backends } from '../support/evenkeel.ts';
import { startFaultProxy } from '../support/fault-proxy.ts';
import { redisCommand } from '../support/inspect-servers.ts';
import { waitFor } from '../support/wait.ts';

const SOURCE = readFileSync(join(ROOT, 'functions/cloud-database/cloud-database.ts'), 'utf8');
const API = 'examples.evenkeel.dev/v1';
/** Each write and each call to the provider has a point before it and one after. */
const POINTS = { creation: 18, deletion: 6 };
const OBJECTS = ['idempotent', 'searchable', 'basic'].flatMap((provider) =>
  Array.from({ length: POINTS.creation }, (_, point) => ({ name: `${provider}-${point}`, provider, point })),
);

let cluster: Cluster;
let backends: Backends;
beforeAll(async () => void ([cluster, backends] = await Promise.all([borrowCluster(), startBackends()])));
afterAll(() => Promise.all([backends?.stop(), cluster?.stop()]));

const readyOf = (object: any): any => object.status?.conditions?.find(({ type }: any) => type === 'Ready');

async function setUp(timeout = '10m') {
  const [namespace, providers, proxy] = await Promise.all([
    cluster.namespace(),
    startProviders({ searchLagMs: 500 }),
    startFaultProxy(cluster),
  ]);
  const path = `/apis/${API}/namespaces/${namespace}/clouddatabases`;
  const secrets = `/api/v1/namespaces/${namespace}/secrets`;
  const flags = [...backends.flags('redis'), '--install-crds', '-n', namespace, '--drain-timeout', '100ms'];
  let revision = 0;
  async function start() {
    const options = `ready: true, concurrency: 100, timeout: '${timeout}', resync: '${++revision}h',`;
    const dir = await writeFiles(join(cluster.dir, namespace), { 'fn.ts': SOURCE.replace('ready: true,', options) });
    const env = { ...providers.env, CLOUD_GRACE: '4s' };
    return startEvenkeel(['run', join(dir, 'fn.ts'), '--kubeconfig', proxy.kubeconfig, ...flags], { env });
  }
  const scene = {
    ...{ namespace, providers, proxy, path, secrets, start },
    instance: await start(),
    list: async (): Promise<any[]> => (await cluster.api('GET', path)).items,
    create: (metadata: object, spec: object) =>
      cluster.api('POST', path, { apiVersion: API, kind: 'CloudDatabase', metadata, spec }),
    databasesOf: (name: string) =>
      [...providers.databases.values()].filter(({ owner }) => owner === `${namespace}/${name}`),
    why: async (name: string): Promise<any> =>
      (await fetch(`${scene.instance.url}/api/v1/why?function=cloud-database&key=${namespace}/${name}`)).json(),
  };
  onTestFinished(async () => {
    await scene.instance.stop('SIGKILL');
    providers.stop();
    await proxy.stop();
  });
  return scene;
}
type Scene = Awaited<ReturnType<typeof setUp>>;

/** By object: lets the request go on, which for a call to the provider may mean that it arrives only now. */
type Stopped = Map<string, () => void>;

/** Stops each object's run at its own point. */
function stopAtPoints({ providers, proxy }: Scene): Stopped {
  const stopped: Stopped = new Map();
  const passed = new Map<string, number>();
  const pointIn = (name: string): 'before' | 'after' | undefined => {
    const from = passed.get(name) ?? 0;
    passed.set(name, from + 2);
    return (['before', 'after'] as const)[Number(name.split('-')[1]) - from];
  };
  providers.intercept = (async ({ action, owner }, perform) => {
    const name = owner?.split('/')[1];
    const point = name && action !== 'search' ? pointIn(name) : undefined;
    if (point !== 'before') perform();
    if (point) await new Promise<void>((resolve) => stopped.set(name!, resolve));
    if (point === 'before') perform();
  }) satisfies Providers['intercept'];
  proxy.clear();
  const nameIn = (path: string) => /\/(?:clouddatabases|secrets)\/([a-z]+-\d+)/.exec(path)?.[1];
  proxy.inject(
    ({ method, path }) => method === 'PATCH' && nameIn(path) !== undefined,
    (response, forward) => {
      const name = nameIn(response.req.url!)!;
      const point = pointIn(name);
      const stop = () => !!stopped.set(name, () => response.destroy());
      if (point === 'after') response.write = stop;
      if (point === 'before') stop();
      else forward();
    },
  );
  return stopped;
}

const letGo = (stopped: Stopped): void => stopped.forEach((goOn) => goOn());
const untilAborted = (scene: Scene) =>
  waitFor(() => scene.proxy.requests.some(({ method, dropped }) => method === 'PATCH' && dropped));

const FAULTS: Record<string, (scene: Scene, stopped: Stopped) => Promise<void>> = {
  async kill(scene, stopped) {
    await scene.instance.stop('SIGKILL');
    letGo(stopped);
    scene.instance = await scene.start();
  },
  async timeout(scene, stopped) {
    const timedOut = async (name: string): Promise<boolean> => {
      const { state, runs } = await scene.why(name);
      return state === 'not-found' || runs.some(({ outcome }: any) => outcome === 'timeout' || outcome === 'error');
    };
    await Promise.all([...stopped].map(async ([name, goOn]) => waitFor(() => timedOut(name)).then(goOn)));
  },
  async deploy(scene, stopped) {
    const exited = scene.instance.stop();
    await untilAborted(scene);
    letGo(stopped);
    [scene.instance] = await Promise.all([scene.start(), exited]);
  },
  async wipe(scene, stopped) {
    await redisCommand(backends.redis.url, 'FLUSHALL');
    await untilAborted(scene);
    letGo(stopped);
  },
  /** As a backup tool does it: the objects come back with new UIDs and no status. Here their Secrets are lost too. */
  async restore(scene, stopped) {
    await scene.instance.stop('SIGKILL');
    letGo(stopped);
    for (const { metadata, spec } of await scene.list()) {
      const { name, annotations, finalizers, deletionTimestamp } = metadata;
      await cluster.api('PATCH', `${scene.path}/${name}`, { metadata: { finalizers: null } });
      if (!deletionTimestamp) await cluster.api('DELETE', `${scene.path}/${name}`);
      await scene.create({ name, annotations, finalizers }, spec);
    }
    await cluster.api('DELETE', scene.secrets);
    scene.instance = await scene.start();
  },
};

/** Plays the person that a stalled object asks for, and gives the providers that have needed one. */
async function untilReady(scene: Scene): Promise<string[]> {
  const needed = new Set<string>();
  let unready: any[] = [];
  await waitFor(
    async () => {
      unready = (await scene.list()).filter((each) => readyOf(each)?.status !== 'True');
      for (const object of unready) {
        const { name, annotations } = object.metadata;
        const annotation = /settle\.evenkeel\.dev\/\w+/.exec(readyOf(object)?.message ?? '')?.[0];
        if (
          !annotation ||
          annotations[annotation] ||
          !annotations['once.evenkeel.dev/cloud-database'].includes('"begun"')
        )
          continue;
        needed.add(object.spec.provider);
        const [made] = scene.databasesOf(name);
        const value = made ? JSON.stringify({ id: made.id }) : 'not-done';
        await cluster.api('PATCH', `${scene.path}/${name}`, { metadata: { annotations: { [annotation]: value } } });
      }
      return unready.length === 0;
    },
    { timeout: 120_000, what: 'every object to be ready' },
  ).catch(async (cause) => {
    const whys = await Promise.all(unready.map(({ metadata }) => scene.why(metadata.name)));
    throw new Error(JSON.stringify({ conditions: unready.map(readyOf), whys }, null, 2), { cause });
  });
  return [...needed];
}

async function expectOneEach(scene: Scene): Promise<void> {
  const secrets = (await cluster.api('GET', scene.secrets)).items;
  for (const { metadata, status } of await scene.list()) {
    const password = atob(secrets.find((each: any) => each.metadata.name === metadata.name).data.password);
    expect(scene.databasesOf(metadata.name), metadata.name).toMatchObject([{ id: status.id, password }]);
  }
}

test.each(Object.keys(FAULTS))('cut at every point by a %s, it makes no duplicate and leaks nothing', async (fault) => {
  const scene = await setUp(fault === 'timeout' ? '5s' : undefined);
  let stopped = stopAtPoints(scene);
  for (const { name, provider } of OBJECTS) await scene.create({ name }, { provider, deletionPolicy: 'Delete' });
  const untilStopped = (count: number) => waitFor(() => stopped.size === count, { what: `${count} runs to stop` });
  // With a timeout, the first are cut before the last have stopped.
  const cut = async (count: number): Promise<void> => {
    if (fault !== 'timeout') return untilStopped(count).then(() => FAULTS[fault]!(scene, stopped));
    const cuts = new Map<string, Promise<void>>();
    await waitFor(() => {
      for (const entry of stopped)
        if (!cuts.has(entry[0])) cuts.set(entry[0], FAULTS.timeout!(scene, new Map([entry])));
      return cuts.size === count;
    });
    await Promise.all(cuts.values());
  };
  await cut(OBJECTS.length);
  expect(await untilReady(scene)).toEqual(['basic']);
  await expectOneEach(scene);
  expect(scene.providers.databases.size).toBe(OBJECTS.length);

  await waitFor(async () =>
    (await Promise.all(OBJECTS.map(({ name }) => scene.why(name)))).every(({ state }) => state === 'scheduled'),
  );
  stopped = stopAtPoints(scene);
  await cluster.api('DELETE', scene.path);
  await waitFor(async () => (await scene.list()).length <= 3 * POINTS.deletion);
  await cut(3 * POINTS.deletion);
  if (fault === 'restore') {
    await untilReady(scene);
    await expectOneEach(scene);
    await cluster.api('DELETE', scene.path);
  }
  await waitFor(async () => (await scene.list()).length === 0);
  expect([...scene.providers.databases.values()]).toEqual([]);
});

test('it puts drift right, retains by default, and takes no id that is written into another object', async () => {
  const scene = await setUp();
  const runAgain = () => fetch(`${scene.instance.url}/api/v1/trigger?function=cloud-database`, { method: 'POST' });
  await scene.create({ name: 'orders' }, { provider: 'basic', sizeGb: 20 });
  await untilReady(scene);
  const [first] = scene.databasesOf('orders');
  const { password } = first!;

  Object.assign(first!, { sizeGb: 5, password: 'changed' });
  await runAgain();
  await waitFor(() => first!.sizeGb === 20 && first!.password === password);

  scene.providers.databases.clear();
  await runAgain();
  const second = await waitFor(() => scene.databasesOf('orders').find((each) => each.password === password));

  const [{ metadata }] = await scene.list();
  const annotations = JSON.parse(JSON.stringify(metadata.annotations).replace('/orders', '/thief'));
  await scene.create({ name: 'thief', annotations }, { provider: 'basic', deletionPolicy: 'Delete' });
  await waitFor(async () =>
    /is another object's database/.test(readyOf(await cluster.get(`${scene.path}/thief`))?.message),
  );

  await cluster.api('DELETE', `${scene.path}/orders`);
  await waitFor(async () => !(await cluster.get(`${scene.path}/orders`)));
  expect([...scene.providers.databases.values()]).toEqual([second]);
});
