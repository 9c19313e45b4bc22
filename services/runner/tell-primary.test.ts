import { expect, test } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import type { KeyState } from '../../lib/store/key-state.ts';
import { conclude } from './conclude.ts';
import type { Ending } from './outcome.ts';
import type { RunLock } from './run-lock.ts';
import { runOf } from './run.ts';
import { tellPrimary } from './tell-primary.ts';

const scope: any = {
  manifest: { name: 'f', for: { apiVersion: 'v1', kind: 'Pod' }, ready: true },
  clock: systemClock,
  gate: { enter() {} },
};
const before: KeyState = { failures: 0, lastWritten: {}, history: [] };

test.each<Ending>([
  { outcome: 'success' },
  { outcome: 'requeue', requeueMs: 3_600_000 },
  { outcome: 'terminal', error: 'never' },
])('a run that ends in $outcome, but loses its lock before it has told its primary, soon runs again', async (given) => {
  const run = runOf(scope, {} as any, () => true, { state: before, causes: [] });
  run.lock.end('its lock may have been lost');
  const ending = await tellPrimary(run, () => false, given, { before, causes: [], began: 0 });
  expect(ending).toEqual({ outcome: 'aborted', error: 'its lock may have been lost' });
  const finish = conclude(run, before, ending, { at: 0, handler: 'reconcile', resourceVersion: '1', causes: [] }, 0);
  expect(finish.delayMs).toBeLessThan(1000);
  expect(finish.failure).toBeUndefined();
});

test('a run that has failed, and loses its lock while it writes that into the status, counts as cut short', async () => {
  const active = new Map<RunLock, unknown>();
  async function resolve(): Promise<never> {
    for (const lock of active.keys()) lock.end('its lock was lost');
    throw new Error('aborted');
  }
  const declared = [{ declaration: scope.manifest.for }];
  const writing = { ...scope, active, declared, client: { resolve }, log: { warn() {} } };
  const run = runOf(writing, {} as any, () => true, { state: before, causes: [] });
  run.primary.stored = { object: { ...scope.manifest.for, metadata: { name: 'a', uid: 'u', resourceVersion: '1' } } };
  const ending = await tellPrimary(
    run,
    () => true,
    { outcome: 'error', error: 'no' },
    { before, causes: [], began: 0 },
  );
  expect(ending).toEqual({ outcome: 'aborted', error: 'its lock was lost' });
});
