import { existsSync } from 'node:fs';
import { devNull } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import { ConfigMap, Secret } from 'evenkeel/kinds';
import * as testing from 'evenkeel/testing';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../../lib/control-plane/server-process.ts';
import { writeFiles } from '../support/evenkeel.ts';
import { sendWithToken } from '../support/triggers.ts';
import { waitFor } from '../support/wait.ts';
import tasks, { Task } from './fixtures/tasks.ts';

const { startTestCluster } = testing;
const FILE = new URL('./fixtures/tasks.ts', import.meta.url);
let cluster: testing.TestCluster;

beforeAll(async () => {
  const seed = { apiVersion: Task.apiVersion, kind: 'Task', metadata: { name: 'seed' }, spec: { text: 'sown' } };
  cluster = await startTestCluster(FILE, { env: { PREFIX: '>' }, objects: [seed], timeout: '1m' });
});
afterAll(() => cluster?.stop());

async function outcome(name: string): Promise<string | undefined> {
  await cluster.settled();
  const text = (await cluster.get(Secret, name))?.data?.text;
  return text && atob(text);
}

test('it exports its helpers alone; the cluster passes on objects and variables, and keeps the log', async () => {
  expect(Object.keys(testing).sort()).toEqual([
    'admit',
    'checkRoundTrip',
    'runOnce',
    'startTestCluster',
    'validateObject',
  ]);
  expect(await outcome('seed')).toBe('>sown');
  expect(await cluster.list(ConfigMap, { labelSelector: 'task' })).toMatchObject([{ kind: 'ConfigMap' }]);
  expect(cluster.logs).toContainEqual(expect.objectContaining({ msg: 'working', key: 'default/seed', text: 'sown' }));
});

test('settled waits for a chain of functions, a debounce and the garbage collector, every time', async () => {
  for (let round = 0; round < 4; round++) {
    for (const text of [`a${round}`, `b${round}`]) {
      await cluster.apply(Task, { metadata: { name: 'chain' }, spec: { text } });
      expect(await outcome('chain')).toBe(`>${text}`);
    }
    await cluster.delete(Task, 'chain');
    expect(await outcome('chain')).toBeUndefined();
  }
});

test('a function with no for has run once it is settled, and can be woken by topic and by a signed request', async () => {
  const folder = await scratchFolder('standalone');
  onTestFinished(folder.remove);
  const source = `import { defineFunction } from 'evenkeel';
export default defineFunction({
  name: 'job',
  triggers: { go: { verify: 'bearer', secretEnv: 'TOKEN' } },
  async reconcile(_, ctx) {
    await ctx.dependOn('news');
    ctx.log.info('ran', { replica: process.ppid });
  },
});`;
  await using own = await startTestCluster(await writeFiles(folder.path, { 'job.ts': source }), {
    env: { TOKEN: 'open' },
  });
  const ran = async (count: number) => {
    await own.settled();
    await own.waitFor(() => own.logs.filter(({ msg }) => msg === 'ran').length === count);
  };
  await own.settled();
  expect([await own.trigger('job', { topic: 'other' }), await own.trigger('job', { topic: 'news' })]).toEqual([0, 1]);
  await ran(2);
  expect(await sendWithToken(own.triggerUrl('job', 'go'), 'open')).toBe(202);
  await ran(3);

  const replica = own.logs.find(({ msg }) => msg === 'ran')!.replica as number;
  process.kill(replica, 'SIGSTOP');
  await expect(own.settled({ timeout: '200ms' })).rejects.toThrow('Waited 200ms for Evenkeel to answer');
  process.kill(replica, 'SIGCONT');
  await own.settled();

  await expect(own.trigger('none')).rejects.toThrow('There is no function named "none"');
  expect(() => cluster.triggerUrl('first', 'go')).toThrow('None of these functions has `triggers`');

  process.kill(replica, 'SIGKILL');
  await expect(own.trigger('job')).rejects.toThrow('Evenkeel exited with SIGKILL');
});

test('settled waits for retries, but not for a timer', async () => {
  await cluster.create(Task, { metadata: { name: 'flaky' }, spec: { text: 'at last', act: 'flaky' } });
  expect(await outcome('flaky')).toBe('>at last');
  await cluster.create(Task, { metadata: { name: 'timer' }, spec: { text: 'tick', act: 'timer' } });
  expect(await outcome('timer')).toBe('>tick');
});

