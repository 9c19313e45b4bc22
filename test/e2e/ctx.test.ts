import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { borrowCluster } from '../support/borrowed-cluster.ts';
import type { Cluster } from '../support/cluster.ts';
import { cli, UNLIKE_MODES, startBackends, startEvenkeel, writeFiles, type Backends } from '../support/evenkeel.ts';
import { redisCommand } from '../support/inspect-servers.ts';
import { startProbes, type Probes } from '../support/probes.ts';
import { waitFor } from '../support/wait.ts';

let cluster: Cluster;
let backends: Backends;

beforeAll(async () => {
  [cluster, backends] = await Promise.all([borrowCluster(), startBackends()]);
});
afterAll(() => Promise.all([cluster?.stop(), backends?.stop()]));

const DEPLOYMENT = `(env) => ({
  metadata: { name: object.metadata.name },
  spec: {
    selector: { matchLabels: { app: 'x' } },
    template: {
      metadata: { labels: { app: 'x' } },
      spec: { containers: [{ name: 'main', image: 'x', env, ports: [{ containerPort: 80 }], resources: { limits: { cpu: '1000m' } } }] },
    },
  },
})`;

describe.each(UNLIKE_MODES)('ctx, %s', (mode) => {
  let p: Probes;
  beforeAll(async () => void (p = await startProbes(cluster, backends.flags(mode))));
  afterEach(() => p.proxy.clear());
  afterAll(() => p?.stop());

  const service = (name: string, port: number, labels = {}) =>
    cluster.api('POST', p.core('services'), {
      metadata: { name, labels },
      spec: { clusterIP: 'None', ports: [{ port }] },
    });
  const names = (call: string): string => `say((await ${call}).map((each) => each.metadata.name))`;
  const deployment = (name: string) => cluster.get(`/apis/apps/v1/namespaces/${p.namespace}/deployments/${name}`);
  /** What a run's error says. */
  const refusal = async (call: string): Promise<string> => {
    const probe = await p.make({ run: `await ${call}.then(() => say('allowed'), (error) => say(error.message))` });
    return waitFor(() => probe.said()[0]);
  };

  test('what was read by name wakes the key when it appears, changes or goes, subject to `changed`', async () => {
    const probe = await p.make({ run: "say((await ctx.get(Service, 'db'))?.spec.ports[0].port)" });
    await probe.says(null);
    await service('db', 1);
    await probe.says(1);
    await cluster.api('PATCH', p.core('services', 'db'), { metadata: { annotations: { ignored: 'yes' } } });
    await p.idle();
    await cluster.api('PATCH', p.core('services', 'db'), { spec: { ports: [{ port: 2 }] } });
    await probe.says(2);
    await cluster.api('DELETE', p.core('services', 'db'));
    await probe.says(null);
    expect(probe.said()).toEqual([null, 1, 2, null]);
  });

  test('what a run no longer reads no longer wakes it', async () => {
    const probe = await p.make({ run: "say(await ctx.get(Service, 'former'))" });
    await probe.says(null);
    await probe.edit({ run: "say('moved on')" });
    await p.idle();
    await service('former', 3);
    await p.idle();
    expect(probe.runs()).toHaveLength(2);
  });

  test('an object that it created, and that was deleted before the watch saw either, is made again', async () => {
    const probe = await p.make({
      run: `await gate('unseen');
        if (!(await ctx.get(ConfigMap, 'unseen'))) say((await ctx.create(ConfigMap, { metadata: { name: 'unseen' } })).kind)`,
    });
    await waitFor(() => probe.runs().length === 1);
    p.proxy.stall();
    p.open('unseen');
    await probe.says('ConfigMap');
    await cluster.api('DELETE', p.core('configmaps', 'unseen'));
    const gone = { kind: 'Status', status: 'Failure', code: 410, reason: 'Expired', message: 'too old' };
    p.proxy.inject(({ type, path }) => type === 'watch' && path.endsWith('configmaps'), { code: 410, body: gone }, 1);
    p.proxy.cut();
    await waitFor(() => cluster.get(p.core('configmaps', 'unseen')));
  });

  test("its own apply of a child wakes it only if a read could see that child, and another's edit in the same batch always does", async () => {
    const apply = "await ctx.apply(ConfigMap, { metadata: { name: object.metadata.name }, data: { a: 'mine' } })";
    const blind = await p.make({ run: apply });
    const reading = await p.make({ run: `await ctx.list(ConfigMap, { owned: true }); ${apply}` });
    const named = await p.make({ run: `await ctx.get(ConfigMap, object.metadata.name); ${apply}` });
    const elsewhere = await p.make({ run: `await ctx.get(ConfigMap, 'settings'); ${apply}` });
    await p.idle();
    expect([blind, reading, named, elsewhere].map((each) => each.runs().length)).toEqual([1, 2, 2, 1]);

    const release = p.proxy.hold(({ path }) => path.endsWith('configmaps'));
    const child = p.core('configmaps', (await p.make({ run: apply })).name);
    await waitFor(() => cluster.api('PATCH', child, { data: { a: 'theirs' } }));
    release();
    await waitFor(async () => (await cluster.get(child)).data.a === 'mine');
  });

  test('a write that was skipped as needless is read back like any other', async () => {
    const probe = await p.make({
      run: `await gate('skipped');
        if (globalThis.skipped) return say((await ctx.get(ConfigMap, 'skipped'))?.data);
        await ctx.patch(ConfigMap, await ctx.get(ConfigMap, 'skipped', { live: true }), { data: { a: '1' } });
        globalThis.skipped = true;
        return { requeueAfter: '50ms' };`,
    });
    await waitFor(() => probe.runs().length === 1);
    p.proxy.hold();
    await cluster.api('POST', p.core('configmaps'), { metadata: { name: 'skipped' }, data: { a: '1' } });
    p.open('skipped');
    expect((await waitFor(() => probe.said().length > 0 && probe.said()))[0]).toEqual({ a: '1' });
    expect(p.writes('skipped')).toEqual([]);
  });

  test('behind a lagging watch, reads show what `request` has written, in that run and the next', async () => {
    for (const name of ['patched', 'deleted', 'swept']) {
      await cluster.api('POST', p.core('configmaps'), { metadata: { name, labels: { raw: name } }, data: { a: '1' } });
    }
    const probe = await p.make({
      run: `await gate('raw');
        const path = '${p.core('configmaps')}';
        const value = async (name) => (await ctx.get(ConfigMap, name))?.data.a ?? null;
        const listed = async () => (await ctx.list(ConfigMap, { labelSelector: 'raw' })).map((each) => each.metadata.name);
        if (globalThis.raw) return say([await value('patched'), await value('swept'), await listed()]);
        globalThis.raw = true;
        await ctx.request('PATCH', path + '/patched', { body: { data: { a: '2' } } });
        await ctx.request('POST', path, { body: { metadata: { name: 'posted', labels: { raw: 'x' } }, data: { a: '3' } } });
        say([await value('patched'), await value('posted'), await listed()]);
        await ctx.request('DELETE', path + '/deleted');
        say([await value('deleted'), await value('swept')]);
        await ctx.request('DELETE', path + '?labelSelector=raw%3Dswept');
        say([await value('swept'), await listed()]);
        return { requeueAfter: '1ms' };`,
    });
    await waitFor(() => probe.runs().length === 1);
    p.proxy.hold();
    p.open('raw');
    await waitFor(() => probe.said().length >= 4);
    expect(probe.said().slice(0, 4)).toEqual([
      ['2', '3', ['deleted', 'patched', 'posted', 'swept']],
      [null, '1'],
      [null, ['patched', 'posted']],
      ['2', null, ['patched', 'posted']],
    ]);
  });

  test.each(['', 'await ctx.get(Probe, name);'])(
    'a write that undoes one of `request` is not skipped: %s',
    async (read) => {
      const probe = await p.make({
        run: `const { name, namespace } = object.metadata;
        await ctx.patchStatus({ phase: 'mine' });
        const path = '/apis/test.example.com/v1/namespaces/' + namespace + '/probes/' + name + '/status';
        await ctx.request('PATCH', path, { body: { status: { phase: 'raw' } } });
        ${read}
        await ctx.patchStatus({ phase: 'mine' });
        say('done')`,
      });
      await probe.says('done');
      expect((await probe.get()).status.phase).toBe('mine');
    },
  );

  test('entering or leaving a list by label wakes the key, whatever `changed` says', async () => {
    const probe = await p.make({ run: names("ctx.list(Service, { labelSelector: 'team=a,muted!=yes' })") });
    await service('one', 4);
    await probe.says([]);
    const label = (labels: object) => cluster.api('PATCH', p.core('services', 'one'), { metadata: { labels } });
    await label({ team: 'a' });
    await probe.says(['one']);
    await label({ muted: 'yes' });
    await probe.says([]);
    await label({ muted: null });
    await probe.says(['one']);
  });

  test('a list by index follows the indexed field', async () => {
    await Promise.all([service('left', 5432), service('right', 6379)]);
    const probe = await p.make({ run: names("ctx.list(Service, { index: ['port', '5432'] })") });
    await probe.says(['left']);
    await cluster.api('PATCH', p.core('services', 'right'), { spec: { ports: [{ port: 5432 }] } });
    await probe.says(['left', 'right']);
  });

  test('`owned` lists its own children, so it can delete the ones that it no longer wants', async () => {
    const run = `const wanted = object.spec.children.map((child) => object.metadata.name + child);
      for (const name of wanted) await ctx.apply(ConfigMap, { metadata: { name } });
      for (const child of await ctx.list(ConfigMap, { owned: true })) if (!wanted.includes(child.metadata.name)) await ctx.delete(ConfigMap, child);
      ${names('ctx.list(ConfigMap, { owned: true })')}`;
    const [probe, other] = [await p.make({ run, children: ['a', 'b'] }), await p.make({ run, children: ['c'] })];
    await probe.says([`${probe.name}a`, `${probe.name}b`]);
    await probe.edit({ children: ['b'] });
    await probe.says([`${probe.name}b`]);
    await other.says([`${other.name}c`]);
    await p.idle();
    expect(p.writes(`${probe.name}a`).map(({ method }) => method)).toEqual(['PATCH', 'DELETE']);
  });

  test('no read gives what a selector leaves out, and metadataOnly hands over metadata alone', async () => {
    for (const metadata of [{ name: 'unlabelled' }, { name: 'labelled', labels: { watched: 'yes' } }]) {
      await cluster.api('POST', p.core('serviceaccounts'), { metadata, automountServiceAccountToken: true });
    }
    const probe = await p.make({
      run: `const get = (name, live) => ctx.get(ServiceAccount, name, { live });
        say([Object.keys((await get('labelled')) ?? {}).sort(), await get('unlabelled'), await get('unlabelled', true), (await ctx.list(ServiceAccount)).length])`,
    });
    await probe.says([['apiVersion', 'kind', 'metadata'], null, null, 1]);
    await cluster.api('PATCH', p.core('serviceaccounts', 'labelled'), { metadata: { labels: null } });
    await probe.says([[], null, null, 0]);
  });

  test("a Secret comes with its data, follows its changes, and stays out of the run's log and errors", async () => {
    const body = { metadata: { name: 'key', labels: { mine: 'yes' } }, stringData: { value: 'hunter2hunter2' } };
    await cluster.api('POST', p.core('secrets'), body);
    await p.idle();
    const probe = await p.make({
      run: `const value = atob((await ctx.get(Secret, 'key')).data.value);
        const [listed] = await ctx.list(Secret, { labelSelector: 'mine=yes' });
        say([value.length, atob(listed.data.value).length, value]);
        throw new TerminalError('leaking ' + value);`,
    });
    await probe.says([14, 14, '[redacted]']);
    await cluster.api('PATCH', p.core('secrets', 'key'), { stringData: { value: 'hunter2hunter2!' } });
    await probe.says([15, 15, '[redacted]']);
    expect(probe.errors()[0]).toBe('leaking [redacted]');
    expect(p.instance.stdout()).not.toContain('hunter2');
  });

  test("a Secret's value in a topic, a limit's name or the server's warning is neither shown nor stored", async () => {
    await cluster.api('POST', p.core('secrets'), { metadata: { name: 'account' }, stringData: { key: 'zq-api-key' } });
    const probe = await p.make({
      // The second run has the value from the first.
      run: `const key = (globalThis.account ??= atob((await ctx.get(Secret, 'account')).data.key));
        await ctx.dependOn('account/' + key);
        await ctx.limit('api/' + key, '1/s');
        await ctx.create(ConfigMap, { metadata: { generateName: 'warned-' }, [key + ' ' + Date.now()]: 1 });
        say('done')`,
    });
    await probe.says('done');
    expect((await p.cli('trigger', 'probe', '--topic', 'account/zq-api-key')).stdout).toContain('Queued 1 key');
    await waitFor(() => probe.said().length === 2);
    await p.idle();
    const why = await probe.why();
    expect(why.dependencies).toContainEqual(expect.stringContaining('the topic "[redacted]#'));
    expect(why.runs[0].limited.names).toEqual(['api/[redacted]']);
    expect(p.instance.stdout()).toContain('The API server warns: unknown field \\"[redacted] ');
    const keys: string[] = await redisCommand(backends.redis.url, 'KEYS', '*');
    expect(keys.some((key) => key.includes(':limit:'))).toBe(mode !== 'embedded');
    expect(JSON.stringify([why, keys, p.instance.stdout()])).not.toContain('zq-api');
  });

  test('a converged run sends no writes, also where the server normalizes, and a dropped field is removed', async () => {
    const run = `await ctx.apply(Deployment, (${DEPLOYMENT})(object.spec.env));
      await ctx.apply(Secret, { metadata: { name: object.metadata.name }, stringData: object.spec.secret });
      await ctx.patch(Probe, object, { metadata: { labels: { seen: 'yes', absent: null } } });
      await ctx.patchStatus({ ready: true, gone: null });
      await ctx.setCondition({ type: 'Ready', status: true, reason: 'Done' });
      await ctx.delete(ConfigMap, { metadata: { name: object.metadata.name } });`;
    const probe = await p.make({
      run,
      env: [
        { name: 'EMPTY', value: '' },
        { name: 'B', value: 'b' },
      ],
      secret: { a: 'x', b: 'y' },
    });
    await p.idle();
    expect([probe.errors(), p.writes(probe.name).length]).toEqual([[], 5]);
    const runs = probe.runs().length;
    await probe.edit({ unrelated: 1 });
    await waitFor(() => probe.runs().length > runs);
    await p.idle();
    // The one write is the condition's new observedGeneration.
    expect(
      p
        .writes(probe.name)
        .map(({ path }) => path.split('/').at(-1))
        .slice(5),
    ).toEqual(['status']);
    // A trigger forgets what the server made of the Deployment, so that one is sent again.
    await p.cli('trigger', 'probe', `${p.namespace}/${probe.name}`);
    await p.idle();
    expect(
      p
        .writes(probe.name)
        .map(({ path }) => path.split('/').at(-2))
        .slice(6),
    ).toEqual(['deployments']);

    await probe.edit({ env: [{ name: 'EMPTY', value: '' }], secret: { b: null } });
    await p.idle();
    expect((await deployment(probe.name)).spec.template.spec.containers[0].env).toEqual([{ name: 'EMPTY' }]);
    expect((await cluster.get(p.core('secrets', probe.name))).data).toEqual({ a: btoa('x') });
  });

  test('a refused patch of a Secret does not quote the Secret', async () => {
    await cluster.api('POST', p.core('secrets'), { metadata: { name: 'quoted' }, stringData: { a: 'swordfish' } });
    const said = await refusal(
      "ctx.patch(Secret, { metadata: { name: 'quoted' } }, [{ op: 'add', path: '/data/b', value: 'not base64' }], { type: 'json' })",
    );
    expect(said).toContain('illegal base64');
    expect(said).not.toContain(btoa('swordfish'));
  });

  test('Secrets from `request` are redacted too, and so is a value that begins with another', async () => {
    const stringData = { a: 'operator', b: 'operator:opensesame' };
    await cluster.api('POST', p.core('secrets'), { metadata: { name: 'nested' }, stringData });
    const probe = await p.make({
      run: `const { items } = await ctx.request('GET', '${p.core('secrets')}?fieldSelector=metadata.name=nested');
        say(atob(items[0].data.b));`,
    });
    expect(await waitFor(() => probe.said()[0])).toBe('[redacted]');
  });

  test('a patch that adds an empty object is sent, once', async () => {
    const probe = await p.make({
      run: `await ctx.patchStatus({ ready: true });
        await ctx.patchStatus({ selector: {} });
        say((await ctx.patchStatus({ selector: {} })).status);`,
    });
    expect(await waitFor(() => probe.said()[0])).toEqual({ ready: true, selector: {} });
    expect(p.writes(probe.name)).toHaveLength(2);
  });

  test('a status write is not skipped after one whose answer was lost', async () => {
    const probe = await p.make({
      run: `say((await ctx.patchStatus({ phase: 'old' })).status.phase);
        await gate('lost');
        await ctx.patchStatus({ phase: 'new' }).catch(() => say('lost'));
        await ctx.patchStatus({ phase: 'old' });
        say('done');`,
    });
    await probe.says('old');
    p.proxy.inject(({ method }) => method === 'PATCH', { rewrite: () => '{' }, 1);
    p.open('lost');
    await probe.says('done');
    expect([probe.said(), (await probe.get()).status]).toEqual([['old', 'lost', 'done'], { phase: 'old' }]);
  });

  test('a write that the server ignored does not excuse the same write to a subresource', async () => {
    const probe = await p.make({
      run: `await ctx.patchStatus({ phase: 'old' });
        await ctx.patch(Probe, object, { status: { phase: 'new' } });
        say((await ctx.patchStatus({ phase: 'new' })).status);`,
    });
    expect(await waitFor(() => probe.said()[0])).toEqual({ phase: 'new' });
  });

  test("why names others' finalizers once its own is off", async () => {
    const probe = await p.make({}, 'Held', { finalizers: ['example.com/theirs'] });
    await waitFor(() => probe.runs().length > 0);
    await probe.delete();
    await waitFor(async () => (await probe.get()).metadata.finalizers.length === 1);
    await p.idle();
    expect(await probe.why()).toMatchObject({
      state: 'out-of-scope',
      summary: expect.stringContaining('waits for example.com/theirs'),
    });
  });

  test('patch reaches subresources and takes every type', async () => {
    const probe = await p.make({
      run: `const made = await ctx.get(Deployment, object.metadata.name) ?? await ctx.create(Deployment, (${DEPLOYMENT})([]));
        const scale = await ctx.patch(Deployment, made, { spec: { replicas: 3 } }, { subresource: 'scale' });
        await ctx.patch(Deployment, made, { spec: { template: { spec: { containers: [{ name: 'main', image: 'y' }] } } } }, { type: 'strategic' });
        if (!made.spec.paused) await ctx.patch(Deployment, made, [{ op: 'add', path: '/spec/paused', value: true }], { type: 'json' });
        say([scale.kind, (await ctx.get(Deployment, object.metadata.name)).spec.replicas]);`,
    });
    await probe.says(['Scale', 3]);
    await p.idle();
    const { spec } = await deployment(probe.name);
    expect(spec).toMatchObject({
      paused: true,
      template: { spec: { containers: [{ image: 'y', ports: [{ containerPort: 80 }] }] } },
    });
    expect(p.writes(probe.name)).toHaveLength(3);
  });

  test('patch and delete leave a later object of the same name alone', async () => {
    await cluster.api('POST', p.core('configmaps'), { metadata: { name: 'successor' } });
    const stale = "{ metadata: { name: 'successor', uid: '00000000-0000-0000-0000-000000000000' } }";
    expect(await refusal(`ctx.patch(ConfigMap, ${stale}, { data: { a: 'b' } })`)).toMatch(/made again|UID/);
    expect(await refusal(`ctx.delete(ConfigMap, ${stale})`)).toBe('allowed');
    expect(await cluster.get(p.core('configmaps', 'successor'))).not.toHaveProperty('data');
  });

  test("a condition keeps its transition time until its status changes, and others' conditions survive", async () => {
    const run =
      "await gate('condition'); await ctx.setCondition({ type: 'Ready', status: object.spec.ready, reason: 'Told' })";
    const probe = await p.make({ run, ready: 'False' });
    await waitFor(() => probe.runs().length === 1);
    const old = { status: 'False', reason: 'Old', message: '', lastTransitionTime: '2020-01-01T00:00:00Z' };
    const conditions = [
      { type: 'Theirs', ...old },
      { type: 'Ready', ...old },
    ];
    await cluster.api('PATCH', `${probe.path}/status`, { status: { conditions } });
    p.open('condition');
    await p.idle();
    expect((await probe.get()).status.conditions).toEqual([
      conditions[0],
      { ...conditions[1], reason: 'Told', observedGeneration: 1 },
    ]);
    await probe.edit({ ready: 'True' });
    await p.idle();
    const [, ready] = (await probe.get()).status.conditions;
    expect(ready).toMatchObject({
      status: 'True',
      observedGeneration: 2,
      lastTransitionTime: expect.not.stringMatching(/^2020/),
    });
  });

  test('repeated Events fold into a series', async () => {
    const event = "ctx.recordEvent({ type: 'Normal', reason: 'Again', message: 'é'.repeat(900) })";
    const probe = await p.make({ run: `for (let i = 0; i < 3; i++) await ${event}; say('done')` });
    await probe.says('done');
    const { items } = await cluster.api('GET', `${p.core('events')}?fieldSelector=involvedObject.name=${probe.name}`);
    expect(items).toMatchObject([{ reason: 'Again', series: { count: 3 } }]);
  });

  test("request reaches any path, and a failure is an ApiError with the server's Status", async () => {
    const probe = await p.make({
      run: `const { major } = await ctx.request('GET', '/version');
        const error = await ctx.request('GET', '/api/v1/namespaces/nowhere').catch((error) => error);
        say([major, error instanceof ApiError, error.code, error.reason, error.details.name]);`,
    });
    await probe.says(['1', true, 404, 'NotFound', 'nowhere']);
  });

  test('a mistaken call says what to change', async () => {
    const owner = { apiVersion: 'v1', kind: 'Pod', name: 'boss', uid: 'u', controller: true };
    await cluster.api('POST', p.core('configmaps'), { metadata: { name: 'taken', ownerReferences: [owner] } });
    await p.idle();
    const cases: [string, string][] = [
      ["ctx.get({ apiVersion: 'v1', kind: 'Pod' }, 'x')", 'Add `reads: [Pod]`'],
      ["ctx.get(Service, 'x', { namespace: 'other' })", `namespaces: ['${p.namespace}', 'other']`],
      ["ctx.list(Service, { index: ['nope', 'x'] })", 'has no index "nope"'],
      ["ctx.list(Service, { selector: 'a=b' })", 'has no "selector"'],
      ['ctx.get(Service, undefined)', 'the name must be a string'],
      [
        "ctx.apply(ConfigMap, { metadata: { name: 'x', namespace: 'other' } })",
        "keeps a child in its owner's namespace",
      ],
      ["ctx.apply(ConfigMap, { metadata: { name: 'taken' } })", 'is controlled by Pod "boss"'],
    ];
    for (const [call, advice] of cases) expect(await refusal(call)).toContain(advice);
  });
});

