import { expect, test } from 'vitest';
import type { Declaration, Manifest } from '../manifest/manifest.ts';
import { droppedKinds, isAbandoned } from './left-children.ts';

const DEPLOYMENT: Declaration = { apiVersion: 'apps/v1', kind: 'Deployment' };

const owning = (...owns: Partial<Declaration>[]): Manifest =>
  ({
    name: 'demo',
    for: { apiVersion: 'example.com/v1', kind: 'Widget' },
    owns: owns.map((each) => ({ ...DEPLOYMENT, ...each })),
  }) as Manifest;

test.for<[string, Partial<Declaration>, Partial<Declaration>, boolean]>([
  ['another version', {}, { apiVersion: 'apps/v2' }, false],
  ['another group', {}, { apiVersion: 'example.com/v1' }, true],
  ['more namespaces', { namespaces: ['a'] }, { namespaces: ['a', 'b'] }, false],
  ['fewer namespaces', { namespaces: ['a', 'b'] }, { namespaces: ['a'] }, true],
  ['one namespace for all', {}, { namespaces: ['a'] }, true],
  ['gaining anywhere', {}, { anywhere: true }, false],
  ['losing anywhere', { anywhere: true }, {}, true],
])('whether children may be left by %s', ([, before, after, dropped]) => {
  expect(droppedKinds(owning(before), owning(after)).length > 0).toBe(dropped);
});

test('a kind is abandoned by its name or plural, with or without its own group', () => {
  const names = ['deployment', 'Deployment.apps', 'DEPLOYMENTS', 'deployments.apps', 'Deployment.example.com', 'apps'];
  expect(names.filter((name) => isAbandoned([name], DEPLOYMENT, owning({})))).toEqual(names.slice(0, 4));
});
