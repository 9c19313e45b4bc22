// What users rely on, written out in the files beside this one. docs/development.md says when they may change.
import type { Command } from 'commander';
import { expect, onTestFinished, test } from 'vitest';
import { FUNCTION_CRD } from '../../lib/deployment/crd.ts';
import { STORE_FORMAT } from '../../lib/store/store.ts';
import { FAMILIES } from '../../lib/telemetry/families.ts';
import manifest from '../../package.json' with { type: 'json' };
import { createProgram } from '../../services/cli/program.ts';
import { listen } from '../../services/console/server.ts';
import { declaredIn } from './declared.ts';

const ENTRIES = Object.entries(manifest.exports).map(([path, targets]) => [path, targets['evenkeel-source']] as const);
const ANSWERS = 'services/console/answers.ts';
const STORED = {
  'lib/store/registry.ts': ['Replica', 'ActiveFunction'],
  'lib/store/source-cache.ts': ['SourceState', 'Digest', 'Stored'],
  'lib/store/key-runs.ts': ['Failure'],
  'lib/store/key-state.ts': ['KeyState'],
  'lib/store/run-logs.ts': ['LogLine'],
  'lib/store/report.ts': ['ReplicaReport'],
  'lib/event-log/event-log.ts': ['Batch'],
  'lib/deployment/format.ts': ['FunctionStatus', 'ReadyCondition'],
};
const declared = declaredIn([...ENTRIES.map(([, file]) => file), ANSWERS, ...Object.keys(STORED)]);
const matches = (file: string, lines: string[]) => expect(`${lines.join('\n')}\n`).toMatchFileSnapshot(file);

test('the exports are as promised', () =>
  matches('exports.txt', [
    ...ENTRIES.flatMap(([path, file]) => declared.names(file).map((name) => `evenkeel${path.slice(1)}: ${name}`)),
    ...declared.members('lib/sdk/index.ts', 'Context').map((name) => `Context.${name}`),
    ...['TestCluster', 'TestClusterOptions'].flatMap((type) =>
      declared.members('lib/testing/index.ts', type).map((name) => `${type}.${name}`),
    ),
  ]));

test('their types are as promised', () =>
  matches('types.txt', declared.signatures('lib/sdk/index.ts', 'lib/testing/index.ts')));

test('the routes and their parameters are as promised', async () => {
  const server = await listen({
    address: { host: '127.0.0.1', port: 0 },
    unready: () => undefined,
    metrics: async () => ({ contentType: 'text/plain', body: '' }),
    console: { inspected: () => ({}) as never },
  });
  onTestFinished(() => server.close());
  const api = ['status', 'why', 'keys', 'failing', 'logs'].map((name) => `/api/v1/${name}`);
  const routes = [
    ...['/', '/healthz', '/readyz', '/metrics', ...api].map((path) => `GET ${path}`),
    'POST /api/v1/trigger',
  ];
  // A route of the API answers an unknown parameter with those that it takes.
  const describe = async (route: string): Promise<string> => {
    const [method, path] = route.split(' ');
    const response = await fetch(`${server.url}${path}?unknown`, { method });
    return `${route}: ${/takes: ([\w, ]+)/.exec(await response.text())?.[1] ?? response.status}`;
  };
  await matches('routes.txt', await Promise.all(routes.map(describe)));
});

test('the commands, flags and variables are as promised', () => {
  const describe = (command: Command): string[] => [
    `${command.name()} ${command.usage()}`,
    ...command.options.map(({ flags, envVar, defaultValue, argChoices }) =>
      ['  ', flags, envVar, argChoices?.join('|'), JSON.stringify(defaultValue)].filter(Boolean).join(' '),
    ),
  ];
  return matches('commands.txt', createProgram().commands.flatMap(describe));
});

test("the console API's answers and the metrics are as promised", () =>
  matches('answers.txt', [
    ...['Status', 'Why', 'Triggered', 'Keys', 'Failing', 'Logs'].flatMap((name) => declared.shape(ANSWERS, name)),
    ...Object.entries(FAMILIES).map(([name, [type]]) => `${name}: ${type}`),
  ]));

test('what is stored in Redis, NATS and the cluster has the shape of its format', async () => {
  const shapes = Object.entries(STORED).flatMap(([file, names]) => names.flatMap((name) => declared.shape(file, name)));
  await matches('stored.txt', [`format ${STORE_FORMAT}`, ...shapes]);
  await matches('crd.txt', [JSON.stringify(FUNCTION_CRD, null, 2)]);
});
