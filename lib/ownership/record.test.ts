import { expect, test } from 'vitest';
import { MARK, markOf } from './links.ts';
import { recordOf, writersOf } from './record.ts';

const V1 = { apiVersion: 'v1', kind: 'ConfigMap' };
const raw = (metadata: object) => ({ ...V1, metadata: { name: 'a', uid: 'u', resourceVersion: '5', ...metadata } });
const entry = { manager: 'evenkeel/a', operation: 'Apply', apiVersion: 'v1', fieldsV1: { 'f:data': {} } };
const ownerReferences = [{ uid: 'p', controller: true }];
const link = { 'f:metadata': { 'f:ownerReferences': { 'k:{"uid":"p"}': {} } } };

test("applied fields are those of Evenkeel's applies to the object itself", () => {
  const others = [
    { ...entry, subresource: 'status', fieldsV1: {} },
    { ...entry, operation: 'Update', fieldsV1: {} },
    { ...entry, manager: 'kubectl' },
  ];
  expect(recordOf(raw({ managedFields: [entry, ...others] }), V1)).toEqual({
    applied: { 'evenkeel/a': entry.fieldsV1 },
  });
  expect(recordOf(raw({ managedFields: others }), V1)).toEqual({});
});

test('an apply to another version proves no field, but still shows who set the link', () => {
  const managedFields = [
    { ...entry, apiVersion: 'v0', fieldsV1: link },
    { ...entry, manager: 'kubectl', operation: 'Update' },
  ];
  expect(recordOf(raw({ managedFields, ownerReferences }), V1)).toEqual({
    applied: { 'evenkeel/a': {} },
    writers: [
      { manager: 'evenkeel/a', operation: 'Apply', link: true },
      { manager: 'kubectl', operation: 'Update' },
    ],
  });
});

test('a child that was cached without its writers is known by its applied fields', () => {
  expect(writersOf({ object: raw({ ownerReferences }), applied: { 'evenkeel/a': link } })).toEqual([
    { manager: 'evenkeel/a', operation: 'Apply', link: true },
  ]);
});

test('an entry or a mark that a client has made up is passed over', () => {
  const fieldsV1 = { 'f:metadata': { 'f:finalizers': { 'f:a': {}, 'v:1': {}, 'v:"example.com/a"': {} } } };
  const managedFields = [{ manager: 'evenkeel/a/finalizer', operation: 'Update', fieldsV1 }];
  expect(recordOf(raw({ managedFields }), V1).writers).toMatchObject([{ finalizers: ['example.com/a'] }]);
  const marked = (text: string) => markOf(raw({ annotations: { [MARK]: text } }));
  const sound = { owner: 'Pod a/b', uid: 'p', object: 'ConfigMap a' };
  expect(marked(JSON.stringify(sound))).toEqual(sound);
  const odd = [null, { ...sound, owner: '\ud800' }, { ...sound, uid: 1 }, { ...sound, uid: 'p'.repeat(1000) }];
  expect(['{', ...odd.map((each) => JSON.stringify(each))].filter(marked)).toEqual([]);
});
