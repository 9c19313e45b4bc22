import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { FAN_OUT_ABOVE } from '../../lib/queue/queue.ts';
import { openRedis, type RedisServer } from '../../lib/redis/server.ts';
import { MemoryStore } from '../../lib/store/memory/store.ts';
import { topicDependency, topicOf } from '../../lib/store/outside.ts';
import { chunks } from '../../lib/store/pages.ts';
import { RedisStore } from '../../lib/store/redis.ts';
import { CAUSE_LIMIT, type Lock } from '../../lib/store/key-runs.ts';
import { WAKE_LIMIT, type Change, type Commit, type Lease } from '../../lib/store/source-cache.ts';
import { LOG_LIMIT } from '../../lib/store/run-logs.ts';
import type { StateStore } from '../../lib/store/store.ts';
import { Superseded } from '../../lib/store/superseded.ts';
import { silentLog } from '../../lib/base/log.ts';
import { startRedis, type TestServer } from '../support/servers.ts';
import { waitFor } from '../support/wait.ts';

let redis: TestServer;
let server: RedisServer | undefined;
let made = 0;

beforeAll(async () => void (redis = await startRedis()));
afterEach(() => server?.close());
afterAll(() => redis?.stop());

async function redisStore(): Promise<RedisStore> {
  server = await openRedis({ url: redis.url, prefix: `store-${++made}`, log: silentLog });
  return new RedisStore(server, 'cluster-a');
}

const REPORT = { host: 'h', pid: 1, startedAt: 0, sources: {}, functions: {} };
const beat = (store: StateStore, id = 'a', ttl = 600_000) =>
  store.heartbeat({ id, roles: ['ingest'], offers: {} }, REPORT, ttl);
const STATE = { failures: 0, marks: {}, history: [] };
const CAUSE = { reason: 'changed', at: 1 } as const;
const ACTIVE: any = { manifest: { name: 'fn' }, revision: 'r', activation: 'now' };

function put(name: string, tag: string[] = [], untag: string[] = []): Change {
  const digest = { uid: `uid-${name}`, resourceVersion: '1', sync: 's', seenAt: 0, tags: tag, views: { v: '' } };
  return { name, digest, stored: { object: { name, text: 'é "\n\u2028' } as any }, tag, untag };
}

