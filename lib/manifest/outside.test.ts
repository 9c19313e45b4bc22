import { expect, test } from 'vitest';
import { bindingsOf } from './bindings.ts';
import { checkWrittenRates, parseRate } from './rate.ts';
import { functionRules, watchRules } from './rbac.ts';
import { parseManifest } from './validate.ts';

const ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap' };
const parse = (fields: object) =>
  parseManifest({
    ...{ format: 1, name: 'fn', for: ConfigMap, owns: [], reads: [], permissions: [] },
    ...{ concurrency: 1, timeoutMs: 1, resyncMs: 1, debounceMs: 0, dedupeTtlMs: 1, ...fields },
  });
const push = { verify: 'github', secretEnv: 'SECRET' };

test.each<[string, object]>([
  ['schedule is "0 3 * * *". It must be an object, such as { cron', { schedule: '0 3 * * *' }],
  ['schedule.cron is "0 3 * *". It must be a cron line of five fields', { schedule: { cron: '0 3 * *' } }],
  ['It must be a cron line', { schedule: { cron: 'TZ=UTC 0 3 * * *' } }],
  ['It must be a cron line', { schedule: { cron: '2030-01-01T00:00:00' } }],
  ['schedule.cron is "61 * * * *": Invalid value for minute: 61.', { schedule: { cron: '61 * * * *' } }],
  ['schedule.cron is "0 0 30 2 *": there is no such date', { schedule: { cron: '0 0 30 2 *' } }],
  [
    'schedule.timeZone is "Europe/Berlim". It must be an IANA',
    { schedule: { cron: '@daily', timeZone: 'Europe/Berlim' } },
  ],
  ['Did you mean "timeZone"?', { schedule: { cron: '@daily', timezone: 'UTC' } }],
  ['triggers.push.verify is missing', { triggers: { push: { secretEnv: 'SECRET' } } }],
  [
    'triggers.push.secretEnv must be the name of the variable',
    { triggers: { push: { ...push, secretEnv: 'a secret!' } } },
  ],
  ['triggers.push.topics is a list. It must be a function', { triggers: { push: { ...push, topics: ['a'] } } }],
  ['A trigger\'s name is "on/push"', { triggers: { 'on/push': push } }],
  ['triggers is set, but there is no reconcile', { triggers: { push }, reconciles: false }],
  ['for is missing, so finalize would never be called', { standalone: true, finalizer: 'example.com/a' }],
])('refused: %s', (message, fields) => expect(parse(fields)).rejects.toThrow(message));

test('a standalone function watches and may touch only what it declares', async () => {
  const manifest = await parse({ standalone: true, owns: [ConfigMap], reads: [{ apiVersion: 'v1', kind: 'Service' }] });
  expect(await parseManifest(JSON.parse(JSON.stringify(manifest)))).toEqual(manifest);
  expect(bindingsOf(manifest).flatMap(({ sources }) => sources.map(({ kind }) => kind))).toEqual([
    'ConfigMap',
    'Service',
  ]);
  for (const { cluster, namespaced } of [watchRules(manifest), functionRules(manifest)]) {
    expect([cluster.flatMap(({ resources }) => resources).sort(), namespaced]).toEqual([
      ['configmaps', 'services'],
      {},
    ]);
  }
});

test('a rate gives the time between turns', () => {
  expect(['5/s', '100/m', '1000/h', '0.5/s'].map((rate) => parseRate(rate, 'rate'))).toEqual([200, 600, 3600, 2000]);
});

test.each(['5', '0/s', '-1/s', '5/sec', '5/d', '1e3/s', 5, undefined])('%j is no rate', (rate) => {
  expect(() => parseRate(rate, 'rate')).toThrow("It must be a count above zero per s, m or h, such as '5/s'");
});

test("a rate that is written out is checked with the code, and other objects' limit methods are not", () => {
  checkWrittenRates(
    'await ctx.limit("a", "5/s"); await ctx.limit("a", RATE); query.limit("a", "b"); ctx.limit("a", "5" + u)',
  );
  expect(() => checkWrittenRates('await ctx2.limit("api", "5/sec");')).toThrow(
    'The rate in ctx.limit("api", …) is "5/sec"',
  );
});
