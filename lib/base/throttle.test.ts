import { expect, test } from 'vitest';
import { throttle } from './throttle.ts';

test('a refusal does not put off the next yes', () => {
  expect([0, 1, 59, 60, 61, 119, 500].filter(throttle(60))).toEqual([0, 60, 500]);
});
