import { fork, type ChildProcess } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, type TestContext } from 'vitest';
import { BullQueue } from '../../lib/queue/bullmq.ts';
import type { Job } from '../../lib/queue/queue.ts';
import { openRedis } from '../../lib/redis/server.ts';
import { silentLog as log } from '../../lib/base/log.ts';
import { startRedis } from '../support/servers.ts';
import { startTcpProxy } from '../support/tcp-proxy.ts';
import { waitFor } from '../support/wait.ts';

const LOCK_MS = 1_500;
const HOUR = 3_600_000;

/** Each test has its own Redis, so that they can wait side by side. */
async function setUp({ onTestFinished }: TestContext) {
  const redis = await startRedis();
  onTestFinished(() => redis.stop());
  const proxy = await startTcpProxy(redis.port);
  onTestFinished(() => proxy.stop());

  const open = async ({ port = redis.port, prefix = 'test' } = {}) => {
    const server = await openRedis({ url: `redis://127.0.0.1:${port}`, prefix, log });
    const queue = new BullQueue(server, { log, lockMs: LOCK_MS });
    onTestFinished(() => queue.close().then(() => server.close()));
    return { queue, admin: server.commands };
  };
  const spawn = async (): Promise<{ child: ChildProcess; said: unknown[] }> => {
    const fixture = new URL('./queue-worker.fixture.ts', import.meta.url);
    const child = fork(fixture, [redis.url, 'test', String(LOCK_MS)], { execArgv: [] });
    onTestFinished(() => void child.kill('SIGKILL'));
    const said: unknown[] = [];
    child.on('message', (message) => said.push(message));
    await waitFor(() => said.includes('started'));
    return { child, said };
  };
  return { redis, proxy, open, spawn, ...(await open()) };
}

function record(queue: BullQueue, handler: (job: Job) => Promise<number | undefined> | number | void = () => {}) {
  const runs: string[] = [];
  const worker = queue.work('fn', 4, async (job) => {
    runs.push(job.key);
    return (await handler(job)) ?? undefined;
  });
  return { runs, worker };
}

const lost = (job: Job): Promise<undefined> => new Promise((resolve) => job.onLost(() => resolve(undefined)));
const addSoon = (queue: BullQueue, key: string, lane: 'fresh' | 'backlog' = 'fresh'): Promise<boolean> =>
  waitFor(() => queue.add('fn', [key], lane).then(() => true));

