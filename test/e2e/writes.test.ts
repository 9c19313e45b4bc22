import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createAuthority } from '../support/certificates.ts';
import { borrowCluster } from '../support/borrowed-cluster.ts';
import type { Cluster } from '../support/cluster.ts';
import { cli, startBackends, startEvenkeel, writeFiles, type Backends } from '../support/evenkeel.ts';
import { status } from '../support/fault-proxy.ts';
import { startProbes, type Probes } from '../support/probes.ts';
import { waitFor } from '../support/wait.ts';

// Writes while the cluster changes around them: CRDs, webhooks and other writers.

let cluster: Cluster;
let backends: Backends;

beforeAll(async () => {
  [cluster, backends] = await Promise.all([borrowCluster(), startBackends()]);
});
afterAll(() => Promise.all([cluster?.stop(), backends?.stop()]));

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const JSON_PATCH = 'application/json-patch+json';

/** Rewrites `data.a` of the namespace's ConfigMaps, until the returned function has withdrawn it. */
async function startWebhook(namespace: string): Promise<() => Promise<void>> {
  const authority = createAuthority();
  const server = createServer(authority.issue('webhook', ['127.0.0.1']), async (request, response) => {
    const review: any = await json(request);
    const patch = btoa(JSON.stringify([{ op: 'add', path: '/data', value: { a: 'rewritten' } }]));
    const answer = { uid: review.request.uid, allowed: true, patchType: 'JSONPatch', patch };
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ apiVersion: review.apiVersion, kind: review.kind, response: answer }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const hooks = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';
  await cluster.api('POST', hooks, {
    metadata: { name: namespace },
    webhooks: [
      {
        name: 'rewrite.example.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig: {
          url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
          caBundle: btoa(authority.cert),
        },
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE', 'UPDATE'] }],
      },
    ],
  });
  const rewrites = async (): Promise<boolean> => {
    const path = `/api/v1/namespaces/${namespace}/configmaps?dryRun=All`;
    return 'data' in (await cluster.api('POST', path, { metadata: { name: 'dry' } }));
  };
  await waitFor(rewrites);
  return async () => {
    await cluster.api('DELETE', `${hooks}/${namespace}`);
    await waitFor(async () => !(await rewrites()));
  };
}

