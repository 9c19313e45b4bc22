import { expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../base/clock.ts';
import { silentLog } from '../base/log.ts';
import { assign } from './leadership.ts';
import { Membership } from './membership.ts';
import { MemoryStore } from '../store/memory/store.ts';

async function join(store: MemoryStore, revision?: string, graceMs?: number, asOf?: string) {
  const membership = new Membership({ store, roles: ['runner'], log: silentLog, leaseMs: 600_000, graceMs });
  membership.offer(revision ? [{ manifest: { name: 'constructor' } as any, revision, asOf }] : []);
  await membership.beat();
  return membership;
}

const current = async (store: MemoryStore) => (await store.registry()).functions[0];

test('the newest revision is current while it is offered, and a restart on the same one changes nothing', async () => {
  const store = new MemoryStore();
  const old = await join(store, 'old');
  const first = await current(store);
  const next = await join(store, 'new');
  await join(store, 'old');
  await old.beat();
  const second = await current(store);
  expect(second!.revision).toBe('new');
  await join(store, 'new').then((peer) => peer.stop());
  expect(await current(store)).toEqual(second);
  await next.stop();
  await old.beat();
  expect(await current(store)).toMatchObject({
    revision: 'old',
    activation: expect.not.stringMatching(first!.activation),
  });
});

test("the revision that appeared last is current, whatever the replicas' clocks and the store's say", async () => {
  onTestFinished(() => void vi.useRealTimers());
  let storeTime = 5_000_000;
  const store = new MemoryStore({ ...systemClock, now: () => storeTime });
  for (const [revision, year] of [
    ['z', 2040],
    ['y', 2030],
    ['x', 2020],
  ] as const) {
    vi.setSystemTime(new Date(year, 0));
    storeTime -= 1000;
    await join(store, revision);
    expect((await current(store))!.revision).toBe(revision);
  }
});

test('a runner whose watch lags does not bring back a revision that the cluster has left', async () => {
  const store = new MemoryStore();
  await join(store, 'good', undefined, '100');
  await join(store, 'broken', undefined, '99');
  expect((await current(store))!.revision).toBe('good');
  await join(store, 'mended', undefined, '101');
  expect((await current(store))!.revision).toBe('mended');
});

test('a function outlives its last replica for a while, but not its withdrawal', async () => {
  const store = new MemoryStore();
  await (await join(store, 'r')).stop();
  await (await join(store)).beat();
  expect(await current(store)).toBeDefined();
  await (await join(store, undefined, 0)).beat();
  expect(await current(store)).toBeUndefined();

  const owner = await join(store, 'r');
  owner.offer([]);
  await owner.beat();
  expect(await current(store)).toBeUndefined();
});

test('sources spread evenly, whatever order the replicas are known in', () => {
  const sources = Array.from({ length: 9 }, (_, index) => `source-${index}`);
  const leaders = assign(sources, ['a', 'b', 'c']);
  expect([...leaders.values()].sort().join('')).toBe('aaabbbccc');
  expect(assign(sources.toReversed(), ['c', 'a', 'b'])).toEqual(leaders);
  expect(assign(sources, []).size).toBe(0);
});
