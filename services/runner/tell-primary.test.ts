import { expect, test } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import type { KeyState } from '../../lib/store/key-state.ts';
import { conclude } from './conclude.ts';
import type { Ending } from './outcome.ts';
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
