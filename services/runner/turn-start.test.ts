import { expect, test } from 'vitest';
import { UNKNOWN_VERSION } from '../../lib/store/key-state.ts';
import type { Begun } from '../../lib/store/key-runs.ts';
import { postponed, startOfTurn } from './turn-start.ts';

const manifest = { for: { apiVersion: 'v1', kind: 'Pod' }, debounceMs: 0 };
const start = (begun: Partial<Begun>) =>
  startOfTurn({ floor: {}, causes: [], interrupted: false, unsure: [], ...begun }, 'ns/a', manifest, 1000);
const failing = () => ({ failures: 3, marks: { Pod: '5' }, history: [] });

test('a key with no state starts from the last writes of the keys that were deleted', () => {
  expect(start({ floor: { Pod: '9' } })).toMatchObject({ next: 'run', state: { marks: { Pod: '9' } } });
});

test('after a run that never finished, the key backs off and does not know what it wrote', () => {
  expect(start({ state: failing(), interrupted: true, unsure: ['Pod'] })).toMatchObject({
    next: { why: 'interrupted' },
    state: { failures: 4, marks: { Pod: UNKNOWN_VERSION } },
  });
});

test("a primary that is made again has no failures, but a child's creation forgives none", () => {
  const failures = (kind: string) =>
    start({ state: failing(), causes: [{ reason: 'created', at: 0, kind, name: 'ns/a' }] }).state.failures;
  expect([failures('Pod'), failures('ConfigMap')]).toEqual([0, 3]);
});

test('a key whose source is not synced waits with no timer, and keeps its causes for the run', () => {
  const causes = [{ reason: 'triggered', at: 0 } as const];
  const waiting = start({ causes, primary: { checkpoint: '', stamp: '', entries: [] } });
  const { state, delayMs } = postponed(waiting, waiting.next as any, 1000);
  expect([state.putOff?.why, delayMs]).toEqual(['unsynced', undefined]);
  expect(start({ state })).toMatchObject({ next: 'run', causes });
});

test('a key runs once for each time of its schedule, however often it is woken for it', () => {
  const state = { failures: 0, marks: {}, history: [], scheduledAt: 500 };
  const next = (...causes: Begun['causes']) => start({ state, causes }).next;
  const due = (at: number) => ({ reason: 'schedule', at }) as const;
  expect([next(due(500)), next(due(900)), next(due(500), { reason: 'triggered', at: 0 })]).toEqual([
    'nothing',
    'run',
    'run',
  ]);
});
