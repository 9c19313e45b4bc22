import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { encode } from './encode.ts';

test('data too deep for JSON.stringify gets the text that it would have given', () => {
  const deep = '[{"a":'.repeat(20_000) + 'null' + '}]'.repeat(20_000);
  const parsed = JSON.parse(deep);
  expect(() => JSON.stringify(parsed)).toThrow(RangeError);
  const values = fc.sample(fc.jsonValue({ stringUnit: 'binary' }), { seed: 1, numRuns: 300 });
  const text = encode({ absent: undefined, values, deep: parsed });
  expect(text).toBe(`{"values":${JSON.stringify(values)},"deep":${deep}}`);
});