test('settled returns though slow keys poll without a break, and they go on afterwards', async () => {
  // More than run at once, so one of them is always running.
  const names = ['poll-a', 'poll-b', 'poll-c'];
  const runsOf = (name: string) =>
    cluster.logs.filter(({ key, msg }) => key === `default/${name}` && msg === 'working');
  for (const name of names) await cluster.create(Task, { metadata: { name }, spec: { text: name, act: 'poll' } });
  expect(await outcome('poll-a')).toBe('>poll-a');
  const before = names.map((name) => runsOf(name).length);
  await cluster.waitFor(() => names.every((name, at) => runsOf(name).length > before[at]!));
  for (const name of names) await cluster.delete(Task, name);
});

test('settled fails at once on a terminal failure, whatever timers other keys have', async () => {
  await cluster.apply(Task, { metadata: { name: 'timer' }, spec: { text: 'tick', act: 'timer' } });
  await cluster.create(Task, { metadata: { name: 'terminal' }, spec: { text: '', act: 'terminal' } });
  await expect(cluster.settled()).rejects.toThrow(/will not be retried.*first default\/terminal \(attempt 1\): never/s);
  await cluster.delete(Task, 'terminal');
  await cluster.settled();
});

test.each([
  ['fail', 'reconcile failed', /Waited 1s for the functions to settle.*not yet/s],
  ['loop', 'hot loop', /Waited 1s for the functions to settle.*hot loop/s],
] as const)('settled does not return while a key does this: %s', async (act, logged, error) => {
  await cluster.create(Task, { metadata: { name: act }, spec: { text: '', act } });
  await cluster.waitFor(() => cluster.logs.some(({ key, msg }) => key === `default/${act}` && msg.startsWith(logged)));
  await expect(cluster.settled({ timeout: '1s' })).rejects.toThrow(error);
  await cluster.delete(Task, act);
  await cluster.settled();
});

test('a misspelt field and a wait in vain each fail with the reason', async () => {
  const misspelt = { metadata: { name: 'typo' }, spec: { text: '', akt: 'fail' } };
  await expect(cluster.create(Task, misspelt)).rejects.toThrow('unknown field "spec.akt"');
  await expect(cluster.waitFor(() => cluster.get(Task, 'typo'), { timeout: '200ms' })).rejects.toThrow(
    /Waited 200ms for .*typo.*The log ends with/s,
  );
});

test('patchStatus lands after a CRD gains the status subresource, and after it loses it', async () => {
  const Crd = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };
  const Dial = { apiVersion: 'dials.example.com/v1', kind: 'Dial' };
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const define = (subresources: object) =>
    cluster.apply(Crd, {
      metadata: { name: 'dials.dials.example.com' },
      spec: {
        group: 'dials.example.com',
        scope: 'Namespaced',
        names: { kind: 'Dial', plural: 'dials' },
        versions: [{ name: 'v1', served: true, storage: true, schema, subresources }],
      },
    });
  await define({});
  await waitFor(() => cluster.create(Dial, { metadata: { name: 'dial' } }));
  let level = 0;
  // Only a status that is written to the object itself moves its generation, which shows when the server has switched.
  const landsOnObject = async (): Promise<boolean> => {
    const before = await cluster.get(Dial, 'dial');
    const after = await cluster.patchStatus(Dial, 'dial', { level: ++level });
    if (!isDeepStrictEqual(after.status, { level })) throw new Error('The status was dropped.');
    return after.metadata.generation !== before?.metadata.generation;
  };
  expect(await landsOnObject()).toBe(true);
  await define({ status: {} });
  await expect.poll(landsOnObject, { timeout: 30_000 }).toBe(false);
  await define({});
  await expect.poll(landsOnObject, { timeout: 30_000 }).toBe(true);
});

test('stop removes the cluster, and may be repeated', async () => {
  await cluster.stop();
  expect(existsSync(cluster.kubeconfig)).toBe(false);
  await expect(cluster.settled()).rejects.toThrow('The test cluster has been stopped');
});

test('a mistaken start says what to mend', async () => {
  await expect(startTestCluster(tasks as any)).rejects.toThrow('name their files or folders');
  await expect(startTestCluster(FILE, { object: [] } as any)).rejects.toThrow('object');
  await expect(startTestCluster(FILE, { objects: ['absent.yaml'] })).rejects.toThrow('Cannot read the objects in');
  await expect(startTestCluster(FILE, { objects: [devNull] })).rejects.toThrow('it holds none');
  await expect(startTestCluster('absent.ts')).rejects.toThrow(/exited with code 2.*absent.ts does not exist/s);
});
