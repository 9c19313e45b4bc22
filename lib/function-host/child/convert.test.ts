import { expect, test } from 'vitest';
import type { Conversion } from '../../conversion/convert.ts';
import { answerReview } from './convert.ts';

const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
const crd = { spec: { group: 'example.com', versions: ['v1', 'v2'].map((name) => ({ name, served: true, schema })) } };

function answerWith(chars: number): string {
  const converters = { v1: { up: () => ({ spec: { text: 'x'.repeat(chars) } }), down: () => ({ spec: {} }) } };
  const objects = [{ apiVersion: 'example.com/v1', kind: 'Thing', metadata: { name: 'a' }, spec: {} }];
  const review = JSON.stringify({ request: { uid: 'u', desiredAPIVersion: 'example.com/v2', objects } });
  return Object.keys(answerReview({ crd, hub: 'v2', converters } as unknown as Conversion, review)).join();
}

test('a huge answer of a converter is refused before it leaves the process', () => {
  expect(answerWith(1000)).toBe('uid,objects');
  expect(() => answerWith(65 * 2 ** 20)).toThrow(/over the limit of 64 MiB/);
});
