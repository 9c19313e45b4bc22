import { expect, test } from 'vitest';
import { UserError } from '../base/errors.ts';
import { compilePath } from './path.ts';

const object = JSON.parse(`{
  "metadata": { "labels": { "example.com/tier": "web", "it's": "x", "__proto__": "text" } },
  "spec": { "zero": 0, "none": null, "pods": [{ "ports": [1, 2] }, {}, { "ports": [3] }] }
}`);

test.each<[string, unknown[]]>([
  ['spec.zero', [0]],
  ['.spec.none', [null]],
  ['spec.pods[*].ports[*]', [1, 2, 3]],
  ['spec.pods[*].ports', [[1, 2], [3]]],
  ['spec.pods[2].ports[0]', [3]],
  ['metadata.labels["example.com/tier"]', ['web']],
  ["metadata.labels.'example.com/tier'", ['web']],
  ["['metadata'].labels['it\\'s']", ['x']],
  ['metadata.labels[*]', ['web', 'x', 'text']],
  ['metadata.labels.__proto__', ['text']],
  ['spec.constructor', []],
  ['spec.pods.length', []],
  ['spec.pods[9]', []],
  ['spec.none.deeper[*]', []],
  ['metadata.labels["example.com/tier"][*]', []],
])('%s finds %j', (path, values) => {
  expect(compilePath(path)(object)).toEqual(values);
});

test.each(['', 'a.', 'a..b', 'a[', 'a[-1]', 'a[b]', 'a[0]b', 'a b', 'a["b]', 'a.*'])('%j is refused', (path) => {
  expect(() => compilePath(path)).toThrow(UserError);
});
