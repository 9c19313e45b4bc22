import { expect, test } from 'vitest';
import type { Manifest, PolicyRule } from './manifest.ts';
import { functionRules, mergeRules, rbacObjects, watchRules } from './rbac.ts';

const widget = { apiVersion: 'example.com/v1', kind: 'Widget', plural: 'widgets' };
const manifest = (fields: Partial<Manifest>): Manifest =>
  ({ name: 'demo', for: widget, owns: [], reads: [], permissions: [], ...fields }) as Manifest;
const lines = (rules: PolicyRule[] = []): string[] =>
  rules.map((rule) => `${rule.apiGroups}:${rule.resources} ${rule.verbs}`);

test('a function that only looks may write nothing but Events and its status, wherever its CRD keeps that', () => {
  expect(lines(functionRules(manifest({ reads: [{ apiVersion: 'v1', kind: 'Endpoints' }] })).cluster)).toEqual([
    ':endpoints get,list',
    'events.k8s.io:events create,get,patch',
    'example.com:widgets get,list,patch',
    'example.com:widgets/status patch',
  ]);
});

test('children elsewhere and a takeover each add just what they need', () => {
  const primary = { apiVersion: 'v1', kind: 'Pod', namespaces: ['a'] };
  const owns = [{ apiVersion: 'v1', kind: 'Service', namespaces: ['a', 'b'] }];
  const added = (fields: Partial<Manifest>): string[] => {
    const [before, after] = [{}, fields].map((more) => functionRules(manifest({ for: primary, owns, ...more })));
    const places = Object.entries({ cluster: after!.cluster, ...after!.namespaced });
    return places.flatMap(([place, rules]) =>
      lines(rules).flatMap((line) => (lines(before!.namespaced[place]).includes(line) ? [] : `${place} ${line}`)),
    );
  };
  const anywhere = { owns: [{ ...owns[0]!, anywhere: true as const }] };
  expect(added(anywhere)).toEqual(['cluster :namespaces get', 'a :pods get,list,patch']);
  expect(added({ takeOver: { fieldManagers: ['manager'] } })).toEqual([]);
  expect(added({ takeOver: { finalizers: ['a.example/b'] } })).toEqual(['a :pods get,list,patch']);
  expect(added({ takeOver: { fieldManagers: ['helm'] } })).toEqual(['a :secrets list,patch', 'b :secrets list,patch']);
});

test('a finalizer and children each add just what they need', () => {
  const owns = [{ apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' }];
  expect(lines(functionRules(manifest({ finalizer: 'a.example/b', owns })).cluster)).toEqual([
    'events.k8s.io:events create,get,patch',
    'example.com:widgets get,list,patch',
    'example.com:widgets/finalizers update',
    'example.com:widgets/status patch',
    'networking.k8s.io:ingresses create,delete,get,list,patch',
  ]);
});

test('namespaces give Roles, except for a cluster-scoped kind', () => {
  const scoped = manifest({
    for: { ...widget, namespaces: ['a', 'constructor'] },
    reads: [{ apiVersion: 'v1', kind: 'Node', namespaces: ['a'] }],
  });
  const rules = watchRules(scoped);
  expect(lines(rules.cluster)).toEqual([':nodes list,watch', 'apiextensions.k8s.io:customresourcedefinitions get']);
  expect(Object.entries(rules.namespaced).map(([name, list]) => [name, lines(list)])).toEqual([
    ['a', ['example.com:widgets list,watch']],
    ['constructor', ['example.com:widgets list,watch']],
  ]);
  expect(lines(functionRules(scoped).cluster)).toEqual([':nodes get,list']);
});

test("a cluster-scoped primary's Events go to the default namespace only", () => {
  const rules = functionRules(manifest({ for: { apiVersion: 'v1', kind: 'Namespace' } }));
  expect(lines(rules.cluster)).toEqual([':namespaces get,list', ':namespaces/status patch']);
  expect(lines(rules.namespaced.default)).toEqual(['events.k8s.io:events create,get,patch']);
});

test('only the CRDs of the kinds whose content is cached may be read, each by name', () => {
  const reads = [
    { apiVersion: 'apps/v1', kind: 'Deployment' },
    { apiVersion: 'example.org/v1', kind: 'Goose', plural: 'geese' },
    { apiVersion: 'example.org/v1', kind: 'Duck', plural: 'ducks', metadataOnly: true },
  ];
  const crds = watchRules(manifest({ reads })).cluster.filter(({ verbs }) => verbs.includes('get'));
  expect(crds.map(({ resourceNames }) => resourceNames)).toEqual([['geese.example.org'], ['widgets.example.com']]);
});

test('a plural is never guessed', () => {
  expect(() => watchRules(manifest({ for: { apiVersion: 'example.com/v1', kind: 'Pod' } }))).toThrow(/Add `plural`/);
});

test('merging widens nothing, repeats nothing and ignores order', () => {
  const secrets = { apiGroups: [''], resources: ['secrets'] };
  const a = {
    cluster: [
      { ...secrets, verbs: ['get'] },
      { nonResourceURLs: ['/version'], verbs: ['get'] },
    ],
    namespaced: {},
  };
  const b = {
    cluster: [{ ...secrets, resourceNames: ['one'], verbs: ['delete'] }],
    namespaced: { x: [{ ...secrets, verbs: ['get', 'list'] }], y: [{ ...secrets, verbs: ['get'] }] },
  };
  expect(mergeRules(a, b)).toEqual({
    cluster: [...b.cluster, ...a.cluster],
    namespaced: { x: [{ ...secrets, verbs: ['list'] }] },
  });
  expect(JSON.stringify(mergeRules(b, a, b))).toBe(JSON.stringify(mergeRules(a, b)));
});

test('each role comes with a binding to the subject, and an empty one is left out', () => {
  const rules = watchRules(manifest({ for: { apiVersion: 'v1', kind: 'ConfigMap', namespaces: ['a'] } }));
  const metadata = { name: 'demo', namespace: 'a', labels: { k: 'v' } };
  expect(
    rbacObjects({ name: 'demo', rules, subject: { name: 'sa', namespace: 'home' }, labels: { k: 'v' } }),
  ).toMatchObject([
    { kind: 'Role', metadata, rules: rules.namespaced.a },
    {
      kind: 'RoleBinding',
      metadata,
      roleRef: { kind: 'Role', name: 'demo' },
      subjects: [{ name: 'sa', namespace: 'home' }],
    },
  ]);
});
