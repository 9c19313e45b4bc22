import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { borrowCluster } from '../support/borrowed-cluster.ts';
import type { Cluster } from '../support/cluster.ts';
import { MODES, startBackends, startEvenkeel, WIDGET, type Backends, type Instance } from '../support/evenkeel.ts';
import { startFaultProxy, type FaultProxy } from '../support/fault-proxy.ts';
import { idle } from '../support/probes.ts';
import { waitFor } from '../support/wait.ts';

let cluster: Cluster;
let backends: Backends;

beforeAll(async () => {
  [cluster, backends] = await Promise.all([borrowCluster(), startBackends()]);
  await (await startEvenkeel(['run', WIDGET, '--install-crds', '--kubeconfig', cluster.kubeconfig])).stop();
});
afterAll(() => Promise.all([cluster?.stop(), backends?.stop()]));

describe.each(MODES)('the Widget function, %s', (mode) => {
  let namespace: string;
  let proxy: FaultProxy;
  let evenkeel: Instance;

  const widget = (name = ''): string => `/apis/example.com/v1/namespaces/${namespace}/widgets${name && `/${name}`}`;
  const child = (name: string): string => `/api/v1/namespaces/${namespace}/configmaps/${name}`;
  const create = (name: string, spec: object) =>
    cluster.api('POST', widget(), { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name }, spec });
  const converged = (name: string) =>
    waitFor(async () => {
      const [{ metadata, spec, status }, { data }] = await Promise.all([
        cluster.get(widget(name)),
        cluster.get(child(name)),
      ]);
      return status.observedGeneration === metadata.generation && data.message === spec.message;
    });
  const settle = () => idle(cluster, evenkeel, namespace);
  const runs = (name: string) =>
    evenkeel.logs.filter(({ key, msg }) => key === `${namespace}/${name}` && msg === 'reconciled');
  const writes = () => proxy.requests.filter(({ method, path }) => method !== 'GET' && !path.endsWith('accessreviews'));
  const start = async () => {
    const flags = ['--kubeconfig', proxy.kubeconfig, '-n', namespace, '--log-level', 'debug', '--lease', '30s'];
    evenkeel = await startEvenkeel(['run', WIDGET, ...flags, ...backends.flags(mode, namespace)]);
  };

  beforeAll(async () => {
    [namespace, proxy] = await Promise.all([cluster.namespace(), startFaultProxy(cluster)]);
    await create('early', { message: 'before the start' });
    await start();
  });
  afterAll(async () => {
    await evenkeel?.stop('SIGKILL');
    await proxy?.stop();
  });

  test('Widgets from before and after the start converge, with two writes each', async () => {
    await create('late', { message: 'after the start' });
    await Promise.all([converged('early'), converged('late')]);
    await settle();
    expect(writes()).toHaveLength(4);
    const { uid } = (await cluster.get(widget('late'))).metadata;
    expect((await cluster.get(child('late'))).metadata.ownerReferences).toMatchObject([{ uid, controller: true }]);
  });

  test('an edit is followed', async () => {
    await cluster.api('PATCH', widget('late'), { spec: { message: 'edited' } });
    await converged('late');
    expect((await cluster.get(child('late'))).data).toEqual({ message: 'edited' });
  });

  test('a child that is deleted, altered or disowned is repaired', async () => {
    await cluster.api('DELETE', child('late'));
    await converged('late');
    await cluster.api('PATCH', child('late'), { data: { message: 'tampered' } });
    await converged('late');
    await cluster.api('PATCH', child('late'), { metadata: { ownerReferences: null } });
    expect(await waitFor(async () => (await cluster.get(child('late'))).metadata.ownerReferences)).toHaveLength(1);
  });

  test('a status-only write wakes nothing', async () => {
    await settle();
    const before = runs('early').length;
    await cluster.api('PATCH', `${widget('early')}/status`, { status: { observedGeneration: 99 } });
    await settle();
    expect(runs('early')).toHaveLength(before);
    expect((await cluster.get(widget('early'))).status.observedGeneration).toBe(99);
    await cluster.api('PATCH', `${widget('early')}/status`, { status: { observedGeneration: 1 } });
  });

  test('a Widget that waits for a Secret proceeds when it appears, with no timer', async () => {
    await create('patient', { message: 'at last', tokenSecret: 'token' });
    await settle();
    expect(runs('patient')).toHaveLength(1);
    expect(await cluster.get(child('patient'))).toBeUndefined();
    const status: any = await (await fetch(`${evenkeel.url}/api/v1/status`)).json();
    expect(status.functions[0].queue.delayed).toBe(0);
    await cluster.api('POST', `/api/v1/namespaces/${namespace}/secrets`, { metadata: { name: 'token' } });
    await converged('patient');
  });

  test('a Widget made again under its old name runs, though its generation is the same', async () => {
    await cluster.api('DELETE', widget('early'));
    const { metadata } = await create('early', { message: 'reborn' });
    await waitFor(() => evenkeel.logs.some(({ error }) => error?.includes('left to the garbage collector')));
    expect((await cluster.get(child('early'))).data.message).not.toBe('reborn');
    // No collector runs here.
    await cluster.api('DELETE', child('early'));
    await converged('early');
    expect((await cluster.get(child('early'))).metadata.ownerReferences).toMatchObject([{ uid: metadata.uid }]);
  });

  test('a forced relist finds what changed meanwhile, and runs nothing else', async () => {
    await settle();
    const before = runs('patient').length;
    const gone = {
      kind: 'Status',
      status: 'Failure',
      code: 410,
      reason: 'Expired',
      message: 'too old resource version',
    };
    proxy.stall();
    await cluster.api('DELETE', child('late'));
    for (const resource of ['widgets', 'configmaps', 'secrets']) {
      proxy.inject(({ type, path }) => type === 'watch' && path.endsWith(resource), { code: 410, body: gone }, 1);
    }
    proxy.requests.length = 0;
    proxy.cut();
    await converged('late');
    await waitFor(
      () => new Set(proxy.requests.filter(({ type }) => type.endsWith('list')).map(({ path }) => path)).size === 3,
    );
    await settle();
    expect(runs('patient')).toHaveLength(before);
  });

  test('it answers its probes, exits 0 on SIGTERM, and writes nothing after a restart', async () => {
    for (const path of ['/healthz', '/readyz']) expect((await fetch(evenkeel.url + path)).status).toBe(200);
    expect(await evenkeel.stop()).toBe(0);
    expect(evenkeel.logs.filter(({ level }) => level === 'error' || level === 'warn')).toEqual([]);
    proxy.clear();
    await start();
    await settle();
    expect(writes()).toEqual([]);
    expect(runs('late').length > 0).toBe(mode === 'embedded');
  });
});