describe.each(['embedded', 'redis'] as const)('writes, %s', (mode) => {
  let p: Probes;
  beforeAll(async () => void (p = await startProbes(cluster, backends.flags(mode))));
  afterEach(() => p.proxy.clear());
  afterAll(() => p?.stop());

  const configMap = (name: string) => cluster.get(p.core('configmaps', name));
  const service = (name: string, labels = {}) =>
    cluster.api('POST', p.core('services'), {
      metadata: { name, labels },
      spec: { clusterIP: 'None', ports: [{ port: 1 }] },
    });

  test('what a webhook made of a write is forgotten at a trigger', async () => {
    const withdraw = await startWebhook(p.namespace);
    const probe = await p.make({
      run: "await ctx.apply(ConfigMap, { metadata: { name: object.metadata.name }, data: { a: 'mine' } })",
    });
    await p.idle();
    await probe.edit({ n: 1 });
    await p.idle();
    expect([(await configMap(probe.name)).data.a, p.writes(probe.name).length]).toEqual(['rewritten', 1]);
    await withdraw();
    await p.cli('trigger', 'probe', `${p.namespace}/${probe.name}`);
    await p.idle();
    expect((await configMap(probe.name)).data.a).toBe('mine');
  });

  test.each([
    ['a merge patch', 'ConfigMap', 'configmaps', 'merge'],
    ['a strategic patch', 'ConfigMap', 'configmaps', 'strategic'],
    ['a patch of what `changed` leaves out', 'Service', 'services', 'merge'],
  ])('%s that a lagging cache excuses is sent after all', async (_, kind, plural, type) => {
    const name = `lagging-${type}`;
    if (kind === 'Service') await service(name, { a: 'wanted' });
    else await cluster.api('POST', p.core(plural), { metadata: { name, labels: { a: 'wanted' } } });
    await p.idle();
    const release = p.proxy.hold(({ path }) => path.endsWith(plural));
    await cluster.api('PATCH', p.core(plural, name), { metadata: { labels: { a: 'other' } } });
    const probe = await p.make({
      run: `await ctx.patch(${kind}, { metadata: { name: '${name}' } }, { metadata: { labels: { a: 'wanted' } } }, { type: '${type}' }); say('done')`,
    });
    await probe.says('done');
    release();
    await p.idle();
    expect((await cluster.get(p.core(plural, name))).metadata.labels.a).toBe('wanted');
  });

  test('a write through `request` is listed and logged, and a read is not', async () => {
    const path = p.core('configmaps', 'requested');
    await cluster.api('POST', p.core('configmaps'), { metadata: { name: 'requested' } });
    const probe = await p.make({
      run: `await ctx.request('GET', '${path}'); await ctx.request('DELETE', '${path}?gracePeriodSeconds=0')`,
    });
    await p.idle();
    expect((await probe.why()).runs[0].writes).toEqual([`DELETE ${path}`]);
    expect(probe.lines('reconciled').map(({ writes }) => writes)).toEqual([[`DELETE ${path}`]]);
  });

  test('a write that the server refuses is listed as refused', async () => {
    const probe = await p.make({ run: "await ctx.create(ConfigMap, { metadata: { name: 'UPPER' } }).catch(() => {})" });
    await p.idle();
    expect((await probe.why()).runs[0].writes).toEqual([`create ConfigMap ${p.namespace}/UPPER (refused with 422)`]);
  });

  test('a condition with a message that is too long lands cut short, and is not sent again', async () => {
    const probe = await p.make({
      run: "await ctx.setCondition({ type: 'Ready', status: false, reason: 'Broken'.repeat(400), message: '\u{1F600}'.repeat(40_000) })",
    });
    await p.idle();
    await probe.edit({ other: 1 });
    await p.idle();
    const [condition] = (await probe.get()).status.conditions;
    expect(condition).toMatchObject({ status: 'False', message: `${'\u{1F600}'.repeat(8191)}...` });
    expect(probe.errors()).toEqual([]);
  });

  test('a JSON patch whose value is undefined is refused, and erases nothing', async () => {
    const probe = await p.make({
      run: `const it = await ctx.apply(ConfigMap, { metadata: { name: object.metadata.name }, data: { a: 'b' } });
        await ctx.patch(ConfigMap, it, [{ op: 'replace', path: '/data', value: object.spec.missing }], { type: 'json' }).catch((error) => say(error.message));`,
    });
    await probe.says("ctx.patch: [0].value is undefined. Give a value, or use the op 'remove'.");
    expect((await configMap(probe.name)).data).toEqual({ a: 'b' });
  });

  test("a patch that empties a Secret's data and gives stringData leaves no old key", async () => {
    const probe = await p.make({
      run: `if (globalThis[object.metadata.uid]) return; globalThis[object.metadata.uid] = true;
        const it = await ctx.create(Secret, { metadata: { name: object.metadata.name }, stringData: { old: 'the-old-one' } });
        say(Object.keys((await ctx.patch(Secret, it, { data: null, stringData: { fresh: 'the-new-one' } })).data));`,
    });
    await probe.says(['fresh']);
  });

  test('an Event that is refused, or whose reason is too long, is logged and holds no deletion up', async () => {
    const probe = await p.make(
      {
        finalize: `await ctx.recordEvent({ type: 'Normal', reason: 'Refused', message: '' });
          await ctx.recordEvent({ type: 'Normal', reason: object.spec.missing });
          await ctx.recordEvent({ type: 'Normal', reason: 'Long'.repeat(40), message: '' });`,
      },
      'Held',
    );
    await p.idle();
    p.proxy.inject(
      ({ path }) => path.endsWith('/events'),
      { code: 403, body: status(403, 'Forbidden', 'no Events') },
      1,
    );
    await probe.delete();
    await waitFor(async () => !(await probe.get()));
    expect([probe.errors(), probe.lines(/Event/).map(({ error }) => error)]).toEqual([
      [],
      ['no Events', 'ctx.recordEvent: reason must be a string, and not empty.', undefined],
    ]);
    const { items } = await cluster.get(`${p.core('events')}?fieldSelector=involvedObject.name=${probe.name}`);
    expect(items.map(({ reason }: any) => reason.length)).toEqual([128]);
  });

  describe('a fight', () => {
    const fights = (probe: { lines(message: RegExp): any[] }) => probe.lines(/^fight over/);
    const slowed = (probe: { why(): Promise<any> }) =>
      waitFor(async () => {
        const why = await probe.why();
        return why.state === 'put-off' && why;
      });

    /** Another controller, which puts its own value back whenever it finds another. */
    function rival(path: string, patch: object, isMine: (object: any) => boolean): () => Promise<void> {
      let fighting = true;
      const done = waitFor(async () => {
        if (!isMine(await cluster.get(path))) await cluster.api('PATCH', `${path}?fieldManager=rival`, patch);
        return !fighting;
      });
      return async () => void ((fighting = false), await done);
    }

    test('with another controller is slowed and reported, and an edit of the primary still goes ahead', async () => {
      const probe = await p.make({
        run: `await ctx.apply(ConfigMap, { metadata: { name: object.metadata.name }, data: { a: 'mine', at: '' + Math.random() } });
          say(object.spec.n)`,
      });
      const stop = rival(
        p.core('configmaps', probe.name),
        { data: { a: 'theirs' } },
        ({ data }) => data.a === 'theirs',
      );
      const object = `ConfigMap ${p.namespace}/${probe.name}`;
      expect(await waitFor(() => fights(probe)[0])).toMatchObject({ object, manager: 'rival' });
      expect((await slowed(probe)).summary).toContain(`${object}: the field manager "rival"`);
      await probe.edit({ n: 1 });
      await probe.says(1);
      await stop();
      await waitFor(async () => (await configMap(probe.name)).data.a === 'mine');
      expect(await (await fetch(`${p.instance.url}/metrics`)).text()).toMatch(
        /hot_loops_total\{controller="probe"\} [1-9]/,
      );
    });

    test("over the primary's own status is slowed and reported", async () => {
      const probe = await p.make({ run: "await ctx.patchStatus({ phase: 'mine' })" }, 'Held');
      const stop = rival(
        `${probe.path}/status`,
        { status: { phase: 'theirs' } },
        ({ status }) => status?.phase === 'theirs',
      );
      expect(await waitFor(() => fights(probe)[0])).toMatchObject({
        object: `Held ${p.namespace}/${probe.name}`,
        manager: 'rival',
      });
      await slowed(probe);
      await stop();
    });

    test('between two keys is slowed and reported', async () => {
      await service('shared');
      const run =
        "await ctx.apply(Service, { metadata: { name: 'shared' }, spec: { ports: [{ port: 1, targetPort: object.spec.n }] } })";
      const probes = [await p.make({ run, n: 1 }), await p.make({ run, n: 2 })];
      const report = await waitFor(() => probes.flatMap(fights)[0]);
      expect(report.msg).toContain(`Service ${p.namespace}/shared: another key of evenkeel/probe`);
      await waitFor(async () =>
        (await Promise.all(probes.map((probe) => probe.why()))).some(({ state }) => state === 'put-off'),
      );
      for (const probe of probes) await probe.delete();
    });

    test("is not what a busy user's edits are, though they go back and forth and drop the function's label", async () => {
      const probe = await p.make(
        {
          run: `await ctx.apply(ConfigMap, { metadata: { name: object.metadata.name }, data: { n: '' + object.spec.n } });
            await ctx.patch({ apiVersion: object.apiVersion, kind: object.kind }, object, { metadata: { labels: { seen: 'yes' } } });
            say(object.spec.n)`,
        },
        'Held',
      );
      for (let edit = 0; edit < 25; edit++) {
        await probe.patch({ metadata: { labels: null }, spec: { n: edit % 2 } });
        await probe.says(edit % 2);
      }
      expect([fights(probe), probe.lines(/hot loop/)]).toEqual([[], []]);
    });
  });
});

