import { expect, test } from 'vitest';
import { parseQuantity } from './quantity.ts';

test.each([
  ['0', 0],
  ['500m', 0.5],
  ['100m', 0.1],
  ['.5', 0.5],
  ['+2k', 2000],
  ['-1.5Gi', -1.5 * 2 ** 30],
  ['1Ki', 1024],
  ['12e6', 12e6],
  ['1E', 1e18],
  ['1E3', 1000],
  ['250u', 0.00025],
  ['0.1n', 1e-9],
  ['100Ei', 2 ** 63],
  [3, 3],
  [0.25, 0.25],
])('%j is %d', (text, number) => {
  expect(parseQuantity(text)).toBe(number);
});

test.each(['', ' 1', '1 Gi', '1GB', '1K', '1gi', 'Mi', '-', '.', '1e', '0x10', NaN, Infinity, undefined, null, {}])(
  '%j is refused with the forms that would do',
  (text) => {
    expect(() => parseQuantity(text as string)).toThrow(/is not a quantity\. Write a number.*'1\.5Gi'/);
  },
);

test.each(['1e400', '1e999999999', '1e-999999999', '9'.repeat(5000)])(
  'a quantity that fits no number is refused (%#)',
  (text) => {
    expect(() => parseQuantity(text)).toThrow(/^The quantity ".{1,41}" does not fit a number\. Use fewer digits/);
  },
);
