import { expect, test } from 'vitest';
import { UNKNOWN_VERSION } from '../../../lib/store/key-state.ts';
import { cacheHolds, Known, whereToRead } from './read-your-writes.ts';

const at = (resourceVersion: string): any => ({ object: { metadata: { resourceVersion } } });

test('a cache holds a write once its checkpoint has reached it, and never one whose answer was lost', () => {
  expect(['9', '10', '11'].map((checkpoint) => cacheHolds(checkpoint, '10'))).toEqual([false, true, true]);
  expect([cacheHolds('9', undefined), cacheHolds('999', UNKNOWN_VERSION)]).toEqual([true, false]);
});

test('a read never comes from before a write of this run', () => {
  expect(whereToRead({ checkpoint: '9', seen: at('10') })).toEqual(at('10'));
  expect(whereToRead({ checkpoint: '10', seen: at('10') })).toBe('cache');
  expect(whereToRead({ checkpoint: '99', seen: UNKNOWN_VERSION, response: at('10') })).toBe('live');
});

test("a read never comes from before a write of the key's earlier runs", () => {
  const lagging = { checkpoint: '9', writtenEarlier: '12' };
  expect(whereToRead(lagging)).toBe('live');
  expect(whereToRead({ ...lagging, response: at('12') })).toEqual(at('12'));
  // The key may have written the object again since, on another replica.
  expect(whereToRead({ ...lagging, response: at('11') })).toBe('live');
  expect(whereToRead({ ...lagging, checkpoint: '12', response: at('12') })).toBe('cache');
});

test("a kind's last write is unknown for as long as any write of it has no answer", () => {
  const known = new Known({ Secret: '3' });
  known.sending('ConfigMap', 'a');
  known.sending('ConfigMap', 'b');
  known.answered('ConfigMap', '12');
  expect(known.toState()).toEqual({ Secret: '3', ConfigMap: UNKNOWN_VERSION });
  known.answered('ConfigMap', '11');
  expect(known.toState()).toEqual({ Secret: '3', ConfigMap: '12' });
});

test('a refused write leaves no version, and a skipped one leaves the version that excused it', () => {
  const known = new Known({ Secret: '30' });
  known.sending('ConfigMap', 'a');
  known.answered('ConfigMap');
  known.skipped('Service', '7');
  known.skipped('Secret', '7');
  expect(known.toState()).toEqual({ Secret: '30', Service: '7' });
});

test('of two answers that cross, the newer stays', () => {
  const known = new Known({});
  known.saw('a', at('10'));
  known.saw('a', at('9'));
  expect(known.object('a')).toEqual(at('10'));
});