describe("somebody else's CRD, under the generated RBAC", () => {
  const open = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

  async function start(kind: string, statusSchema: object, subresources: object, body: string, fields = '') {
    const plural = `${kind.toLowerCase()}s`;
    const namespace = await cluster.namespace();
    const schema = { openAPIV3Schema: { type: 'object', properties: { spec: open, status: statusSchema } } };
    await cluster.api('POST', CRDS, {
      metadata: { name: `${plural}.other.example.com` },
      spec: {
        ...{ group: 'other.example.com', scope: 'Namespaced', names: { kind, plural } },
        versions: [{ name: 'v1', served: true, storage: true, schema, subresources }],
      },
    });
    const dir = await writeFiles(join(cluster.dir, kind), {
      'fn.ts': `import { defineFunction } from 'evenkeel';
        import { ConfigMap } from 'evenkeel/kinds';
        export default defineFunction({ name: '${plural}', for: { apiVersion: 'other.example.com/v1', kind: '${kind}', plural: '${plural}' },
          ${fields} async reconcile(object, ctx) { ${body} } });`,
    });
    await cluster.api('POST', '/api/v1/namespaces', { metadata: { name: 'evenkeel-system' } }).catch(() => {});
    await cluster.kubectl(
      ['apply', '-f', '-'],
      (await cli(['generate', dir, '--only', 'rbac', '-n', namespace, '--lease-namespace', 'default'])).stdout,
    );
    const accounts = '/api/v1/namespaces/evenkeel-system/serviceaccounts';
    const { items } = await cluster.get(`${accounts}?labelSelector=evenkeel.dev/function=${plural}`);
    const { token } = (await cluster.api('POST', `${accounts}/${items[0].metadata.name}/token`, { spec: {} })).status;
    const instance = await startEvenkeel([
      'run',
      dir,
      '--kubeconfig',
      await cluster.kubeconfigFor({ token }),
      '-n',
      namespace,
    ]);
    onTestFinished(async () => void (await instance.stop('SIGKILL')));
    const collection = `/apis/other.example.com/v1/namespaces/${namespace}/${plural}`;
    await cluster.api('POST', collection, {
      apiVersion: 'other.example.com/v1',
      kind,
      metadata: { name: 'one' },
      spec: { n: 0 },
    });
    const why = async (): Promise<any> =>
      (await fetch(`${instance.url}/api/v1/why?function=${plural}&key=${namespace}/one`)).json();
    const editCrd = (path: string, value: object) =>
      cluster.api(
        'PATCH',
        `${CRDS}/${plural}.other.example.com`,
        [{ op: 'add', path: `/spec/versions/0/${path}`, value }],
        JSON_PATCH,
      );
    return { instance, namespace, why, editCrd, path: `${collection}/one` };
  }

  test('status and conditions land and settle with and without the status subresource, through every change', async () => {
    const { instance, why, editCrd, path } = await start(
      'Shifting',
      open,
      {},
      `await ctx.patchStatus({ n: object.spec.n, observedGeneration: object.metadata.generation });
      for (const type of ['Ready', 'Synced']) await ctx.setCondition({ type, status: true, reason: 'Done' });`,
    );
    for (const [n, separate] of [false, false, true, false, true].entries()) {
      await editCrd('subresources', separate ? { status: {} } : {});
      await waitFor(async () => !!(await cluster.get(`${path}/status`)) === separate);
      await cluster.api('PATCH', path, { spec: { n } });
      const { metadata, status } = await waitFor(async () => {
        const object = await cluster.get(path);
        const { state, runs } = await why();
        return (
          object.status.n === n &&
          state === 'idle' &&
          runs[0].resourceVersion === object.metadata.resourceVersion &&
          object
        );
      });
      expect([status, ...status.conditions].map(({ observedGeneration }) => observedGeneration)).toEqual(
        Array(3).fill(metadata.generation),
      );
    }
    expect(instance.logs.filter(({ msg }) => /failed|hot loop/.test(msg))).toEqual([]);
  });

  test('a pruned field is sent again whatever its value, and a message is cut to a lower limit of the CRD', async () => {
    const conditions = {
      type: 'array',
      items: { ...open, properties: { message: { type: 'string', maxLength: 20 } } },
    };
    const { why, editCrd, path } = await start(
      'Strict',
      { type: 'object', properties: { conditions } },
      { status: {} },
      `await ctx.patchStatus({ zero: 0, no: false, empty: '', none: [] });
      await ctx.setCondition({ type: 'Ready', status: false, reason: 'Broken', message: 'x'.repeat(21) });`,
    );
    await waitFor(async () => (await why()).state === 'idle');
    expect((await cluster.get(path)).status).toEqual({
      conditions: [expect.objectContaining({ message: `${'x'.repeat(17)}...` })],
    });
    await editCrd('schema/openAPIV3Schema/properties/status', open);
    await waitFor(
      async () => (await cluster.api('PATCH', `${path}/status?dryRun=All`, { status: { late: 1 } })).status.late,
    );
    await cluster.api('PATCH', path, { spec: { n: 1 } });
    await waitFor(async () => (await cluster.get(path)).status.conditions[0].observedGeneration === 2);
    expect((await cluster.get(path)).status).toMatchObject({ zero: 0, no: false, empty: '', none: [] });
  });

  test('what a webhook made of a write is forgotten at a resync', async () => {
    const { namespace, path } = await start(
      'Resynced',
      open,
      {},
      "if (object.spec.n) await ctx.apply(ConfigMap, { metadata: { name: 'child' }, data: { a: 'mine' } });",
      "owns: [ConfigMap], resync: '2s',",
    );
    const withdraw = await startWebhook(namespace);
    await cluster.api('PATCH', path, { spec: { n: 1 } });
    const value = async () => (await cluster.get(`/api/v1/namespaces/${namespace}/configmaps/child`)).data.a;
    expect(await waitFor(value)).toBe('rewritten');
    await withdraw();
    await waitFor(async () => (await value()) === 'mine');
  });
});