describe.each([
  ['memory', async () => new MemoryStore()],
  ['Redis', redisStore],
])('the %s store', (_, open) => {
  let store: StateStore;
  const lease: Lease = { role: 'dispatch', source: 's', token: 'd1' };
  const commit = (step: Commit) => store.commit(lease, step);
  const signal = (viewTags: string[], keys: [string, string][] = []) =>
    commit({ signals: [{ cause: CAUSE, lane: 'fresh', keys, viewTags }] });
  const woken = async (viewTag: string) => {
    const wakes = (await signal([viewTag]))!;
    await commit({ handed: wakes });
    return wakes.map(({ key }) => key);
  };
  const begin = async (key = 'ns/k', token = 't1') => {
    const lock: Lock = { functionName: 'fn', key, token };
    const begun = await store.begin(lock, {
      activation: 'now',
      primary: { source: 's', view: 'v' },
      owns: [{ source: 's', viewTag: 'owner:' }],
    });
    return { lock, ...begun };
  };
  const read = (lock: Lock, find: any, viewTags: string[] = [], view = 'v') =>
    store.read(lock, { source: 's', view, find, viewTags });

  beforeEach(async () => {
    store = await open();
    await store.register((await beat(store)).version, 'fn', ACTIVE);
    await store.acquire(lease, 'a');
    await commit({ state: { checkpoint: '10', views: ['v'], stamp: 'first' } });
  });

  test('a topic is any text, is private to its function, and is dropped like any other dependency', async () => {
    const topics = ['', 'a', 'a\0fn', '"', '\ud800', '\ud801', 'ü/😀', `${'x'.repeat(4000)}1`, `${'x'.repeat(4000)}2`];
    const dependents = (name = 'fn') =>
      Promise.all(topics.map((each) => store.dependents(name, topicDependency(name, each))));
    const locks = await Promise.all(topics.map(async (_, index) => (await begin(`ns/${index}`)).lock));
    for (const [index, lock] of locks.entries()) await store.dependOn(lock, topicDependency('fn', topics[index]!));
    expect(await dependents()).toEqual(locks.map(({ key }) => [key]));
    expect((await dependents('other')).flat()).toEqual([]);
    expect((await store.inspect('fn', 'ns/2')).dependencies.map(topicOf)).toContain('a\0fn');
    expect((await store.holdings()).sources).toEqual(['s']);

    for (const [index, lock] of locks.entries()) {
      await store.finish(lock, {
        state: STATE,
        ahead: [],
        keep: index % 2 ? [] : [topicDependency('fn', topics[index]!)],
      });
    }
    expect((await dependents()).flat()).toEqual(['ns/0', 'ns/2', 'ns/4', 'ns/6', 'ns/8']);
    await expect(store.dependOn(locks[0]!, topicDependency('fn', 'late'))).rejects.toThrow(Superseded);
    await store.dropFunction((await store.registry()).version, 'fn');
    expect((await dependents()).flat()).toEqual([]);
  });

  test('turns are evenly spaced, by the slowest rate that a current revision has named', async () => {
    const HOUR = 3_600_000;
    const activate = async (activation: string) =>
      store.register((await store.registry()).version, 'slow', { ...ACTIVE, activation });
    const { lock } = await begin();
    const slow = { ...lock, functionName: 'slow' };
    await activate('one');
    await store.begin(slow, { activation: 'one', owns: [] });
    const turn = async (who: Lock, hours: number, name = 'api') =>
      Math.round((await store.reserveTurn(who, name, hours * HOUR)) / HOUR);

    expect([await turn(lock, 1), await turn(lock, 1), await turn(lock, 1), await turn(lock, 1, 'other')]).toEqual([
      0, 1, 2, 0,
    ]);
    expect([await turn(slow, 10), await turn(lock, 1), await turn(slow, 2)]).toEqual([12, 22, 32]);
    await activate('two');
    expect(await turn(lock, 1)).toBe(33);
    await begin('ns/k', 't2');
    await expect(turn(lock, 1)).rejects.toThrow(Superseded);
  });

  test('turns that are given back go to the next callers, and keep their distance from the rest', async () => {
    const HOUR = 3_600_000;
    const [a, b, c] = [
      (await begin('ns/a', 'a')).lock,
      (await begin('ns/b', 'b')).lock,
      (await begin('ns/c', 'c')).lock,
    ];
    async function turns(hours: number, ...locks: Lock[]): Promise<number[]> {
      const waits: number[] = [];
      for (const lock of locks) waits.push(Math.round((await store.reserveTurn(lock, 'api', hours * HOUR)) / HOUR));
      return waits;
    }
    expect(await turns(1, a, a, b, a, a, b)).toEqual([0, 1, 2, 3, 4, 5]);
    const turnOfA = async () => (await store.inspect('fn', 'ns/a')).turnInMs;
    expect((await turnOfA())! / HOUR).toBeCloseTo(4, 1);
    await store.returnTurns(a, 'api');
    expect(await turnOfA()).toBeUndefined();
    await store.returnTurns(a, 'other');
    expect(await turns(1, c, c, c, c)).toEqual([1, 3, 4, 6]);
    await store.returnTurns(c, 'api');
    expect(await turns(2, c)).toEqual([7]);
    await Promise.all([b, c].map((lock) => store.returnTurns(lock, 'api')));
    expect(await turns(2, a, a)).toEqual([2, 4]);
  });

  test("one live replica at a time has a function's clock, and only it moves the marks", async () => {
    const marks = { activation: 'now', scheduledAt: 1, resyncedAt: 2 };
    await beat(store, 'b');
    expect(await store.claimClock('fn', 'earlier', 'a')).toBeUndefined();
    expect([await store.claimClock('fn', 'now', 'a'), await store.claimClock('fn', 'now', 'b')]).toEqual([
      {},
      undefined,
    ]);
    await store.releaseClock('fn', 'a', marks);
    expect(await store.claimClock('fn', 'now', 'b')).toEqual({ marks });
    await store.leave('b');
    expect(await store.claimClock('fn', 'now', 'a')).toEqual({ marks });
    await store.releaseClock('fn', 'b', { ...marks, scheduledAt: 9 });
    expect(await store.claimClock('fn', 'now', 'a')).toEqual({ marks });
  });

  test('what many keys read wakes them as a fan-out, but for a key whose own object changed too', async () => {
    for (let index = 0; index <= FAN_OUT_ABOVE; index++) {
      await read((await begin(`ns/${index}`)).lock, { name: 'x' }, index === 0 ? ['many', 'few'] : ['many']);
    }
    const wakes = (await signal(['few', 'many'], [['fn', 'ns/1']]))!;
    const fresh = wakes.filter(({ lane }) => lane === 'fresh').map(({ key }) => key);
    expect(fresh.sort()).toEqual(['ns/0', 'ns/1']);
    expect(wakes.filter(({ lane }) => lane === 'fan-out')).toHaveLength(FAN_OUT_ABOVE - 1);
  });

  test('a registered function keeps its last log lines, which can be read on from any of them', async () => {
    const line = (n: number) =>
      ({ at: n, level: 'info', key: 'k', message: `é"\n${n}`, revision: 'r', replica: 'a' }) as const;
    await store.appendLogs('unknown', [line(0)]);
    await store.appendLogs(
      'fn',
      Array.from({ length: LOG_LIMIT }, (_, n) => line(n)),
    );
    await store.appendLogs('fn', [line(LOG_LIMIT), line(LOG_LIMIT + 1)]);
    const kept = await store.logs('fn');
    expect([kept.length, kept[0]]).toEqual([LOG_LIMIT, { id: expect.any(String), ...line(2) }]);
    expect(await store.logs('fn', kept.at(-3)!.id)).toEqual(kept.slice(-2));
    expect(await store.logs('unknown')).toEqual([]);
  });

  test('it counts the keys that have state, and those of them that fail', async () => {
    await store.finish((await begin('ns/well')).lock, { state: STATE, ahead: [] });
    const failure = { failures: 1, message: 'boom', at: 1 };
    await store.finish((await begin('ns/sick', 't2')).lock, { state: STATE, failure, ahead: [] });
    expect(await store.keyCounts('fn')).toEqual({ all: 2, failing: 1 });
  });

  test('a lease is free once it is released, or its holder has left or lapsed', async () => {
    const theirs = { ...lease, token: 'd2' };
    await beat(store, 'b', 1);
    expect(await store.acquire(theirs, 'b')).toBeUndefined();
    await store.release('dispatch', 's', 'b');
    expect(await store.acquire(theirs, 'b')).toBeUndefined();
    await store.release('dispatch', 's', 'a');
    expect(await store.acquire(theirs, 'b')).toMatchObject({ checkpoint: '10' });
    await expect(commit({})).rejects.toThrow(Superseded);
    await waitFor(() => store.acquire(lease, 'a'));
    await store.leave('a');
    expect(await store.acquire(theirs, 'c')).toBeDefined();
    expect((await beat(store, 'c')).replicas.map(({ id }) => id)).toEqual(['c']);
  });

  test("a new term starts from the checkpoint, and the old term's batches change nothing", async () => {
    await store.acquire({ role: 'ingest', source: 's', token: 'one' }, 'a');
    await commit({ term: 'one', state: { sequence: 4, checkpoint: '11' } });
    const state = await store.acquire({ role: 'ingest', source: 's', token: 'two' }, 'a');
    expect(state).toMatchObject({ term: 'two', sequence: 0, checkpoint: '11' });
    expect(await commit({ term: 'one', changes: [put('late')], state: { checkpoint: '12' } })).toBeUndefined();
    expect(await store.summary('s')).toEqual({ state, objects: 0 });
  });

  test('the registry changes only for who has seen it, and only the current activation may run', async () => {
    expect(await store.register('stale', 'fn', undefined)).toBe(false);
    expect(await store.register((await store.registry()).version, 'fn', { ...ACTIVE, activation: 'later' })).toBe(true);
    await expect(begin()).rejects.toThrow(Superseded);
  });

  test('a list past 128 MiB is not copied out of Redis, and its objects can still be read by name', async () => {
    const text = 'x'.repeat(2_000_000);
    for (let n = 0; n < 68; n++)
      await commit({ changes: [{ ...put(`a/${n}`, ['big']), stored: { object: { text } } }] });
    const { lock } = await begin();
    const { entries, tooLarge } = await read(lock, { tag: 'big' });
    expect([entries.length, tooLarge]).toEqual(store instanceof RedisStore ? [0, true] : [68, undefined]);
    expect((await read(lock, { name: 'a/1' })).entries).toHaveLength(1);
  });

  test('objects are found by name and by tag, within a namespace or all', async () => {
    await commit({ changes: [put('a/x', ['red']), put('ab/y', ['red']), put('a/z', ['redder'])] });
    const { lock } = await begin();
    const found = async (find: object) => (await read(lock, find)).entries.map(({ object }) => object.name).sort();
    expect((await read(lock, { name: 'a/x' })).entries[0]!.object).toEqual(put('a/x').stored!.object);
    expect(await found({ tag: 'red' })).toEqual(['a/x', 'ab/y']);
    expect(await found({ tag: 'red', namespace: 'a' })).toEqual(['a/x']);
    await commit({
      changes: [
        { name: 'a/x', tag: [], untag: ['red'] },
        { ...put('a/z', ['red'], ['redder']), stored: undefined },
      ],
    });
    expect([await found({ tag: 'red' }), await found({ tag: 'redder' }), await found({ name: 'a/x' })]).toEqual([
      ['a/z', 'ab/y'],
      [],
      [],
    ]);
  });

  test('an unsynced source or an unbuilt view answers nothing, and holds its wakes back', async () => {
    await commit({ changes: [put('a/x')] });
    const { lock } = await begin();
    expect(await read(lock, { name: 'a/x' }, [], 'unbuilt')).toEqual({ checkpoint: '', stamp: 'first', entries: [] });
    await commit({ state: { checkpoint: '' } });
    expect(await read(lock, { name: 'a/x' })).toEqual({ checkpoint: '', stamp: 'first', entries: [] });
    expect(await signal([], [['fn', 'a/x']])).toEqual([]);
    expect(await commit({ state: { checkpoint: '20' } })).toEqual([{ functionName: 'fn', key: 'a/x', lane: 'fresh' }]);
  });

  test('a wake comes back until it is acknowledged, and one that follows the acknowledgement stays', async () => {
    const handed = (await signal([], [['fn', 'k']]))!;
    expect(await commit({})).toEqual(handed);
    const again = await commit({
      handed,
      signals: [{ cause: CAUSE, lane: 'backlog', keys: [['fn', 'k']], viewTags: [] }],
    });
    expect(again).toEqual([{ functionName: 'fn', key: 'k', lane: 'backlog' }]);
    expect(await commit({ handed: again })).toEqual([]);
  });

  test('thousands of objects and wakes pass whole, a page at a time', async () => {
    const names = Array.from({ length: 4500 }, (_, index) => `ns/${index}`);
    await commit({ changes: names.map((name) => put(name, ['all'])) });
    const scanned = new Set();
    for await (const chunk of chunks((cursor) => store.scan('s', cursor, true)))
      for (const { object } of chunk) scanned.add(object!.name);
    expect([scanned.size, (await read((await begin()).lock, { tag: 'all' })).entries.length]).toEqual([4500, 4500]);
    const keys = new Set();
    for (
      let wakes = await signal(
        [],
        names.map((name) => ['fn', name]),
      );
      wakes!.length > 0;
      wakes = await commit({ handed: wakes })
    ) {
      expect(wakes!.length).toBeLessThanOrEqual(WAKE_LIMIT);
      for (const { key } of wakes!) keys.add(key);
    }
    expect(keys.size).toBe(4500);
  });

  test('a key depends on its children and on what it read, until a finish leaves that out', async () => {
    await commit({ changes: [put('ns/k')] });
    const { lock } = await begin();
    await read(lock, { name: 'x' }, ['kept', 'dropped']);
    await store.finish(lock, { state: STATE, ahead: [] });
    expect([await woken('owner:uid-ns/k'), await woken('dropped'), await woken('drop')]).toEqual([
      ['ns/k'],
      ['ns/k'],
      [],
    ]);
    await store.finish((await begin()).lock, { state: STATE, keep: [{ source: 's', viewTag: 'kept' }], ahead: [] });
    expect([await woken('kept'), await woken('dropped')]).toEqual([['ns/k'], []]);
  });

  test('an object is kept however deep it is nested', async () => {
    const object = { name: 'deep', spec: JSON.parse('['.repeat(20_000) + ']'.repeat(20_000)) } as any;
    await commit({ changes: [{ ...put('deep'), stored: { object } }] });
    expect((await store.peek('s', 'deep'))!.object.name).toBe('deep');
  });

  test('a NUL or half a character in a tag, view tag or key disturbs no other', async () => {
    const odd = ['name:x\0fn', 'name:\ud800'];
    const depend = async (key: string, viewTags: string[]) => {
      const { lock } = await begin(key);
      await read(lock, { name: 'x' }, viewTags);
      await store.finish(lock, {
        state: STATE,
        keep: viewTags.map((viewTag) => ({ source: 's', viewTag })),
        ahead: [],
      });
    };
    await depend('k\0odd', odd);
    await depend('k', ['name:x']);
    expect([await woken('name:x'), await woken(odd[0]!), await woken(odd[1]!)]).toEqual([
      ['k'],
      ['k\0odd'],
      ['k\0odd'],
    ]);
    await depend('k\0odd', []);
    expect(await woken(odd[0]!)).toEqual([]);

    await commit({ changes: [put('a/x', odd)] });
    expect((await read((await begin()).lock, { tag: odd[0]! })).entries).toHaveLength(1);
  });

  test('an owner is spared the event of its own write, and no other', async () => {
    await commit({ changes: [put('ns/k')], state: { checkpoint: '10' } });
    const { lock } = await begin();
    await store.spare(lock, 's', '12');
    await store.spare({ ...lock, token: 'lost' }, 's', '13');
    const wakes = async (version: string, as: 'owners' | 'viewTags' = 'owners') => {
      const signals = [
        { cause: { ...CAUSE, version }, lane: 'fresh', keys: [], viewTags: [], [as]: ['owner:uid-ns/k'] },
      ];
      const handed = (await commit({ signals } as Commit))!;
      await commit({ handed });
      return handed.length;
    };
    expect([await wakes('11'), await wakes('12'), await wakes('13'), await wakes('12', 'viewTags')]).toEqual([
      1, 0, 1, 1,
    ]);
    await commit({ state: { checkpoint: '12' } });
    expect(await wakes('12')).toBe(1);
  });

  test('a later begin ends the earlier lock, and learns what that run may have written', async () => {
    const { lock } = await begin();
    await store.announceWrite(lock, 'ConfigMap');
    await store.read(lock, { source: 's', view: 'v', find: { name: 'x' }, viewTags: [], writing: 'Secret' });
    const next = await begin('ns/k', 't2');
    expect(next).toMatchObject({ interrupted: true, unsure: ['ConfigMap', 'Secret'] });
    for (const call of [
      () => store.announceWrite(lock, 'X'),
      () => read(lock, { name: 'x' }),
      () => store.finish(lock, { ahead: [] }),
    ]) {
      await expect(call()).rejects.toThrow(Superseded);
    }
    await store.finish(next.lock, { state: STATE, ahead: [] });
    expect(await begin()).toMatchObject({ interrupted: false, unsure: [], state: STATE });
  });

  test('causes are bounded, keep the first and the latest, and are taken by the next run', async () => {
    for (let at = 1; at <= 20; at++) await store.addCause('fn', ['ns/k'], { reason: 'triggered', at });
    const { causes } = await begin();
    expect([causes.length, causes[0]!.at, causes.at(-1)!.at]).toEqual([CAUSE_LIMIT, 1, 20]);
    expect((await begin()).causes).toEqual([]);
  });

  test('what read ahead of the cache is woken by a sync, unless the watch caught up first', async () => {
    const ahead = async (key: string, resourceVersion?: string, stamp = 'first') =>
      store.finish((await begin(key)).lock, { state: STATE, ahead: [{ source: 's', stamp, resourceVersion }] });
    expect([
      await ahead('caught-up', '15'),
      await ahead('skipped', '25'),
      await ahead('adrift'),
      await ahead('mended'),
    ]).not.toContain(true);
    expect(await ahead('missed-it', '25', 'earlier')).toBe(true);
    await store.finish((await begin('mended')).lock, { state: STATE, keep: [], ahead: [] });
    await read((await begin('on-the-view')).lock, { name: 'x' }, ['v||all']);
    await commit({ state: { checkpoint: '20' } });
    const wakes = await commit({ settle: { cause: CAUSE, views: ['v'] }, state: { checkpoint: '30' } });
    expect(wakes!.map(({ key }) => key).sort()).toEqual(['adrift', 'on-the-view', 'skipped']);
  });

  test("a dropped key leaves only its marks, as the floor for the function's new keys", async () => {
    const { lock } = await begin();
    await read(lock, { name: 'x' }, ['viewTag']);
    await store.finish(lock, { state: STATE, ahead: [], failure: { failures: 1, message: 'boom', at: 1 } });
    expect(await store.failing('fn', 5)).toEqual({
      count: 1,
      keys: [{ key: 'ns/k', failures: 1, message: 'boom', at: 1 }],
    });
    expect((await store.failures('fn', undefined)).items).toEqual([
      { key: 'ns/k', failures: 1, message: 'boom', at: 1 },
    ]);
    for (const mark of ['100', '99'])
      await store.finish((await begin()).lock, { floor: { Pod: mark }, keep: [], ahead: [] });
    expect(await store.inspect('fn', 'ns/k')).toEqual({ running: false, causes: [], dependencies: [] });
    expect([(await store.failing('fn', 5)).count, (await begin('new')).floor]).toEqual([0, { Pod: '100' }]);
  });

  describe.each([10n ** 15n - 3n, 2n ** 53n, 1_700_000_000_000_000_000n, 2n ** 64n - 10n])(
    'from version %s',
    (base) => {
      const at = (offset: number) => String(base + BigInt(offset));
      beforeEach(() => commit({ changes: [put('ns/k')], state: { checkpoint: at(0) } }));

      test('a sync wakes exactly what read ahead of the checkpoint', async () => {
        for (const offset of [0, 1, 3, 4, 5]) {
          const ahead = [{ source: 's', stamp: 'first', resourceVersion: at(offset) }];
          await store.finish((await begin(`saw-${offset}`)).lock, { state: STATE, ahead });
        }
        await commit({ state: { checkpoint: at(3) } });
        const wakes = await commit({ settle: { cause: CAUSE, views: [] } });
        expect(wakes!.map(({ key }) => key).sort()).toEqual(['saw-4', 'saw-5']);
      });

      test('an owner is spared its write until the checkpoint is exactly there', async () => {
        await store.spare((await begin()).lock, 's', at(4));
        const wakesAt = async (checkpoint: string) => {
          await commit({ state: { checkpoint } });
          const cause = { ...CAUSE, version: at(4) };
          return commit({ signals: [{ cause, lane: 'fresh', keys: [], viewTags: [], owners: ['owner:uid-ns/k'] }] });
        };
        expect(await wakesAt(at(3))).toHaveLength(0);
        expect(await wakesAt(at(4))).toHaveLength(1);
      });

      test('the floor rises by a single version, and never falls', async () => {
        for (const offset of [3, 4, 1])
          await store.finish((await begin()).lock, { floor: { Pod: at(offset) }, ahead: [] });
        expect((await begin('new')).floor).toEqual({ Pod: at(4) });
      });
    },
  );

  test('a dropped function and source leave nothing', async () => {
    await commit({ changes: [put('ns/k', ['all'])] });
    await store.finish((await begin()).lock, { state: STATE, ahead: [] });
    await store.register((await store.registry()).version, 'fn', undefined);
    const { version } = await store.registry();
    expect([await store.dropFunction('stale', 'fn'), await store.dropFunction(version, 'fn')]).toEqual([false, true]);
    expect(await woken('owner:uid-ns/k')).toEqual([]);
    expect([await store.dropSource('stale', 's'), await store.dropSource(version, 's')]).toEqual([false, true]);
    expect(await store.holdings()).toEqual({ sources: [], functions: [] });
    if (store instanceof RedisStore)
      expect(await server!.commands.keys(`{${server!.prefix}:store}:[sf]:*`)).toEqual([]);
  });
});

