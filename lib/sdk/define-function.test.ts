import { expect, test } from 'vitest';
import { UserError } from '../base/errors.ts';
import { declaredResources, describeFunction, handlersOf, isFunctionDefinition } from './describe.ts';
import * as sdk from './index.ts';
import { ConfigMap, Namespace, Pod, Secret } from '../kinds/generated/index.ts';

const define = (fields: object) => sdk.defineFunction({ name: 'demo', for: Pod, reconcile() {}, ...fields });
const finalize = () => {};

test('the package exports what it promises and no more', () => {
  expect(Object.keys(sdk).sort()).toEqual([
    'ApiError',
    'TerminalError',
    'defineFunction',
    'defineResource',
    'parseQuantity',
    'readiness',
    'z',
  ]);
});

test('a definition becomes plain JSON with its defaults filled in', () => {
  const plain = { apiVersion: 'example.com/v1', kind: 'Thing' };
  const definition = define({
    for: { resource: Pod, indexes: { node: 'spec.nodeName' }, labelSelector: '', where: undefined },
    owns: [plain],
    reads: [{ resource: Secret, changed: ['data.token'] }],
    debounce: '1m30s',
  });
  expect(describeFunction(definition).manifest).toStrictEqual({
    format: 1,
    name: 'demo',
    for: { apiVersion: 'v1', kind: 'Pod', plural: 'pods', scope: 'Namespaced', indexes: { node: ['spec.nodeName'] } },
    owns: [plain],
    reads: [{ ...Secret, changed: ['data.token'] }],
    concurrency: 16,
    timeoutMs: 60_000,
    resyncMs: 36_000_000,
    debounceMs: 90_000,
    dedupeTtlMs: 3_600_000,
    permissions: [],
  });
  expect(declaredResources(definition)).toEqual([Pod, plain, Secret]);
  expect(Object.keys(handlersOf(definition))).toEqual(['reconcile']);
});

test('finalize brings a finalizer, which can be renamed', () => {
  expect(describeFunction(define({ finalize })).manifest.finalizer).toBe('evenkeel.dev/demo');
  expect(describeFunction(define({ finalize, finalizer: 'a.example/b' })).manifest.finalizer).toBe('a.example/b');
});

test('a definition is told from a look-alike', () => {
  expect([define({}), { name: 'demo', reconcile() {} }, Pod, null].map(isFunctionDefinition)).toEqual([
    true,
    false,
    false,
    false,
  ]);
});

test.each<[string, object]>([
  ['Function "demo": the definition has an unknown option "timout". Did you mean "timeout"?', { timout: '1m' }],
  ['unknown option "watches". It takes name, for,', { watches: [] }],
  ['for has an unknown option "namespace". Did you mean "namespaces"?', { for: { resource: Pod, namespace: 'a' } }],
  ['owns[0] mixes a resource with options', { owns: [{ ...Pod, where: 'true' }] }],
  ['reads[1] is missing', { reads: [Pod, undefined] }],
  ['owns is an object. It must be a list', { owns: Pod }],
  ['for is "Pod"', { for: 'Pod' }],
  ['for.apiVersion is missing', { for: { kind: 'Pod' } }],
  ['for.scope is "cluster"', { for: { ...Pod, scope: 'cluster' } }],
  ['name is "My_Function"', { name: 'My_Function' }],
  ['up to 63', { name: 'a'.repeat(64) }],
  ['reconcile is missing', { reconcile: undefined }],
  ['timeout is 30, which is not a duration', { timeout: 30 }],
  ['resync is "0s". It must be at least 1ms', { resync: '0s' }],
  ['concurrency is 0', { concurrency: 0 }],
  ['Add finalize', { finalizer: 'a.example/b' }],
  ['finalizer is "orphan"', { finalize, finalizer: 'orphan' }],
  ['for.labelSelector is an object', { for: { resource: Pod, labelSelector: { a: 'b' } } }],
  ['for.labelSelector: "a in b" is not a label selector', { for: { resource: Pod, labelSelector: 'a in b' } }],
  ['for.fieldSelector: "a" is not a field selector', { for: { resource: Pod, fieldSelector: 'a' } }],
  ['for.where is a function', { for: { resource: Pod, where: () => true } }],
  ['Did you mean "generation"?', { for: { resource: Pod, changed: ['generaton'] } }],
  ['for.changed[0]: "spec..a" is not a path', { for: { resource: Pod, changed: ['spec..a'] } }],
  ['for.namespaces is an empty list', { for: { resource: Pod, namespaces: [] } }],
  ['Namespace is cluster-scoped', { for: { resource: Namespace, namespaces: ['a'] } }],
  ['own a cluster-scoped object', { owns: [Namespace] }],
  ["Secret's data", { reads: [{ resource: Secret, indexes: { a: 'data.a' } }] }],
  ['metadataOnly leaves out', { for: { resource: Pod, metadataOnly: true, indexes: { a: 'spec.a' } } }],
  ['metadataOnly leaves out', { for: { resource: Pod, metadataOnly: true, changed: ['spec'] } }],
  ['With finalize, for.fieldSelector', { finalize, for: { resource: Secret, fieldSelector: 'type=Opaque' } }],
  [
    'Rename one',
    {
      owns: [{ resource: ConfigMap, indexes: { a: 'data.a' } }],
      reads: [{ resource: ConfigMap, indexes: { a: 'data.b' } }],
    },
  ],
  ['permissions[0] needs either apiGroups', { permissions: [{ resources: ['pods'], verbs: ['get'] }] }],
])('a mistake is named: %s', (message, fields) => {
  expect(() => define(fields)).toThrow(UserError);
  expect(() => define(fields)).toThrow(message);
});
