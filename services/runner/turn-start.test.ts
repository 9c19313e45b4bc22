import { expect, test } from 'vitest';
import { UNKNOWN_VERSION } from '../../lib/store/key-state.ts';
import type { TakenKey } from '../../lib/store/queue.ts';
import { postponed, startOfTurn } from './turn-start.ts';

const manifest = { for: { apiVersion: 'v1', kind: 'Pod' }, debounceMs: 0 };
const lock = { functionName: 'fn', key: 'ns/a', token: 'a 1' };
const start = (taken: Partial<TakenKey>, backoff?: { minMs: number; maxMs: number }) =>
  startOfTurn(
    { lock, queuedAt: 0, floor: {}, causes: [], interrupted: false, unsure: [], ...taken },
    { ...manifest, backoff },
    1000,
  );
const failing = () => ({ failures: 3, lastWritten: { Pod: '5' }, history: [] });

test('a key with no state starts from the last writes of the keys that were deleted', () => {
  expect(start({ floor: { Pod: '9' } })).toMatchObject({ wait: undefined, state: { lastWritten: { Pod: '9' } } });
});

test('after a run that never finished, the key backs off and does not know what it wrote', () => {
  expect(start({ state: failing(), interrupted: true, unsure: ['Pod'] })).toMatchObject({
    wait: { why: 'interrupted' },
    state: { failures: 4, lastWritten: { Pod: UNKNOWN_VERSION } },
  });
});

test("a function's backoff may shorten the wait after its runner's death, and never lengthens it", () => {
  expect(start({ interrupted: true }, { minMs: 600_000, maxMs: 3_600_000 }).wait!.ms).toBeLessThan(100);
  const often = () => ({ interrupted: true, state: { ...failing(), failures: 30 } });
  expect(start(often()).wait!.ms).toBeGreaterThan(60_000);
  expect(start(often(), { minMs: 5, maxMs: 1000 }).wait!.ms).toBeLessThanOrEqual(1000);
});

test("a primary that is made again has no failures, but a child's creation forgives none", () => {
  const failures = (kind: string) =>
    start({ state: failing(), causes: [{ reason: 'created', at: 0, kind, name: 'ns/a' }] }).state.failures;
  expect([failures('Pod'), failures('ConfigMap')]).toEqual([0, 3]);
});

test('a key whose source is not synced waits with no timer, and keeps its causes for the run', () => {
  const causes = [{ reason: 'triggered', at: 0 } as const];
  const waiting = start({ causes, primary: { checkpoint: '', stamp: '', entries: [] } });
  const { state, delayMs } = postponed(waiting, waiting.wait!, 1000);
  expect([state.putOff?.why, delayMs]).toEqual(['unsynced', undefined]);
  expect(start({ state })).toMatchObject({ wait: undefined, causes });
});