describe('the Redis store', () => {
  test.each([
    ['flushed', () => server!.commands.flushall()],
    ['restarted from a snapshot', async () => (await server!.commands.save(), redis.start())],
  ])('starts a new, empty epoch when it was %s', async (_, upset) => {
    const store = await redisStore();
    const { epoch, version } = await beat(store);
    await store.register(version, 'fn', ACTIVE);
    const lock = { functionName: 'fn', key: 'k', token: 't' };
    await store.begin(lock, { activation: 'now', owns: [] });
    await upset();
    await expect(store.announceWrite(lock, 'Pod')).rejects.toThrow();
    expect((await waitFor(() => beat(store))).epoch).not.toBe(epoch);
    await expect(store.announceWrite(lock, 'Pod')).rejects.toThrow(Superseded);
    expect((await store.registry()).functions).toEqual([]);
  });

  test('keeps a key that read ahead, known only by a rounded version, until the checkpoint is surely past it', async () => {
    const store = await redisStore();
    const lease: Lease = { role: 'dispatch', source: 's', token: 'd' };
    const ahead = `{${server!.prefix}:store}:s:s:ahead`;
    await beat(store);
    await store.acquire(lease, 'a');
    await server!.commands.zadd(ahead, '1700000000000000005', 'fn\0k');
    await store.commit(lease, { state: { checkpoint: '1700000000000000004' } });
    expect(await server!.commands.zcard(ahead)).toBe(1);
    await store.commit(lease, { state: { checkpoint: '1700000000000000300' } });
    expect(await server!.commands.zcard(ahead)).toBe(0);
  });

  test('keeps its epoch over a lost connection', async () => {
    const store = await redisStore();
    const { epoch } = await beat(store);
    await server!.commands.call('CLIENT', 'KILL', 'TYPE', 'normal', 'SKIPME', 'no').catch(() => undefined);
    expect((await waitFor(() => beat(store))).epoch).toBe(epoch);
  });
});
