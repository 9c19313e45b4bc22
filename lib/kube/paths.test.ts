import { expect, test } from 'vitest';
import { resourcePath } from './paths.ts';

const pods = { apiVersion: 'v1', kind: 'Pod', plural: 'pods', namespaced: true, subresources: [] };
const nets = { ...pods, apiVersion: 'example.com/v1', plural: 'nets', namespaced: false };

test('a path follows group and scope, and a name stays text', () => {
  expect(resourcePath(pods, {})).toBe('/api/v1/pods');
  expect(resourcePath(pods, { namespace: 'n', name: 'a', subresource: 'status' })).toBe(
    '/api/v1/namespaces/n/pods/a/status',
  );
  expect(resourcePath(nets, { namespace: 'n', name: 'a?b#c %' })).toBe('/apis/example.com/v1/nets/a%3Fb%23c%20%25');
});

test.each(['', '.', '..', 'a/b'])('%j cannot turn a path into that of something else', (bad) => {
  expect(() => resourcePath(pods, { namespace: 'n', name: bad })).toThrow('not a valid Pod name');
  expect(() => resourcePath(pods, { namespace: bad })).toThrow('not a valid namespace');
  expect(() => resourcePath(nets, { name: 'a', subresource: bad })).toThrow('not a valid subresource');
});

test('an object of a namespaced kind needs its namespace', () => {
  expect(() => resourcePath(pods, { name: 'a' })).toThrow('Give its namespace');
});
