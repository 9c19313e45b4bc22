import { expect, test } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import type { Cause, KeyState } from '../../lib/store/key-state.ts';
import { conclude } from './conclude.ts';
import type { Ending } from './outcome.ts';
import { runOf, type Run } from './run.ts';

const scope: any = {
  manifest: { name: 'f', for: { apiVersion: 'v1', kind: 'Pod' } },
  clock: systemClock,
  gate: { enter() {} },
};
const HOURLY = { minMs: 3_600_000, maxMs: 3_600_000 };
const calm: KeyState = { failures: 0, lastWritten: {}, history: [] };

function after(before: KeyState, ending: Ending, act = (_: Run) => {}, causes: Cause[] = []) {
  const run = runOf(scope, {} as any, {} as any, { state: before, causes });
  act(run);
  return conclude(run, before, ending, { at: 1000, handler: 'reconcile', resourceVersion: '1', causes }, 1040);
}

test('a success clears the failures and keeps only what this run read', () => {
  const finish = after({ ...calm, failures: 3 }, { outcome: 'success' }, (run) => run.dependencies.add('pods', 'x'));
  expect(finish).toMatchObject({ state: { failures: 0, history: [{ durationMs: 40 }] }, keep: [{ source: 'pods' }] });
  expect([finish.failure, finish.delayMs]).toEqual([undefined, undefined]);
});

test('a failure is counted and retried, and drops no dependency', () => {
  const finish = after({ ...calm, failures: 1 }, { outcome: 'error', error: 'no' });
  expect(finish).toMatchObject({ keep: undefined, failure: { failures: 2, message: 'no', at: 1040 } });
  expect(finish.delayMs).toBeGreaterThan(0);
});

test('a terminal failure waits for a change, and an aborted run comes back with no failure counted', () => {
  expect(after(calm, { outcome: 'terminal' })).toMatchObject({ delayMs: undefined, state: { failures: 1 } });
  const finish = after(calm, { outcome: 'aborted' });
  expect([finish.state.failures, finish.delayMs! > 0]).toEqual([0, true]);
});

test("a function's backoff paces its failures, and does not hold up the work of a run that was cut short", () => {
  const delay = (failures: number, ending: Ending) =>
    after({ ...calm, failures }, ending, (run) => {
      Object.assign(run, { scope: { ...scope, manifest: { ...scope.manifest, backoff: HOURLY } } });
    }).delayMs;
  expect(delay(0, { outcome: 'error' })).toBe(HOURLY.minMs);
  // This one has thrown, and would be called again and again while it waits for the garbage collector.
  expect(delay(0, { outcome: 'aborted', requeueMs: 10_000 })).toBe(HOURLY.minMs);
  for (const failures of [0, 30]) {
    expect(delay(failures, { outcome: 'aborted' })).toBeLessThan(100);
    expect(delay(failures, { outcome: 'crashed', culprit: false })).toBeLessThan(100);
  }
});

test("the sooner of the function's timer and the runner's own stands", () => {
  expect(after(calm, { outcome: 'requeue', requeueMs: 500 }, (run) => run.dependencies.recheckIn(200)).delayMs).toBe(
    200,
  );
});

test('a hot loop grows only while the key both writes and is woken by its own writes alone', () => {
  const looping = { ...calm, streak: 4, ownVersions: ['7'] };
  const streak = (version: string, writes: boolean) =>
    after(looping, { outcome: 'success' }, (run) => writes && run.journal.add({ line: 'apply' }), [
      { reason: 'changed', at: 0, version },
    ]).state.streak;
  expect([streak('7', true), streak('8', true), streak('7', false)]).toEqual([5, undefined, undefined]);
});
