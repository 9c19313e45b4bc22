import { expect, test } from 'vitest';
import { withOwnGeneration } from './status-generation.ts';

const object = (generation: number, status?: object): any => ({ metadata: { generation }, status });

test('a write that will raise the generation reports the generation that it makes', () => {
  const stored = object(3, { observedGeneration: 2 });
  expect(withOwnGeneration({ observedGeneration: 3 }, stored, new Set([3]))).toEqual({ observedGeneration: 4 });
});

test('a status that has caught up is left as it is, so that the key settles', () => {
  const stored = object(4, { observedGeneration: 4 });
  expect(withOwnGeneration({ observedGeneration: 3 }, stored, new Set([3, 4]))).toEqual({ observedGeneration: 4 });
});

test('a spec that the function has not seen is never reported as observed', () => {
  const stored = object(5, { observedGeneration: 2 });
  expect(withOwnGeneration({ observedGeneration: 3 }, stored, new Set([3]))).toEqual({ observedGeneration: 3 });
});
