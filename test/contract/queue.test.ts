import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { BullQueue } from '../../lib/queue/bullmq.ts';
import { MemoryQueue } from '../../lib/queue/memory.ts';
import {
  LANES,
  LONGEST_DELAY_MS,
  type Job,
  type JobHandler,
  type Worker,
  type WorkQueue,
} from '../../lib/queue/queue.ts';
import { openRedis, type RedisServer } from '../../lib/redis/server.ts';
import { silentLog as log } from '../../lib/base/log.ts';
import { startRedis, type TestServer } from '../support/servers.ts';
import { VirtualClock } from '../support/virtual-clock.ts';
import { waitFor } from '../support/wait.ts';

const HOUR = 3_600_000;
const names = (count: number, stem = 'key'): string[] => Array.from({ length: count }, (_, i) => `ns/${stem}-${i}`);

let redis: TestServer;
let server: RedisServer;
beforeAll(async () => {
  redis = await startRedis();
  server = await openRedis({ url: redis.url, prefix: 'test', log });
});
afterAll(async () => {
  await server.close();
  await redis.stop();
});

describe.each([
  { name: 'memory', open: (): WorkQueue => new MemoryQueue() },
  // With a long lock the tick is long too, so nothing here can pass by polling.
  { name: 'BullMQ', open: (): WorkQueue => new BullQueue(server, { log, lockMs: HOUR }) },
])('the $name queue', ({ name, open }) => {
  let queue: WorkQueue;
  let runs: string[];
  let gate: PromiseWithResolvers<void>;
  beforeEach(async () => {
    await server.commands.flushall();
    queue = open();
    runs = [];
    gate = Promise.withResolvers();
  });
  afterEach(async () => {
    gate.resolve();
    await queue.close();
  });

  const work = (concurrency: number, handler: (job: Job) => unknown = () => {}): Worker =>
    queue.work('fn', concurrency, (async (job) => {
      runs.push(job.key);
      return handler(job);
    }) as JobHandler);
  const depthIs = (waiting: number, active: number, delayed: number): Promise<boolean> =>
    waitFor(async () => {
      expect(await queue.depth('fn')).toEqual({ waiting, active, delayed });
      return true;
    });
  const idle = (): Promise<boolean> => depthIs(0, 0, 0);

  test('adds coalesce, within a lane and across lanes', async () => {
    await queue.add('fn', ['a', 'a', 'b'], 'fresh');
    await queue.add('fn', ['a', 'c', 'c', 'd'], 'backlog');
    await queue.add('fn', ['b', 'd'], 'fresh');
    await queue.add('fn', [], 'fresh');
    await depthIs(4, 0, 0);
    work(4);
    await idle();
    expect(runs.sort()).toEqual(['a', 'b', 'c', 'd']);
  });

  test('any text is a key', async () => {
    const keys = ['', '0', '0:1', 'a:lock', '{x}', '__proto__', 'a b\r\n', '"', '\0', '\ud800', '\ud801', 'ü/😀'];
    keys.push('x'.repeat(5_000));
    const seen = new Set<string>();
    await queue.add('fn', keys, 'backlog');
    work(4, ({ key }) => (seen.has(key) ? undefined : seen.add(key) && 1));
    await idle();
    await queue.add('fn', keys, 'fresh');
    await idle();
    expect(runs.sort()).toEqual([...keys, ...keys, ...keys].sort());
  });

  test.each(['fresh', 'backlog'] as const)('a %s job holds its lock and knows when it was queued', async (lane) => {
    const before = Date.now();
    await queue.add('fn', ['a'], lane);
    const after = Date.now();
    await sleep(10);
    const seen: [number, boolean][] = [];
    work(1, (job) => void seen.push([job.queuedAt, job.held()]));
    await idle();
    expect(seen).toEqual([[expect.toSatisfy((at: number) => at >= before && at <= after + 1), true]]);
  });

  test.each([[['fresh', 'fresh']], [['backlog', 'backlog']], [['fresh', 'backlog']], [['backlog', 'fresh']]] as const)(
    'adds to %j during a job give exactly one more, without waiting for its timer',
    async (lanes) => {
      work(4, () => (runs.length === 1 ? gate.promise.then(() => HOUR) : undefined));
      await queue.add('fn', ['a'], 'fresh');
      await waitFor(() => runs.length);
      for (const lane of lanes) await queue.add('fn', ['a'], lane);
      await queue.add('fn', ['other'], 'backlog');
      await waitFor(() => runs.includes('other'));
      expect(runs).toEqual(['a', 'other']);
      gate.resolve();
      await idle();
      expect(runs).toEqual(['a', 'other', 'a']);
    },
  );

  test('a key has one job at a time across workers, and a job that starts after its last add', async () => {
    const running = new Set<string>();
    const stale = new Set<string>();
    const overlaps: string[] = [];
    for (let worker = 0; worker < 3; worker++) {
      work(4, async ({ key }) => {
        if (running.has(key)) overlaps.push(key);
        running.add(key);
        stale.delete(key);
        await sleep(1);
        running.delete(key);
        return runs.length % 5 === 0 ? 1 : undefined;
      });
    }
    for (let step = 0; step < 600; step++) {
      const key = `key-${(step * step) % 11}`;
      stale.add(key);
      await queue.add('fn', [key], step % 3 === 0 ? 'backlog' : 'fresh');
      if (step % 10 === 0) await sleep(1);
    }
    await idle();
    expect({ overlaps, stale: [...stale] }).toEqual({ overlaps: [], stale: [] });
  });

  test.each(['fresh', 'backlog'] as const)('%s keys fill every slot of every worker, and no more', async (lane) => {
    const held = [0, 0, 0];
    for (const index of held.keys()) work(5, () => (held[index]!++, gate.promise));
    await queue.add('fn', names(100), lane);
    await depthIs(85, 15, 0);
    await waitFor(() => runs.length === 15);
    expect(held).toEqual([5, 5, 5]);
  });

  test('a timer runs the key again, and not early', async () => {
    const times: number[] = [];
    work(1, () => [50, 0, -5, NaN][times.push(performance.now()) - 1]);
    await queue.add('fn', ['a'], 'fresh');
    await idle();
    expect(runs).toHaveLength(5);
    expect(times[1]! - times[0]!).toBeGreaterThan(45);
  });

  test.each(['fresh', 'backlog'] as const)('a %s add ends a timer, and the result replaces it', async (lane) => {
    work(1, () => [HOUR, Infinity][runs.length - 1]);
    for (const delayed of [1, 1, 0]) {
      await queue.add('fn', ['a'], lane);
      await depthIs(0, 0, delayed);
    }
    expect(runs).toHaveLength(3);
  });

  test('a key whose handler throws runs again', async () => {
    work(1, () => (runs.length === 1 ? Promise.reject(new Error('broken')) : undefined));
    await queue.add('fn', ['a'], 'fresh');
    await idle();
    expect(runs).toEqual(['a', 'a']);
  });

  test('fresh keys overtake a backlog of 10,000, and one from the backlog runs only once', async () => {
    const keys = names(10_000);
    await queue.add('fn', keys, 'backlog');
    work(16, () => (runs.length > 100 ? gate.promise : undefined));
    await waitFor(() => runs.length === 116);
    await queue.add('fn', ['edited', keys.at(-1)!], 'fresh');
    gate.resolve();
    await idle();
    expect(runs.indexOf('edited')).toBeGreaterThan(0);
    expect(runs.indexOf(keys.at(-1)!)).toBeLessThan(116 + 2 * 16 + 4);
    expect(runs.sort()).toEqual([...keys, 'edited'].sort());
  });

  test('the backlog drains while fresh keys keep coming', async () => {
    let backlog = 40;
    await queue.add('fn', names(100, 'busy'), 'fresh');
    await queue.add('fn', names(backlog), 'backlog');
    work(2, async ({ key }) => {
      if (!key.includes('busy')) backlog--;
      else if (backlog > 0) await queue.add('fn', [key], 'fresh');
    });
    await idle();
    expect(backlog).toBe(0);
    expect(runs.slice(0, 100).filter((key) => key.includes('busy')).length).toBeGreaterThan(75);
  });

  /** Holds every job until `step` lets a round of them end, so that the order of starts shows the queue's choice alone. */
  function inRounds(concurrency: number) {
    const held: (() => void)[] = [];
    work(concurrency, () => Promise.race([gate.promise, new Promise<void>((resolve) => held.push(resolve))]));
    const full = () => waitFor(() => held.length === concurrency);
    return { full, step: () => (held.splice(0).forEach((end) => end()), full()) };
  }

  test.each([
    { behind: 'a burst of 10,000', lane: 'fresh', keys: 10_000, perAdd: 1_000, concurrency: 16 },
    { behind: 'a fan-out to 10,000', lane: 'fan-out', keys: 10_000, perAdd: 1_000, concurrency: 16 },
    { behind: 'edits that come one by one', lane: 'fresh', keys: 200, perAdd: 1, concurrency: 2 },
  ] as const)("behind $behind, another namespace's edit starts within three rounds", async (crowd) => {
    const { full, step } = inRounds(crowd.concurrency);
    const keys = names(crowd.keys);
    while (keys.length > 0) await queue.add('fn', keys.splice(0, crowd.perAdd), crowd.lane);
    await full();
    await step();
    await queue.add('fn', ['other/edit'], 'fresh');
    for (let round = 0; round < 3; round++) await step();
    expect(runs).toContain('other/edit');
    await queue.drop('fn');
  });

  test("adds that are made at once, as for a trigger's topics, do not hold up another namespace's edit", async () => {
    const { full, step } = inRounds(2);
    await Promise.all(names(200).map((key) => queue.add('fn', [key], 'fresh')));
    await full();
    await queue.add('fn', ['other/edit'], 'fresh');
    for (let round = 0; round < 3; round++) await step();
    expect(runs).toContain('other/edit');
    await queue.drop('fn');
  });

  test('a timer that is due is not starved by a steady stream of edits', async () => {
    const held: (() => void)[] = [];
    await queue.add('fn', ['ns/timed'], 'fresh');
    const hold = () => Promise.race([gate.promise, new Promise<void>((resolve) => held.push(resolve))]);
    const timed = Promise.withResolvers<number>();
    work(16, () => (runs.length === 1 ? timed.promise : hold()));
    const edits = names(200);
    const edit = () => queue.add('fn', edits.splice(0, 1), 'fresh');
    // The first add to the line tells this process how many may skip it.
    await waitFor(() => runs.length === 1);
    await queue.add('fn', names(3, 'first'), 'fresh');
    for (let count = 3; count < 15; count++) await edit();
    await waitFor(() => held.length === 15);
    // More wait than a refill would top up to, and too few to be a crowd.
    for (let count = 0; count < 21; count++) await edit();
    timed.resolve(0);
    for (let count = 0; count < 80; count++) {
      await waitFor(() => held.length === 16);
      await edit();
      held.shift()!();
    }
    expect(runs.filter((key) => key === 'ns/timed')).toHaveLength(2);
  });

  test("timers that are due together do not hold up another namespace's edit", async () => {
    // It holds every key until it is closing, so it leaves nothing but their timers.
    const release = Promise.withResolvers<number>();
    const first = work(200, () => release.promise);
    await queue.add('fn', names(200), 'fresh');
    await waitFor(() => new Set(runs).size === 200);
    const closed = first.close();
    release.resolve(1);
    await closed;
    await depthIs(200, 0, 0);
    const { full, step } = inRounds(4);
    await full();
    await queue.add('fn', ['other/edit'], 'fresh');
    for (let round = 0; round < 3 && !runs.includes('other/edit'); round++) await step();
    expect(runs).toContain('other/edit');
  });

  test.each(LANES)('namespaces take turns in the %s lane', async (lane) => {
    const of = (namespace: string, count: number) => names(count).map((key) => key.replace('ns', namespace));
    await queue.add('fn', of('a', 60), lane);
    await queue.add('fn', [...of('b', 20), ...of('c', 10)], lane);
    work(1);
    await idle();
    const counts = (count: number) =>
      [...'abc'].map((ns) => runs.slice(0, count).filter((key) => key[0] === ns).length);
    expect([counts(30), counts(50), counts(90)]).toEqual([
      [10, 10, 10],
      [20, 20, 10],
      [60, 20, 10],
    ]);
  });

  test("a key's own change goes ahead of the fan-out that it was in, and each lower lane keeps a share", async () => {
    await queue.add('fn', names(100, 'old'), 'backlog');
    await queue.add('fn', names(100, 'reader'), 'fan-out');
    await queue.add('fn', ['ns/reader-99', ...names(100, 'edited')], 'fresh');
    await queue.add('fn', ['ns/reader-99'], 'backlog');
    work(1);
    await idle();
    const among = (stem: string) => runs.slice(0, 80).filter((key) => key.includes(stem)).length;
    expect(runs.indexOf('ns/reader-99')).toBe(0);
    expect(runs).toHaveLength(300);
    for (const stem of ['old', 'reader']) expect(among(stem)).toSatisfy((count: number) => count >= 8 && count <= 12);
  });

  test('a closing worker ends its jobs, takes no more, and hands a key on by resolving 0', async () => {
    const first = work(1, () => gate.promise.then(() => 0));
    await queue.add('fn', ['a'], 'fresh');
    await waitFor(() => runs.length);
    let closed = false;
    const closing = first.close().then(() => (closed = true));
    await queue.add('fn', ['b'], 'fresh');
    const peer: string[] = [];
    work(1, ({ key }) => void peer.push(key));
    await waitFor(() => peer.length);
    expect(closed).toBe(false);
    gate.resolve();
    await closing;
    await idle();
    expect({ runs, peer }).toEqual({ runs: ['a', 'b', 'a'], peer: ['b', 'a'] });
  });

  test("drop frees one function's keys, leaves the others, and lets it come back", async () => {
    const worker = work(1, () => HOUR);
    await queue.add('fn', ['timer'], 'fresh');
    await depthIs(0, 0, 1);
    await worker.close();
    await queue.add('fn', names(1_100), 'fresh');
    await queue.add('fn', ['later'], 'backlog');
    await queue.add('fn-2', ['later'], 'fresh');
    await queue.drop('fn');
    await idle();
    expect(await server.commands.keys('{test:queue:fn}*')).toEqual([]);
    expect((await queue.depth('fn-2')).waiting).toBe(1);
    work(1);
    await queue.add('fn', names(1), 'fresh');
    await idle();
    expect(runs).toEqual(['timer', ...names(1)]);
  });

  if (name !== 'BullMQ') return;

  test('keys that have come and gone leave nothing in Redis', async () => {
    const worker = work(8, () => (runs.length % 7 === 0 ? 1 : undefined));
    for (const lane of ['fresh', 'backlog', 'fresh'] as const) await queue.add('fn', names(500), lane);
    await idle();
    await worker.close();
    const kept = ['id', 'marker', 'meta', 'nudge', 'stalled-check'].map((key) => `{test:queue:fn}:runs:${key}`);
    expect((await server.commands.keys('*')).filter((key) => !kept.includes(key))).toEqual([]);
  });

  test('an idle worker takes the key that its own process adds, and a busy one leaves the next to a peer', async () => {
    const connection = await openRedis({ url: redis.url, prefix: 'test', log });
    const [peer, atPeer] = [new BullQueue(connection, { log, lockMs: HOUR }), [] as string[]];
    try {
      peer.work('fn', 1, async ({ key }) => void atPeer.push(key));
      work(1, () => gate.promise);
      await waitFor(async () => (await server.commands.info('clients')).includes('blocked_clients:2'));
      await queue.add('fn', ['a'], 'fresh');
      await waitFor(() => runs.length + atPeer.length === 1);
      for (const key of ['b', 'c', 'd']) {
        await queue.add('fn', [key], 'fresh');
        await waitFor(() => atPeer.includes(key));
      }
      expect(runs).toEqual(['a']);
    } finally {
      await peer.close();
      await connection.close();
    }
  });

  test('every lane waits, in order, where the first release looks for its backlog', async () => {
    for (const lane of LANES) await queue.add('fn', names(3, lane), lane);
    const line = await server.commands.zrangebyscore('{test:queue:fn}:runs:backlog', '-inf', '+inf');
    expect(line.map((id) => JSON.parse(id))).toEqual(LANES.flatMap((lane) => names(3, lane)));
  });

  test('a job that the first release has dated by its place in line has not waited for a century', async () => {
    const old = new Queue('runs', { connection: server.commands, prefix: '{test:queue:fn}' });
    await old.add('backlog', 'a', { timestamp: -2e12 });
    await old.close();
    const before = Date.now();
    const { queuedAt } = await new Promise<Job>((resolve) => work(1, resolve));
    expect(queuedAt).toBeGreaterThanOrEqual(before);
  });

  test('a timer of a century is clamped', async () => {
    work(1, () => 100 * 365 * 24 * HOUR);
    await queue.add('fn', ['a'], 'fresh');
    await depthIs(0, 0, 1);
    const dueMs = Number(await server.commands.zscore('{test:queue:fn}:runs:timers', '"a"')) / 1000;
    expect((dueMs - Date.now()) / LONGEST_DELAY_MS).toBeCloseTo(1, 3);
  });
});

test('the memory queue clamps a timer of a century, and leaves no timer when it closes', async () => {
  const clock = new VirtualClock();
  const queue = new MemoryQueue({ clock });
  let runs = 0;
  queue.work('fn', 1, async () => (runs++, 100 * 365 * 24 * HOUR));
  await queue.add('fn', ['a'], 'fresh');
  await waitFor(() => clock.pending);
  await clock.advance(LONGEST_DELAY_MS - 1);
  expect(runs).toBe(1);
  await clock.advance(1);
  await waitFor(() => runs === 2 && clock.pending === 1);
  await queue.close();
  expect(clock.pending).toBe(0);
});
