import { expect, test } from 'vitest';
import { defineResource, z } from '../sdk/index.ts';
import { validateObject } from '../testing/validate-object.ts';
import * as schemas from './generated.ts';

const resourceOf = (field: z.ZodType) =>
  defineResource({ apiVersion: 'example.com/v1', kind: 'Holder', spec: z.object({ field }) });

test.each(Object.entries(schemas))('a CRD can say %s', (_, schema) => {
  expect(validateObject(resourceOf(schema.optional()), { spec: {} })).toEqual([]);
});

test('zod and the CRD agree on a Pod template', () => {
  const Holder = resourceOf(schemas.PodTemplateSpecSchema);
  const verdicts = (container: object) => {
    const field = { metadata: { labels: { a: 'b' } }, spec: { containers: [{ name: 'a', ...container }] } };
    const paths = validateObject(Holder, { spec: { field } }).map(({ path }) => path.replace(/^.*containers\[0\]/, ''));
    return [schemas.PodTemplateSpecSchema.safeParse(field).success, ...paths];
  };
  const limits = { cpu: 2, memory: '1.5Gi' };
  const livenessProbe = { httpGet: { port: 'http' } };
  expect(verdicts({ resources: { limits }, ports: [{ containerPort: 80 }], livenessProbe })).toEqual([true]);
  expect(verdicts({ resources: { limits: { cpu: 'lots' } } })).toEqual([false, '.resources.limits.cpu']);
  expect(verdicts({ imagePullPolicy: 'Often' })).toEqual([false, '.imagePullPolicy']);
  expect(verdicts({ ports: [{}] })).toEqual([false, '.ports[0].containerPort']);
});
