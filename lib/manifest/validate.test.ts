import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { UserError } from '../base/errors.ts';
import { parseManifest } from './validate.ts';

const secret = { apiVersion: 'v1', kind: 'Secret' };
const pod = { apiVersion: 'v1', kind: 'Pod' };
const manifest = {
  format: 1,
  name: 'demo',
  for: { ...pod, where: 'has(object.spec.nodeName)', changed: ['labels'], indexes: { constructor: ['spec.nodeName'] } },
  owns: [],
  reads: [{ ...secret, where: "object['metadata'].labels.exists(object, object == 'a')" }],
  finalizer: 'evenkeel.dev/demo',
  concurrency: 16,
  timeoutMs: 1,
  resyncMs: 1,
  debounceMs: 0,
  dedupeTtlMs: 1,
  permissions: [{ nonResourceURLs: ['/version'], verbs: ['get'] }],
};

test('a sound manifest comes back as it was', async () => {
  expect(await parseManifest(manifest)).toEqual(manifest);
  expect(await parseManifest({ ...manifest, takeOver: { finalizers: [] } })).toEqual(manifest);
});

test.each<[object, RegExp]>([
  [{ format: 2, novelty: true }, /format 2.*Upgrade/],
  [{ timeoutMs: '1m' }, /timeoutMs is "1m"/],
  [{ for: { ...pod, where: '1 +' } }, /^Function "demo": for\.where: .* not valid CEL/],
  [{ reads: [{ ...secret, where: "'a' in object.data" }] }, /reads\[0\]\.where: .*Secret's data/],
  [{ reads: [{ ...secret, where: "has(object['da' + 'ta'].a)" }] }, /Secret's data/],
  [{ reads: [{ ...secret, where: '[object].all(o, has(o.data))' }] }, /Secret's data/],
  [{ for: { ...pod, metadataOnly: true, where: 'has(object.spec)' } }, /metadataOnly leaves out/],
  [{ reads: [{ ...secret, anywhere: true }] }, /reads\[0\]\.anywhere is for children/],
  [{ takeOver: { fieldManager: ['helm'] } }, /Did you mean "fieldManagers"/],
  [{ takeOver: { fieldManagers: 'helm' } }, /takeOver.fieldManagers is "helm". It must be a list/],
  [{ takeOver: { fieldManagers: ['evenkeel/demo'] } }, /its earlier name/],
  [{ takeOver: { finalizers: ['foregroundDeletion'] } }, /a name of your own/],
])('%j is refused', async (change, message) => {
  await expect(parseManifest({ ...manifest, ...change })).rejects.toThrow(message);
});

test('any JSON in any field is taken or gets a UserError', async () => {
  const options = ['apiVersion', 'namespaces', 'labelSelector', 'fieldSelector', 'where', 'changed', 'indexes'];
  const damaged = fc.oneof(
    fc.jsonValue(),
    fc
      .tuple(fc.constantFrom(...Object.keys(manifest)), fc.jsonValue())
      .map(([key, value]) => ({ ...manifest, [key]: value })),
    fc
      .tuple(fc.constantFrom(...options), fc.jsonValue())
      .map(([key, value]) => ({ ...manifest, for: { ...pod, [key]: value } })),
  );
  const property = fc.asyncProperty(damaged, (json) =>
    parseManifest(json).then(
      () => true,
      (error) => error instanceof UserError,
    ),
  );
  await fc.assert(property, { seed: 1, numRuns: 500 });
});
