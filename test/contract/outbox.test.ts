// With Redis, a live change's key is queued in the same write as its commit. That is safe only if Redis keeps the order.
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { silentLog as log } from '../../lib/base/log.ts';
import { BullQueue } from '../../lib/queue/bullmq.ts';
import { openRedis, type RedisServer } from '../../lib/redis/server.ts';
import { RedisStore } from '../../lib/store/redis.ts';
import { WAKE_LIMIT, type Commit, type Lease } from '../../lib/store/source-cache.ts';
import { noTelemetry as telemetry } from '../../lib/telemetry/telemetry.ts';
import { Outbox } from '../../services/dispatch/outbox.ts';
import { startRedis, type TestServer } from '../support/servers.ts';
import { waitFor } from '../support/wait.ts';

const lease: Lease = { role: 'dispatch', source: 's', token: 'd' };
const report = { host: 'h', pid: 1, startedAt: 0, sources: {}, functions: {} };
const wake = (key: string, state?: Commit['state']): Commit => ({
  signals: [{ cause: { reason: 'changed', at: 1 }, lane: 'fresh', keys: [['fn', key]], viewTags: [] }],
  state,
});

let redis: TestServer;
let server: RedisServer;
let store: RedisStore;
let queue: BullQueue;
let outbox: Outbox;
/** For each add, the checkpoint that a command sent along with it finds. */
let found: Promise<string | null>[];

beforeAll(async () => void (redis = await startRedis()));
afterAll(() => redis?.stop());
beforeEach(async () => {
  server = await openRedis({ url: redis.url, prefix: 'test', log });
  await server.commands.flushall();
  [store, queue, found] = [new RedisStore(server, 'cluster'), new BullQueue(server, { log }), []];
  await store.heartbeat({ id: 'a', roles: ['dispatch'], offers: {} }, report, 600_000);
  await store.acquire(lease, 'a');
  const add: BullQueue['add'] = (...args) => {
    found.push(server.commands.hget('{test:store}:s:s:state', 'checkpoint'));
    return queue.add(...args);
  };
  outbox = new Outbox(lease, { store, queue: { add } as any, telemetry, inRedis: true }, { note() {} });
  await outbox.commit({ state: { views: [] } });
});
afterEach(async () => {
  await queue.close();
  await server.close();
});

test("a live change's key is added once, before the commit is answered and after it is carried out", async () => {
  const committing = outbox.commit(wake('a', { checkpoint: '1' }));
  expect(found).toHaveLength(1);
  await committing;
  await outbox.flush();
  expect(await Promise.all(found)).toEqual(['"1"']);
  expect(await queue.depth('fn')).toMatchObject({ waiting: 1 });
  expect(await store.commit(lease, {})).toEqual([]);
});

test('if Redis has forgotten the script, the key is added again behind the second try', async () => {
  await server.commands.script('FLUSH');
  await outbox.commit(wake('a', { checkpoint: '1' }));
  expect(await Promise.all(found)).toEqual([null, '"1"']);
});

test('the keys of a sync wait for its end', async () => {
  await outbox.commit(wake('a'));
  expect(found).toEqual([]);
  await outbox.commit({ state: { checkpoint: '1' } });
  await waitFor(async () => (await queue.depth('fn')).waiting === 1);
});

test('an edit that pauses an object queues nothing unless its commit is accepted', async () => {
  const digest = { uid: 'u', resourceVersion: '1', sync: 's', seenAt: 0, tags: [], views: {}, paused: true as const };
  const commit = { ...wake('a', { checkpoint: '1' }), changes: [{ name: 'a', digest, tag: [], untag: [] }] };
  expect(await outbox.commit({ ...commit, term: 'over' })).toBe(false);
  expect(found).toEqual([]);
  expect(await outbox.commit(commit)).toBe(true);
  expect(found).toHaveLength(1);
});

test('with more wakes than the store hands back at once, none is added twice', async () => {
  const commit = wake('a', { checkpoint: '1' });
  commit.signals![0]!.keys = Array.from({ length: WAKE_LIMIT + 1 }, (_, index) => ['fn', `key-${index}`]);
  await outbox.commit(commit);
  expect(found).toHaveLength(1);
  expect(await store.commit(lease, {})).toEqual([]);
});

test('an add that fails leaves the wake in the store', async () => {
  await queue.close();
  await expect(outbox.commit(wake('a', { checkpoint: '1' }))).rejects.toThrow('The queue is closed');
  expect(await store.commit(lease, {})).toEqual([{ functionName: 'fn', key: 'a', lane: 'fresh' }]);
});
