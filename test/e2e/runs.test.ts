import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { borrowCluster } from '../support/borrowed-cluster.ts';
import type { Cluster } from '../support/cluster.ts';
import { UNLIKE_MODES, startBackends, type Backends } from '../support/evenkeel.ts';
import { startProbes, type Probes } from '../support/probes.ts';
import { waitFor } from '../support/wait.ts';

const BLOCKS = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)';

let cluster: Cluster;
let backends: Backends;

beforeAll(async () => {
  [cluster, backends] = await Promise.all([borrowCluster(), startBackends()]);
});
afterAll(() => Promise.all([cluster?.stop(), backends?.stop()]));

describe.each(UNLIKE_MODES)('when a key runs, %s', (mode) => {
  let p: Probes;
  beforeAll(async () => void (p = await startProbes(cluster, backends.flags(mode))));
  afterEach(() => p.proxy.clear());
  afterAll(() => p?.stop());

  const cached = async (object: { get(): Promise<any> }) => {
    const { kind, metadata } = await object.get();
    await waitFor(async () => {
      const { sources }: any = await (await fetch(`${p.instance.url}/api/v1/status`)).json();
      return Number(sources.find((source: any) => source.kind === kind).checkpoint) >= Number(metadata.resourceVersion);
    });
  };

  test('edits during a run give exactly one more, which sees the last of them', async () => {
    const probe = await p.make({ run: "await gate('during')" });
    await waitFor(() => probe.runs().length === 1);
    for (const n of [1, 2, 3]) await probe.edit({ n });
    await cached(probe);
    // Dispatch hands keys over in order, so once this one has run, the edits are with the queue.
    await (await p.make({ run: 'say(1)' })).says(1);
    p.open('during');
    await p.idle();
    expect(probe.runs().map(({ generation }) => generation)).toEqual([1, 4]);
  });

  test('a synced cache is read while its source is listed again, and the end of the list wakes the reader', async () => {
    await cluster.api('POST', p.core('configmaps'), { metadata: { name: 'relisted' }, data: { k: 'old' } });
    await p.idle();
    const maps = ({ path }) => path.endsWith('/configmaps');
    const end = Promise.withResolvers<void>();
    const unfinished = { metadata: { resourceVersion: '1', continue: 'more' }, items: [] };
    p.proxy.inject((request) => maps(request) && request.type === 'watch', { code: 410, body: {} }, 1);
    p.proxy.inject((request) => request.type === 'streaming-list', { code: 422, body: {} }, 1);
    p.proxy.inject((request) => maps(request) && request.type === 'list', { code: 200, body: unfinished }, 1);
    const page = p.proxy.inject(
      ({ type }) => type === 'page',
      (response) => end.promise.then(() => response.writeHead(410).end('{}')),
      1,
    );
    p.proxy.end(maps);
    await waitFor(() => page.hits === 1);
    await cluster.api('DELETE', p.core('configmaps', 'relisted'));
    const probe = await p.make({ run: "say((await ctx.get(ConfigMap, 'relisted'))?.data.k)" });
    await probe.says('old');
    end.resolve();
    await probe.says(null);
    expect(probe.errors()).toEqual([]);
  });

  test('a flood of calls is carried out whole, over a few connections', async () => {
    let [open, most] = [0, 0];
    const count = (response) => {
      most = Math.max(most, ++open);
      setTimeout(() => (open--, response.writeHead(200).end('{}')), 5);
    };
    const flood = p.proxy.inject(({ path }) => path === '/flood', count);
    const run = "await Promise.all(Array.from({ length: 300 }, () => ctx.request('GET', '/flood'))); say('done')";
    await (await p.make({ run })).says('done');
    expect(flood.hits).toBe(300);
    expect(most).toBeLessThanOrEqual(9);
  });

  test('failures are retried and counted, and an edit does not wait out a backoff or a timer', async () => {
    const probe = await p.make({ run: "throw new Error('boom')" });
    await waitFor(() => probe.errors().length >= 8);
    expect(
      probe
        .runs()
        .slice(0, 3)
        .map(({ attempt }) => attempt),
    ).toEqual([1, 2, 3]);
    // Each round doubles the backoff, so on any machine one comes in which the edit's run is ahead of it.
    let n = 0;
    await waitFor(async () => {
      const { nextAt } = await probe.why();
      const { metadata } = await probe.edit({ n: ++n });
      const { time } = await waitFor(() => probe.runs().find(({ generation }) => generation === metadata.generation));
      return Date.parse(time) < nextAt;
    });
    await probe.edit({ run: "return { requeueAfter: '1h' }" });
    await waitFor(async () => (await probe.why()).state === 'scheduled');
    await probe.edit({ run: 'say(ctx.attempt)' });
    await probe.says(1);
  });

  test('an object that is made again starts with no failures', async () => {
    const probe = await p.make({ run: "if (ctx.attempt === 3) await gate('remade'); throw new Error('boom')" });
    await waitFor(() => probe.runs().length === 3);
    await probe.delete();
    await probe.create({ run: 'say(ctx.attempt)' });
    await cached(probe);
    p.open('remade');
    await probe.says(1);
  });

  test('requeueAfter runs it again, however short, and is clamped however long', async () => {
    const soon = await p.make({ run: "return { requeueAfter: '0s' }" });
    const never = await p.make({ run: "return { requeueAfter: '876000h' }" });
    await waitFor(() => soon.runs().length >= 3);
    await soon.delete();
    await p.idle();
    expect([never.runs().length, never.errors()]).toEqual([1, []]);
  });

  test.each(["'-5s'", "'soon'", '0', 'NaN'])('requeueAfter: %s is a clear error', async (value) => {
    const probe = await p.make({ run: `return { requeueAfter: ${value} }` });
    expect(await waitFor(() => probe.errors()[0])).toMatch(/requeueAfter is .*not a duration.*'5m'/);
    await probe.delete();
  });

  test('a TerminalError records a Warning Event and waits for the next change', async () => {
    const probe = await p.make({ run: "throw new TerminalError('cannot be done')" });
    await p.idle();
    expect(probe.runs()).toHaveLength(1);
    const { items } = await cluster.api('GET', `${p.core('events')}?fieldSelector=involvedObject.name=${probe.name}`);
    expect(items).toMatchObject([{ type: 'Warning', reason: 'TerminalError', message: 'cannot be done' }]);
    await probe.edit({ run: 'say(ctx.attempt)' });
    await probe.says(2);
  });

  test('a run that times out is aborted, its later writes are refused, and it is retried', async () => {
    const run = `if (ctx.attempt > 1) return say('retried');
      await new Promise((resolve) => ctx.signal.addEventListener('abort', resolve));
      await ctx.patchStatus({ late: true }).catch((error) => console.log('refused:', object.metadata.name));`;
    const probe = await p.make({ run }, 'Hasty');
    await probe.says('retried');
    await waitFor(() => p.instance.stdout().includes(`refused: ${probe.name}`));
    expect(probe.errors()).toEqual([expect.stringContaining('timed out after 2s')]);
    expect((await probe.get()).status).toBeUndefined();
  });

  test('no more than `concurrency` keys run at once', async () => {
    const run = `globalThis.inside = (globalThis.inside ?? 0) + 1;
      while (!(globalThis.full ||= globalThis.inside >= 3)) await sleep(10);
      await sleep(200);
      say(globalThis.inside--)`;
    const probes = await Promise.all(Array.from({ length: 9 }, () => p.make({ run }, 'Hasty')));
    await p.idle();
    expect(Math.max(...probes.flatMap((probe) => probe.said()))).toBe(3);
  });

  test.each([
    ['exits the process', 'Probe', 'process.exit(7)', /exit.*7/i],
    // It takes many seconds. Once its process is killed, the store's part is as in the row above.
    ...(mode === 'embedded' ? [['blocks its thread', 'Hasty', BLOCKS, /block/i] as const] : []),
  ])('a key that %s is named and backs off, while its neighbour goes on', async (_, kind, crash, named) => {
    const run = `if (!(await import('node:fs')).existsSync(process.env.GATES + '/' + object.metadata.name)) await sleep(60000); say(ctx.attempt)`;
    const neighbour = await p.make({ run }, kind);
    await waitFor(() => neighbour.runs().length > 0);
    p.open(neighbour.name);
    const culprit = await p.make({ run: crash }, kind);
    await waitFor(() => neighbour.said().length > 0);
    expect(await waitFor(() => culprit.errors()[0])).toMatch(named);
    const later = await p.make({ run: 'say(1)' }, kind);
    await later.says(1);
    await culprit.delete();
    await p.idle();
  });

  test('a key that keeps waking itself is slowed and reported, and still follows an edit', async () => {
    const probe = await p.make({ run: 'await ctx.patchStatus({ at: Date.now() + Math.random() })' }, 'Held');
    await waitFor(() => probe.lines(/^hot loop/).length > 0);
    await waitFor(async () => /hot.loop|waking itself/.test((await probe.why()).summary));
    expect(probe.runs().length).toBeLessThan(25);
    await probe.edit({ run: "say('calmed')" });
    await probe.says('calmed');
  });

  test('debounce folds a burst into fewer runs, and never starves a busy key', async () => {
    const probe = await p.make({ n: 0, run: 'say(object.spec.n)' }, 'Calm');
    let n = 0;
    await waitFor(async () => (await probe.edit({ n: ++n })) && n >= 10 && probe.runs().length > 0);
    await probe.says(n);
    expect(probe.runs().length).toBeLessThan(n);
  });

  test('`where` decides scope, and an evaluation error leaves an object as it was', async () => {
    const probe = await p.make({ run: 'say(object.spec.n)' }, 'Scoped');
    await probe.edit({ n: 5 });
    await p.idle();
    expect(probe.runs()).toEqual([]);
    expect(p.instance.logs.some(({ level, where }) => level === 'warn' && where === 'object.spec.n > 10')).toBe(true);
    await probe.edit({ n: 11 });
    await probe.says(11);
    await probe.edit({ n: null });
    await probe.says(null);
    await probe.edit({ n: 1 });
    await p.idle();
    expect(probe.said()).toEqual([11, null]);
  });

  test('the status of a run does not land on an object that was made again meanwhile', async () => {
    const probe = await p.make({ run: "await gate('reborn'); await ctx.patchStatus({ stale: true })" });
    await waitFor(() => probe.runs().length === 1);
    await probe.delete();
    await probe.create({ run: "say('new')" });
    p.open('reborn');
    await probe.says('new');
    expect((await probe.get()).status).toBeUndefined();
    expect(probe.errors()).toEqual([]);
  });

  test('behind a lagging watch, the next run sees its own writes and creates nothing twice', async () => {
    const run = `const mine = await ctx.list(ConfigMap, { labelSelector: 'of=' + object.metadata.name });
      if (mine.length === 0) await ctx.create(ConfigMap, { metadata: { generateName: 'once-', labels: { of: object.metadata.name } } });
      const count = (object.status?.count ?? 0) + 1;
      if (count > 3) return say('done');
      await ctx.patchStatus({ count });
      say([count, mine.length]);
      return { requeueAfter: '1ms' };`;
    const probe = await p.make({ run: `await gate('lag'); ${run}` });
    await waitFor(() => probe.runs().length === 1);
    const release = p.proxy.hold();
    p.open('lag');
    await probe.says('done');
    release();
    expect(probe.said().slice(0, 3)).toEqual([
      [1, 0],
      [2, 1],
      [3, 1],
    ]);
  });

  describe('with a finalizer', () => {
    const FINALIZER = 'evenkeel.dev/held';

    test('it is on before the first reconcile, and stays until finalize succeeds', async () => {
      const probe = await p.make({ finalize: "throw new Error('not yet')" }, 'Held');
      expect((await waitFor(() => probe.runs()[0])).finalizers).toEqual([FINALIZER]);
      await probe.delete();
      await waitFor(() => probe.errors().length >= 2);
      for (const finalize of ["say(1); throw new TerminalError('no')", "say(2); return { requeueAfter: '1h' }"]) {
        const said = probe.said().length;
        await probe.edit({ finalize });
        await waitFor(() => probe.said().length > said);
        await p.idle();
        expect((await probe.get()).metadata.finalizers).toEqual([FINALIZER]);
      }
      const reconciles = probe.runs().length;
      await probe.edit({ finalize: "say('cleaned')" });
      await waitFor(async () => !(await probe.get()));
      await p.idle();
      expect(probe.said().filter((said) => said === 'cleaned')).toHaveLength(1);
      expect(probe.runs()).toHaveLength(reconciles);
    });

    test("another controller's edit of the finalizers at the same moment is not lost", async () => {
      const probe = await p.make({ finalize: "await gate('theirs')" }, 'Held', { finalizers: ['example.com/first'] });
      await waitFor(() => probe.runs().length > 0);
      await probe.patch({ metadata: { finalizers: ['example.com/first', FINALIZER, 'example.com/second'] } });
      await probe.delete();
      await waitFor(() => probe.lines('finalize').length > 0);
      await probe.patch({ metadata: { finalizers: [FINALIZER, 'example.com/second'] } });
      p.open('theirs');
      await p.idle();
      expect((await probe.get()).metadata.finalizers).toEqual(['example.com/second']);
    });

    test('a label edit that takes it out of scope runs nothing, and its deletion still finalizes', async () => {
      const probe = await p.make({}, 'Held');
      await p.idle();
      const reconciles = probe.runs().length;
      await probe.patch({ metadata: { labels: { out: 'yes' } } });
      await p.idle();
      expect([probe.runs().length, probe.lines('finalize').length]).toEqual([reconciles, 0]);
      await probe.delete();
      await waitFor(async () => !(await probe.get()));
      expect(await waitFor(() => probe.lines('finalize').length)).toBe(1);
    });
  });
});
