import { expect, test } from 'vitest';
import { nothingNew, OwnEvents, wokenByItself } from './own-events.ts';

const event = (version: string) => ({ reason: 'changed', at: 0, version }) as const;
const calm = { failures: 0, marks: {}, history: [] };

test('a key is spared the event of its apply only if the run succeeded and never read that kind', () => {
  const events = new OwnEvents();
  events.spare('ConfigMap', 'ns/a', '7');
  events.spare('Service', 'ns/b', '8');
  events.read('Service');
  expect(events.toState(calm, true).spared).toEqual(['7 ns/a']);
  expect(events.toState(calm, false).spared).toBeUndefined();
});

test("a key has woken itself only if every cause is one of its own writes, the last run's included", () => {
  const events = new OwnEvents();
  events.made('8');
  const state = { ...calm, ...events.toState({ ...calm, echoes: ['7'] }, true) };
  expect(wokenByItself([event('7'), event('8')], state)).toBe(true);
  for (const causes of [[], [event('8'), event('9')], [{ reason: 'timer', at: 0 } as const]]) {
    expect(wokenByItself(causes, state)).toBe(false);
  }
});

test('the versions that a key remembers have a bound', () => {
  const events = new OwnEvents();
  for (let version = 0; version < 1000; version++) events.made(String(version));
  const { echoes } = events.toState({ ...calm, echoes: ['old'] }, true);
  expect([echoes?.length, echoes?.at(-1)]).toEqual([32, '999']);
});

test('a turn is passed over only if all that woke it was to be spared, and no timer is due', () => {
  const state = { ...calm, spared: ['7 ns/child'], nextAt: 100 };
  const own = { ...event('7'), name: 'ns/child' };
  expect(nothingNew(state, [own], 99)).toBe(true);
  expect(nothingNew(state, [own], 100)).toBe(false);
  for (const causes of [[], [own, event('8')], [{ ...own, name: 'ns/other' }], Array(8).fill(own)]) {
    expect(nothingNew(state, causes, 0)).toBe(false);
  }
});
