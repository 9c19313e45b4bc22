import { rm } from 'node:fs/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { runChaos } from './chaos.ts';
import { startChurn } from './churn.ts';
import { FAULTS, POLICIES, SERVERS, UPDATES } from './plan.ts';
import { startServers, type Servers } from './rig.ts';

let servers: Servers;
beforeAll(async () => void (servers = await startServers()));
afterAll(() => servers?.stop());

test.each([
  ['two-installations', 'one-at-a-time'],
  ['stale-read', 'read-your-writes'],
  ['dropped-change', 'convergence'],
  ['stripped-finalizer', 'cleanup'],
] as const)('with %s, the checker finds %s broken', async (broken, guarantee) => {
  const options = { seed: 1, mode: 'redis', durationMs: 2000, patienceMs: 1000, broken } as const;
  const { violations, runs, dir } = await runChaos(servers, options);
  await rm(dir, { recursive: true, force: true });
  const keys = violations.filter((each) => each.guarantee === guarantee).map(({ key }) => key);
  expect(keys).not.toEqual([]);
  if (broken !== 'dropped-change') return;
  // A key that is merely late would prove nothing.
  const lastStarts = keys.map((key) => runs.findLast((run) => run.key === key)!.lines[0] as any);
  expect(lastStarts.map(({ generation }) => generation % 2)).toContain(0);
});

test.each(['redis', 'nats'] as const)('short-lived objects leave nothing behind (%s)', async (mode) => {
  const load = await startChurn(servers, mode);
  onTestFinished(async () => void (await load.stop()));
  const start = await load.baseline();
  await load.create(100);
  await load.comeAndGo(100);
  expect((await load.footprint()).redisEntries).toBeGreaterThan(start.redisEntries + 500);
  await load.clear();
  await load.backTo(start);
});

// Last, because it kills the servers.
test(
  'three replicas keep every guarantee through every kind of fault, update and deletion',
  { timeout: 600_000 },
  async () => {
    const { violations, faults, families, runs, triggers, report } = await runChaos(servers, {
      seed: 1,
      mode: 'nats',
      durationMs: 10_000,
    });
    expect(violations, report).toEqual([]);
    expect(new Set(faults.map(({ kind }) => kind))).toEqual(
      new Set([...Object.keys(FAULTS), ...UPDATES, ...SERVERS.map((server) => `lose-${server}`)]),
    );
    const deletions = families.flatMap(({ deleted }) => deleted ?? []);
    for (const edited of [false, true]) {
      const policies = deletions.filter(({ editMs }) => (editMs !== undefined) === edited).map(({ policy }) => policy);
      expect(new Set(policies)).toEqual(new Set(POLICIES));
    }
    expect(new Set(triggers.map(({ duringRun }) => duringRun))).toEqual(new Set([true, false]));
    expect(new Set(runs.map(({ replica }) => replica))).toEqual(new Set([0, 1, 2]));
  },
);
