import { expect, test } from 'vitest';
import { UserError } from '../base/errors.ts';
import { compileFieldSelector, matchesLabels, parseLabelSelector } from './selector.ts';

test('a label selector becomes one requirement a term', () => {
  expect(parseLabelSelector(' a = 1,example.com/b notin (x, y),! c,d,e>3,f!=')).toEqual([
    { key: 'a', operator: 'in', values: ['1'] },
    { key: 'example.com/b', operator: 'notin', values: ['x', 'y'] },
    { key: 'c', operator: 'absent', values: [] },
    { key: 'd', operator: 'exists', values: [] },
    { key: 'e', operator: 'gt', values: ['3'] },
    { key: 'f', operator: 'notin', values: [''] },
  ]);
});

test.each<[string, Record<string, string> | undefined, boolean]>([
  ['', undefined, true],
  ['a!=1', undefined, true],
  ['a=', undefined, false],
  ['a=', { a: '' }, true],
  ['a in (1,2),b', { a: '2' }, false],
  ['a>9', { a: '10' }, true],
  ['a<9', { a: 'x' }, false],
  ['constructor', {}, false],
  ['!toString', {}, true],
])('%j on labels %j is %s', (selector, labels, matches) => {
  expect(matchesLabels(parseLabelSelector(selector), labels)).toBe(matches);
});

test.each(['a,', 'a=b=c', 'a in b', 'a in (b', '!a=b', 'a>x', 'a/b/c', 'a=-b', 'a b'])(
  'label selector %j is refused',
  (text) => {
    expect(() => parseLabelSelector(text)).toThrow(UserError);
  },
);

test.each<[string, object, boolean]>([
  ['', {}, true],
  ['a.b=1,c!=x', { a: { b: 1 } }, true],
  ['a==x', { a: 'y' }, false],
  ['a=', {}, true],
  ['constructor=', {}, true],
  ['a=x\\,y\\=z\\\\', { a: 'x,y=z\\' }, true],
  ['spec.unschedulable=false', { apiVersion: 'v1', kind: 'Node', spec: {} }, true],
  ['spec.unschedulable=false', { apiVersion: 'example.com/v1', kind: 'Node', spec: {} }, false],
  ['status.successful=2', { apiVersion: 'batch/v1', kind: 'Job', status: { succeeded: 2 } }, true],
])('field selector %j on %j is %s', (selector, object, matches) => {
  expect(compileFieldSelector(selector)(object)).toBe(matches);
});

test.each(['a', 'a=b=c', 'a=\\x', 'a = b', 'a in (b)', '=b'])('field selector %j is refused', (text) => {
  expect(() => compileFieldSelector(text)).toThrow(UserError);
});
