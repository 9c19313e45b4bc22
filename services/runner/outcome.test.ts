import { expect, test } from 'vitest';
import { endingOf, excused, failed } from './outcome.ts';

test('a run that the runner ended is aborted, whatever the function returned', () => {
  expect(endingOf({ type: 'done' }, 'its lock was lost', 1)).toEqual({
    outcome: 'aborted',
    error: 'its lock was lost',
  });
  expect(endingOf({ type: 'done' }, undefined, 1)).toEqual({ outcome: 'success' });
});

test.each([
  [{ type: 'done', requeueAfter: '1s' }, 'requeue', false],
  [{ type: 'failed', terminal: false }, 'error', true],
  [{ type: 'failed', terminal: true }, 'terminal', true],
  [{ type: 'timeout' }, 'timeout', true],
  [{ type: 'crashed', alone: true }, 'crashed', true],
  [{ type: 'crashed', alone: false }, 'crashed', false],
  [{ type: 'aborted' }, 'aborted', false],
])('%o ends as %s, and the key is to blame: %s', (outcome, expected, blamed) => {
  const ending = endingOf(outcome as any, undefined, 1000);
  expect([ending.outcome, failed(ending)]).toEqual([expected, blamed]);
});

test("losing a race with the primary's deletion is excused once", () => {
  const after = (outcome: string): any => ({ history: [{ outcome }] });
  expect(excused({ outcome: 'error' }, true, after('success')).outcome).toBe('aborted');
  expect(excused({ outcome: 'error' }, true, after('aborted')).outcome).toBe('error');
  expect(excused({ outcome: 'error' }, false, after('success')).outcome).toBe('error');
});
