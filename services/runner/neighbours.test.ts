import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { pause } from '../../lib/base/clock.ts';
import { VirtualClock } from '../../test/support/virtual-clock.ts';
import { ListPace, Neighbours, RequestPace } from './neighbours.ts';

/** When each of three lists begins, which are asked for at once after a first one. Each takes 10 ms. */
async function starts(objects: number, ran: string[], quietMs = 0, failing = false): Promise<number[]> {
  const clock = new VirtualClock(0);
  const neighbours = new Neighbours();
  const pace = new ListPace(clock, () => neighbours.busy('mine', clock.now()));
  for (const name of ran) neighbours.ran(name, 0);
  await clock.advance(quietMs);
  await pace.list(async () => ({ entries: Array(objects) }));
  const began: number[] = [];
  const read = async () => {
    began.push(clock.now() - quietMs);
    await pause(10, undefined, clock);
    if (failing) throw new Error('Redis is away');
    return { entries: Array(objects) };
  };
  const all = Promise.allSettled([1, 2, 3].map(() => pace.list(read)));
  await clock.advance(500);
  await all;
  return began;
}

test('long lists take turns and rest while another function has work', async () => {
  expect(await starts(500, ['other', 'mine', 'mine'])).toEqual([0, 50, 100]);
});

test('short lists do not wait, nor do long ones with no neighbour at work', async () => {
  expect(await starts(100, ['other'])).toEqual([0, 0, 0]);
  expect(await starts(500, ['mine'])).toEqual([0, 0, 0]);
  expect(await starts(500, ['other', 'mine'], 1000)).toEqual([0, 0, 0]);
});

test('a list that fails lets the next go', async () => {
  expect(await starts(500, ['other'], 0, true)).toEqual([0, 10, 20]);
});

test("after a run's first hundred requests, the rest go one at a time while another function has work", async () => {
  let crowded = true;
  const pace = new RequestPace(() => crowded);
  expect(Array.from({ length: 100 }, () => pace.turn()).filter(Boolean)).toEqual([]);
  const [first, second] = [pace.turn()!, pace.turn()!];
  const letNextGo = await first;
  expect(await Promise.race([second, setImmediate('waiting')])).toBe('waiting');
  letNextGo();
  await second;
  crowded = false;
  expect(pace.turn()).toBeUndefined();
});
