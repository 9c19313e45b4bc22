import { describe, expect, test } from 'vitest';
import { applyChangesNothing, mergeChangesNothing, pruned } from './no-change.ts';

describe('an apply', () => {
  const port = (name: string) => ({ '.': {}, 'f:port': {}, ...(name && { 'f:name': {} }) });
  const fields = {
    'f:metadata': { 'f:finalizers': { 'v:"a/b"': {} } },
    'f:spec': {
      'f:selector': {},
      'f:ports': { 'k:{"port":1,"protocol":"TCP"}': port('one'), 'k:{"port":2,"protocol":"TCP"}': port('') },
    },
  };
  const object: any = {
    metadata: { name: 'x', finalizers: ['theirs/too', 'a/b'] },
    spec: {
      selector: { app: 'x' },
      ports: [
        { port: 1, name: 'one', protocol: 'TCP' },
        { port: 9, protocol: 'TCP' },
        { port: 2, protocol: 'TCP' },
      ],
      type: 'defaulted',
    },
  };
  const ports = [{ port: 1, name: 'one' }, { port: 2 }];
  const needless = (spec: object, manager = 'evenkeel/fn') =>
    applyChangesNothing(
      { metadata: { name: 'x', finalizers: ['a/b'] }, spec },
      { object, applied: { 'evenkeel/fn': fields } },
      manager,
    );

  test("changes nothing when it repeats the last one, whatever defaults and others' fields there are", () => {
    expect(needless({ selector: { app: 'x' }, ports })).toBe(true);
  });

  test.each([
    ['drops a field', { ports }],
    ['drops an item', { selector: { app: 'x' }, ports: [ports[0]] }],
    ["drops an item's field", { selector: { app: 'x' }, ports: [{ port: 1 }, ports[1]] }],
    ['drops a key of an atomic map', { selector: {}, ports }],
    ['reorders items', { selector: { app: 'x' }, ports: ports.toReversed() }],
    ['changes a value', { selector: { app: 'y' }, ports }],
    ['claims a field that already has its value', { selector: { app: 'x' }, ports, type: 'defaulted' }],
  ])('is a change when it %s', (_, spec) => expect(needless(spec)).toBe(false));

  test('is a change for a manager that has not applied before', () => {
    expect(needless({ selector: { app: 'x' }, ports }, 'evenkeel/other')).toBe(false);
  });
});

test.each([
  [{ a: 1 }, { a: 1, b: 2 }, true],
  [{ a: null, b: { c: null } }, {}, true],
  [{ a: null }, { a: 0 }, false],
  [{ a: { b: {} } }, {}, false],
  [{ a: {} }, { a: { b: 1 } }, true],
  [{ a: [1] }, { a: [1, 2] }, false],
  [{ a: { b: 1 } }, { a: 'text' }, false],
  [{ constructor: null }, {}, true],
])('the merge patch %j on %j changes nothing: %s', (patch, current, expected) => {
  expect(mergeChangesNothing(patch, current)).toBe(expected);
});

test.each([
  [{ a: { b: 1 } }, { a: {} }, true],
  [{ a: [{ b: 1 }] }, { a: [{}] }, true],
  [{ a: '1000m' }, { a: '1' }, false],
  [{ a: '', b: 0, c: false, d: [], e: {}, f: null }, {}, false],
  [{ a: { $patch: 'replace' } }, { a: {} }, false],
  [{ conditions: [{ observedGeneration: 1 }] }, { conditions: [{}] }, false],
])('the write %j, stored as %j, was pruned: %s', (write, result, expected) => {
  expect(pruned(write, result, true)).toBe(expected);
});

test.each([0, false, '', [], {}])('a custom resource that lacks a written %j has pruned it', (value) => {
  expect([pruned({ a: value }, {}, false), pruned({ a: value }, { a: value }, false)]).toEqual([true, false]);
});
