import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { forFunction, normalize } from './normalize.ts';
import type { KubeObject } from './types.ts';

const SECRET = { apiVersion: 'v1', kind: 'Secret', metadataOnly: false };
const WIDGET = { apiVersion: 'example.com/v1', kind: 'Widget', metadataOnly: false };
const id = { name: 'a', uid: 'u', resourceVersion: '1' };
const raw = (metadata: object, rest: object = {}) => ({ metadata: { ...id, ...metadata }, ...rest }) as KubeObject;
const copy = JSON.stringify({ kind: 'Secret', data: { password: 'aHVudGVyMg==' } });

test('a listed item gains its type, loses managedFields and keeps unknown fields', () => {
  expect(normalize(raw({ managedFields: [{}] }, { novel: 1 }), WIDGET)).toStrictEqual({
    apiVersion: 'example.com/v1',
    kind: 'Widget',
    metadata: id,
    novel: 1,
  });
});

test('a metadata-only object is the same whichever form the server sent', () => {
  const as = { ...WIDGET, metadataOnly: true };
  const expected = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: id };
  expect(normalize(raw({}, { spec: {} }), as)).toStrictEqual(expected);
  expect(normalize(raw({}, { kind: 'PartialObjectMetadata' }), as)).toStrictEqual(expected);
});

test.each([
  ['kubectl.kubernetes.io/last-applied-configuration', 'anything'],
  ['kapp.k14s.io/original', 'anything'],
  ['openshift.io/token-secret.value', 'a.bare.token'],
  ['example.com/json', copy],
  ['example.com/quoted', JSON.stringify({ previous: copy })],
  ['example.com/yaml', 'kind: Secret\nstringData:\n  password: hunter2\n'],
  ['example.com/base64', Buffer.from(copy).toString('base64')],
  ['example.com/gzip', gzipSync(copy).toString('base64')],
])("a Secret's data does not survive in the annotation %s", (key, value) => {
  const annotations = { [key]: value, note: 'rotate the data yearly', 'example.com/last-applied-hash': 'abc' };
  expect(normalize(raw({ annotations }, { data: { password: 'x' } }), SECRET)).toStrictEqual({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { ...id, annotations: { note: 'rotate the data yearly', 'example.com/last-applied-hash': 'abc' } },
  });
});

test("another group's Secret kind is an ordinary object", () => {
  const object = normalize(raw({ annotations: { copy } }, { spec: 1 }), { ...WIDGET, kind: 'Secret' });
  expect(object).toMatchObject({ spec: 1, metadata: { annotations: { copy } } });
});

test("a function gets a Secret's data unless it asked for metadata only", () => {
  const secret = () => raw({ annotations: { copy } }, { data: { a: 'b' } });
  expect(forFunction(secret(), SECRET).data).toEqual({ a: 'b' });
  expect(forFunction(secret(), { ...SECRET, metadataOnly: true })).toStrictEqual({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: id,
  });
});
