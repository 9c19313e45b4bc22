import { expect, test } from 'vitest';
import { checkObject, describeFunction } from './describe.ts';
import { defineFunction, defineResource, z } from './index.ts';
import { Pod } from '../kinds/generated/index.ts';

const define = (fields: object) => defineResource({ apiVersion: 'example.com/v1', kind: 'Widget', ...fields });
const describe = (first: ReturnType<typeof define>, ...reads: ReturnType<typeof define>[]) =>
  describeFunction(defineFunction({ name: 'demo', for: first, reads, reconcile() {} }));

test('regular plurals are worked out, and irregular ones are given', () => {
  const kinds = [{ kind: 'Policy' }, { kind: 'Gateway' }, { kind: 'Class' }, { kind: 'Mouse', plural: 'mice' }];
  expect(kinds.map((fields) => define(fields).plural)).toEqual(['policies', 'gateways', 'classes', 'mice']);
});

test('a CRD is worked out only when it is asked for', () => {
  const description = describe(define({ spec: z.object({ at: z.date() }) }));
  expect(description.manifest.for.kind).toBe('Widget');
  expect(() => description.crds).toThrow('Resource "Widget": spec.at is of type date');
});

test('a resource declared twice gives one CRD, and two that disagree are refused', () => {
  expect(describe(define({}), define({})).crds).toHaveLength(1);
  expect(() => describe(define({}), define({ shortNames: ['w'] })).crds).toThrow('two different definitions');
});

const Tree: z.ZodType = z.object({ children: z.array(z.lazy(() => Tree)) });
let counter = 0;

test.each<[string, z.ZodType]>([
  ['spec.a has a refinement', z.string().refine(Boolean)],
  [
    'spec.a has a refinement',
    z
      .object({})
      .optional()
      .superRefine(() => {}),
  ],
  ['spec.a has a transform', z.string().transform(Number)],
  ['spec.a rewrites its value', z.string().trim()],
  ['spec.a uses z.coerce', z.coerce.number()],
  ['spec.a[*].b is of type bigint', z.array(z.object({ b: z.bigint() }))],
  ['spec.a is of type tuple', z.tuple([z.string()])],
  ['spec.a is a union', z.union([z.string(), z.object({})])],
  ['spec.a is a union', z.union([z.string(), z.number()])],
  ['spec.a has choices', z.literal(['a', true])],
  ['spec.a.children[*] is recursive', Tree],
  ['spec.a has a pattern with a lookahead', z.string().regex(/^(?!a)/)],
  ['spec.a has a pattern with a backreference', z.string().regex(/(a)\1/)],
  ['spec.a has the format jwt', z.jwt()],
  ["spec.a limits a record's keys", z.record(z.string().min(2), z.string())],
  ['spec.a has both fields and a typed catchall', z.object({ b: z.int() }).catchall(z.int())],
  ['spec.a has a default that its own schema rejects', z.int().min(1).default(0)],
  ['spec.a has a default that is not one fixed', z.int().default(() => counter++)],
  ['Did you mean "x-kubernetes-validations"?', z.int().meta({ 'x-kubernetes-validation': [] })],
  [
    'spec.a[*].b is a merge key',
    z.array(z.object({ b: z.int().optional() })).meta({ 'x-kubernetes-list-map-keys': ['b'] }),
  ],
  ['is no list', z.string().meta({ 'x-kubernetes-list-type': 'set' })],
])('what a CRD cannot say is refused: %s', (message, a) => {
  expect(() => describe(define({ spec: z.object({ a }) })).crds).toThrow(message);
});

test.each<[string, object]>([
  ['Did you mean "shortNames"?', { shortName: ['w'] }],
  ['a group with a dot', { apiVersion: 'v1' }],
  ['spec is an object. It must be a schema', { spec: { a: z.string() } }],
  ['spec must be an object', { spec: z.string() }],
  ['no room for conditions', { status: z.record(z.string(), z.string()) }],
  ['additionalPrinterColumns[0].type', { additionalPrinterColumns: [{ name: 'A', type: 'text', jsonPath: '.a' }] }],
  [
    'the schema has no integer there',
    { subresources: { scale: { specReplicasPath: '.spec.a', statusReplicasPath: '.status.a' } } },
  ],
])('a mistake is named: %s', (message, fields) => {
  expect(() => describe(define(fields)).crds).toThrow(message);
});

test('an off-schema object is told by its fields, never by their values', () => {
  const quoting = z.string().max(3, { error: (issue) => `${issue.input} is too long` });
  const resource = define({ spec: z.object({ name: z.string(), keys: z.array(quoting), mode: z.enum(['a', 'b']) }) });
  expect(checkObject(resource, { spec: { keys: ['ok', 'hunter2'], mode: 'hunter2' } })).toBe(
    'The Widget does not fit its schema: spec.name is missing; spec.keys[1] must have at most 3 characters; spec.mode must be "a" or "b".',
  );
});

test('only spec is judged, and the object is left as it was', () => {
  const resource = define({ spec: z.object({ size: z.int().default(1) }), status: z.object({ size: z.int() }) });
  const object = { spec: { extra: true }, status: { size: 'bad' } };
  expect(checkObject(resource, object)).toBeUndefined();
  expect(object.spec).toEqual({ extra: true });
  expect(checkObject(Pod, { spec: 1 })).toBeUndefined();
});
