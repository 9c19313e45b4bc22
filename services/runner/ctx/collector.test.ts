import { expect, test } from 'vitest';
import { hasNameOf, referenceIn } from '../../../lib/ownership/links.ts';
import { Children, childWrite, sparingCollector, stateOfPrimary } from './collector.ts';

const primary = (metadata: object = {}): any => ({
  apiVersion: 'example.com/v2',
  kind: 'Widget',
  metadata: { name: 'w', uid: 'u', ...metadata },
});

test('a successor of the same name means that the primary is gone', () => {
  const deleting = { deletionTimestamp: 'now' };
  const objects = [
    primary(),
    primary({ ...deleting, finalizers: ['orphan'] }),
    primary({ ...deleting, finalizers: ['foregroundDeletion'] }),
    primary({ uid: 'other' }),
    undefined,
  ];
  expect(objects.map((each) => stateOfPrimary('u', each))).toEqual([
    'alive',
    'terminating',
    'collecting',
    'gone',
    'gone',
  ]);
});

test.each(['terminating', 'collecting', 'gone'] as const)(
  'a %s primary adopts nothing and remakes nothing',
  (state) => {
    for (const handler of ['reconcile', 'finalize'] as const) {
      expect(childWrite(state, 'unowned', handler)).toBe(state === 'gone' ? 'held-back' : 'without-owner');
      expect(childWrite(state, 'lost', handler)).toBe('held-back');
    }
  },
);

test('a cleanup Job is made during a deletion, unless `reconcile` cannot tell it from a collected child', () => {
  expect(childWrite('collecting', 'new', 'reconcile')).toBe('not-blocking');
  expect(childWrite('collecting', 'unknown', 'finalize')).toBe('not-blocking');
  expect(childWrite('terminating', 'unknown', 'reconcile')).toBe('not-blocking');
  expect(childWrite('collecting', 'unknown', 'reconcile')).toBe('held-back-briefly');
});

test('a key remembers its children, but not those that it deleted itself or those of an earlier primary', () => {
  const first = new Children('u', undefined, true);
  expect(first.absent('a')).toBe('unknown');
  for (const id of ['a', 'b']) first.add(id);
  first.remove('b');
  const next = new Children('u', first.toState(), false);
  expect(['a', 'b'].map((id) => next.absent(id))).toEqual(['lost', 'new']);
  expect(new Children('successor', first.toState(), false).absent('a')).toBe('unknown');
});

test('with more children than it can remember, a key calls none new', () => {
  const first = new Children('u', undefined, true);
  for (let n = 0; n < 300; n++) first.add(`${n}`);
  const next = new Children('u', first.toState(), false);
  expect([first.toState()?.ids.length, next.absent('0'), next.absent('299')]).toEqual([256, 'unknown', 'lost']);
});

test('a reference names the primary in any version of its group, and a directive that removes one names nothing', () => {
  const reference = { apiVersion: 'example.com/v1', kind: 'Widget', name: 'w', uid: 'old' };
  expect([hasNameOf(primary(), reference), hasNameOf(primary(), { ...reference, apiVersion: 'b.io/v2' })]).toEqual([
    true,
    false,
  ]);
  expect(referenceIn({ metadata: { ownerReferences: [{ uid: 'u', $patch: 'delete' }] } }, 'u')).toBeUndefined();
});

const COPIES = {
  older: { resourceVersion: '1' },
  terminating: { resourceVersion: '2', deletionTimestamp: 'now' },
  'name-only': {},
};

test.each([
  [['a/b', 'orphan'], null, 'older', ['orphan']],
  [['a/b', 'orphan'], [], 'terminating', ['orphan']],
  [['a/b', 'foregroundDeletion'], [], 'older', ['foregroundDeletion']],
  [['a/b', 'foregroundDeletion'], null, 'terminating', null],
  [['a/b', 'foregroundDeletion'], null, 'name-only', null],
  [['foregroundDeletion', 'a/b'], ['foregroundDeletion', 'a/b'], 'terminating', ['foregroundDeletion', 'a/b']],
  [['a/b', 'orphan'], ['foregroundDeletion'], 'terminating', ['orphan']],
  // Any other is sent, so that a function never believes in a finalizer that the API server would have refused.
  [['a/b'], ['a/b', 'orphan', 'c/d'], 'terminating', ['a/b', 'c/d']],
] as const)(
  'to a terminating object that holds %j, the finalizers %j (%s copy) are sent as %j',
  (held, finalizers, copy, sent) => {
    const patch = { metadata: { finalizers, labels: { a: 'b' } } };
    expect(
      sparingCollector(patch, 'merge', COPIES[copy], primary({ deletionTimestamp: 'now', finalizers: held })),
    ).toEqual({
      metadata: { finalizers: sent, labels: { a: 'b' } },
    });
    expect(sparingCollector(patch, 'merge', COPIES[copy], primary({ finalizers: held }))).toBe(patch);
  },
);