describe('a function of its own', () => {
  /** Runs a function over one object of a new kind. Each run says the expression's value. */
  async function start(kind: string, namespace: string, reads: string, expression: string) {
    const dir = await writeFiles(join(cluster.dir, kind), {
      'fn.ts': `import { defineFunction, defineResource, z } from 'evenkeel';
        import { Secret } from 'evenkeel/kinds';
        const resource = defineResource({ apiVersion: 'test.example.com/v1', kind: '${kind}', spec: z.object({}), status: z.object({}) });
        export default defineFunction({ name: 'own', for: { resource, changed: ['generation'] }, reads: ${reads},
          reconcile: async (_, ctx) => ctx.log.info('said', { said: ${expression} }) });`,
    });
    const flags = ['--install-crds', '--kubeconfig', cluster.kubeconfig, '-n', namespace, '--lease', '30s'];
    const instance = await startEvenkeel(['run', dir, ...flags]);
    onTestFinished(async () => void (await instance.stop('SIGKILL')));
    const collection = `/apis/test.example.com/v1/namespaces/${namespace}/${kind.toLowerCase()}s`;
    await cluster.api('POST', collection, { apiVersion: 'test.example.com/v1', kind, metadata: { name: 'one' } });
    const said = (run: number) => waitFor(() => instance.logs.filter(({ msg }) => msg === 'said')[run]?.said);
    return { url: instance.url, path: `${collection}/one`, said };
  }

  test('a field that the CRD pruned is written once the CRD has it', async () => {
    const namespace = await cluster.namespace();
    const write = '(await ctx.patchStatus({ late: 1 })).status ?? {}';
    const { url, path, said } = await start('Pruned', namespace, '[]', write);
    expect(await said(0)).toEqual({});
    const status = '/spec/versions/0/schema/openAPIV3Schema/properties/status';
    await cluster.api(
      'PATCH',
      '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/pruneds.test.example.com',
      [{ op: 'add', path: `${status}/properties/late`, value: { type: 'integer' } }],
      'application/json-patch+json',
    );
    await waitFor(
      async () => (await cluster.api('PATCH', `${path}/status?dryRun=All`, { status: { late: 1 } })).status.late,
    );
    await cli(['trigger', 'own', `${namespace}/one`, '--url', url]);
    expect(await said(1)).toEqual({ late: 1 });
  });

  test('an object comes whole if any declaration that covers it is not metadataOnly', async () => {
    const namespace = await cluster.namespace();
    for (const [name, labels] of Object.entries({ mine: { mine: 'yes' }, other: {} })) {
      const body = { metadata: { name, labels }, stringData: { a: 'b' } };
      await cluster.api('POST', `/api/v1/namespaces/${namespace}/secrets`, body);
    }
    const { said } = await start(
      'Mixed',
      namespace,
      "[{ resource: Secret, metadataOnly: true }, { resource: Secret, labelSelector: 'mine=yes' }]",
      "[await ctx.get(Secret, 'mine'), await ctx.get(Secret, 'other'), ...(await ctx.list(Secret))].map((each) => 'data' in each)",
    );
    expect(await said(0)).toEqual([true, false, true, false]);
  });
});