describe.concurrent('the BullMQ queue', () => {
  test('a key whose workers are killed again and again still runs', async (context) => {
    const { queue, spawn } = await setUp(context);
    await queue.add('fn', ['a'], 'fresh');
    for (let round = 0; round < 3; round++) (await spawn()).child.kill('SIGKILL');
    const { runs } = record(queue);
    await waitFor(() => runs.length);
    expect(runs[0]).toBe('a');
  });

  test("a frozen worker learns that its lock is lost, and cannot clear the new holder's timer", async (context) => {
    const { queue, spawn } = await setUp(context);
    await queue.add('fn', ['a'], 'fresh');
    const { child, said } = await spawn();
    child.kill('SIGSTOP');
    record(queue, () => HOUR);
    await waitFor(async () => (await queue.depth('fn')).delayed === 1);
    child.kill('SIGCONT');
    await waitFor(() => said.length === 3);
    expect(said.sort()).toEqual(['lost and closed', 'started', 'thawed, held: false']);
    expect((await queue.depth('fn')).delayed).toBe(1);
  });

  test('a job keeps its lock by renewal, and has given it up before a peer starts once cut off', async (context) => {
    const { queue, proxy, open } = await setUp(context);
    const jobs: Job[] = [];
    let told = false;
    const cutOff = record((await open({ port: proxy.port })).queue, (job) => {
      jobs.push(job);
      return lost(job).then(() => void (told = true));
    });
    await queue.add('fn', ['a'], 'fresh');
    await waitFor(() => jobs.length);
    const heldAtPeerStart: boolean[] = [];
    record(queue, () => void heldAtPeerStart.push(jobs[0]!.held()));
    const lockKey = '{test:queue:fn}:runs:1:lock';
    const { admin } = await open();
    const firstExpiry = await admin.pexpiretime(lockKey);
    await waitFor(async () => told || (await admin.pexpiretime(lockKey)) > firstExpiry);

    proxy.stall(true);
    const closing = cutOff.worker.close();
    await waitFor(() => told && heldAtPeerStart.length);
    expect(heldAtPeerStart[0]).toBe(false);
    await closing;
  });

  test('timers outlive their worker and a restart of Redis', async (context) => {
    const { queue, admin, redis, open } = await setUp(context);
    const first = record(queue, () => {
      void first.worker.close();
      return 200;
    });
    await queue.add('fn', ['a'], 'fresh');
    await waitFor(() => first.runs.length);
    await first.worker.close();
    await admin.save();
    await redis.start();
    const { runs } = record((await open()).queue);
    await waitFor(() => runs.length);
    expect(runs[0]).toBe('a');
  });

  test('a flush takes the lock from a running job, and the worker carries on', async (context) => {
    const { queue, admin } = await setUp(context);
    let told = false;
    const { runs } = record(queue, (job) => (job.key === 'a' ? lost(job).then(() => void (told = true)) : undefined));
    await queue.add('fn', ['a'], 'fresh');
    await waitFor(() => runs.length);
    await admin.flushall();
    await admin.script('FLUSH');
    await queue.add('fn', ['b'], 'fresh');
    await queue.add('fn', ['c'], 'backlog');
    await waitFor(() => told && runs.includes('b') && runs.includes('c'));
  });

  test('in a 15 s outage adds fail, and workers from before or during it work on an empty Redis', async (context) => {
    const { queue, redis } = await setUp(context);
    const { runs } = record(queue);
    await queue.add('fn', ['a'], 'fresh');
    await waitFor(() => runs.length);
    await redis.kill();
    await expect(queue.add('fn', ['x', 'y'], 'fresh')).rejects.toThrow();
    await expect(queue.add('fn', ['x'], 'backlog')).rejects.toThrow();
    await expect(queue.depth('fn')).rejects.toThrow();
    await record(queue).worker.close();
    const late: string[] = [];
    queue.work('late', 1, async ({ key }) => void late.push(key));
    await sleep(15_000);
    await redis.start({ wipe: true });
    await addSoon(queue, 'b', 'backlog');
    await queue.add('late', ['c'], 'fresh');
    await waitFor(() => runs.includes('b') && late.includes('c'));
  });

  test('a full Redis refuses adds and loses no key', async (context) => {
    const { queue, admin } = await setUp(context);
    await queue.add('fn', ['a'], 'fresh');
    await queue.add('fn', ['b', 'c'], 'backlog');
    await admin.config('SET', 'maxmemory', '1');
    await expect(queue.add('fn', ['b'], 'fresh')).rejects.toThrow(/OOM/);
    await expect(queue.add('fn', ['d'], 'backlog')).rejects.toThrow(/OOM/);
    const { runs } = record(queue);
    await waitFor(() => admin.exists('{test:queue:fn}:runs:moving'));
    await admin.config('SET', 'maxmemory', '0');
    await waitFor(() => new Set(runs).size === 3);
    expect([...new Set(runs)].sort()).toEqual(['a', 'b', 'c']);
  });

  test('connections that are cut at any step lose no key and no timer', async (context) => {
    const { queue, proxy, open } = await setUp(context);
    const keys = Array.from({ length: 300 }, (_, index) => `key-${index}`);
    await queue.add('fn', keys, 'backlog');
    const seen = new Set<string>();
    const seenTwice = new Set<string>();
    let jobs = 0;
    record((await open({ port: proxy.port })).queue, ({ key }) => {
      if (++jobs % 37 === 0 && jobs < 500) setTimeout(() => proxy.cut(), jobs % 3);
      if (seen.has(key)) return void seenTwice.add(key);
      seen.add(key);
      return 5;
    });
    await waitFor(() => seenTwice.size === keys.length);
  });

  test('two prefixes on one server do not meet', async (context) => {
    const { queue, open } = await setUp(context);
    const other = (await open({ prefix: 'test-2' })).queue;
    await queue.add('fn', ['mine'], 'fresh');
    await other.add('fn', ['theirs'], 'fresh');
    const { runs } = record(other);
    await waitFor(() => runs.length);
    await other.drop('fn');
    expect(runs).toEqual(['theirs']);
    expect((await queue.depth('fn')).waiting).toBe(1);
  });
});
