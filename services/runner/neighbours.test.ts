import { expect, test } from 'vitest';
import { pause } from '../../lib/base/clock.ts';
import { VirtualClock } from '../../test/support/virtual-clock.ts';
import { ListPace, Neighbours, patienceOf, RequestPace } from './neighbours.ts';

test('a function is crowded for a second after the turn of another', () => {
  const neighbours = new Neighbours();
  neighbours.ran('other', 0);
  for (const at of [100, 200]) neighbours.ran('mine', at);
  expect([999, 1000].map((now) => neighbours.busy('mine', now))).toEqual([true, false]);
  expect(neighbours.busy('other', 1100)).toBe(true);
  expect(new Neighbours().busy('mine', 0)).toBe(false);
});

test('a run gives way for half of its timeout, and not at all after one that timed out', () => {
  const after = (outcome: string) => patienceOf(60_000, { history: [{ outcome }] } as any);
  expect([after('success'), after('error'), after('timeout')]).toEqual([30_000, 30_000, 0]);
});

// Three lists of 10 ms are asked for at once, after a first one called 'a'.
test.each([
  ['long ones take turns and rest', {}, [0, 50, 100]],
  ['short ones do not wait', { objects: 100 }, [0, 0, 0]],
  ['nor does another list', { id: 'b' }, [0, 0, 0]],
  ['nor a run with no patience', { patienceMs: 0 }, [0, 0, 0]],
  ['the wait ends with the patience', { patienceMs: 70 }, [0, 50, 70]],
  ['one that fails lets the next go', { failing: true }, [0, 50, 100]],
])('lists: %s', async (_, { objects = 500, id = 'a', patienceMs = 1000, failing = false }: any, expected) => {
  const clock = new VirtualClock(0);
  const pace = new ListPace(clock);
  await pace.list('a', patienceMs, async () => ({ entries: Array(objects) }));
  const began: number[] = [];
  const read = async () => {
    began.push(clock.now());
    await pause(10, undefined, clock);
    if (failing) throw new Error('Redis is away');
    return { entries: Array(objects) };
  };
  const all = Promise.allSettled([1, 2, 3].map(() => pace.list(id, patienceMs, read)));
  await clock.advance(500);
  await all;
  expect(began).toEqual(expected);
});

test("after a run's first hundred requests, the rest go one at a time while it has patience", async () => {
  const clock = new VirtualClock(0);
  const pace = new RequestPace(clock);
  const began: number[] = [];
  const request = async (patienceMs: number) => {
    const letNextGo = await pace.turn(patienceMs);
    began.push(clock.now());
    await pause(10, undefined, clock);
    letNextGo?.();
  };
  const all = Promise.all([...Array(104).fill(25), 0].map(request));
  await clock.advance(100);
  await all;
  expect(began).toEqual([...Array(102).fill(0), 10, 20, 25]);
});
