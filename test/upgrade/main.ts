// npm run upgrade -- [--from COMMIT]. Upgrades a live platform to this checkout, a replica at a time, while edits flow.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { scratchFolder } from '../../lib/control-plane/server-process.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import { cli, MAIN, ROOT, startBackends, startEvenkeel, type Instance } from '../support/evenkeel.ts';
import { SYSTEM } from '../support/serverless.ts';
import { waitFor } from '../support/wait.ts';
import { auditFlags, Kits, KIT_FUNCTION } from './kits.ts';

const LAST_RELEASE = '999b508';
const WIDGETS = 40;
const EDIT_EVERY_MS = 50;
const LAYOUTS = [
  { mode: 'redis', replicas: [[], []] },
  { mode: 'nats', replicas: [['runner'], ['ingest'], ['runner'], ['dispatch'], ['console']] },
] as const;

/** That commit's source, with the packages of its own lock file. */
function checkOut(commit: string): string {
  const id = execFileSync('git', ['rev-parse', '--verify', '--end-of-options', `${commit}^{commit}`], { cwd: ROOT });
  const dir = join(ROOT, '.cache/releases', String(id).trim());
  if (existsSync(join(dir, 'node_modules/.package-lock.json'))) return dir;
  mkdirSync(dir, { recursive: true });
  const input = execFileSync('git', ['archive', String(id).trim()], { cwd: ROOT, maxBuffer: 2 ** 30 });
  execFileSync('tar', ['-x', '-C', dir], { input });
  execFileSync('npm', ['ci', '--omit=dev', '--ignore-scripts', '--no-audit', '--no-fund'], {
    cwd: dir,
    stdio: 'inherit',
  });
  return dir;
}

async function upgrade(
  cluster: Cluster,
  kits: Kits,
  release: string,
  backend: string[],
  layout: readonly (readonly string[])[],
) {
  const old = { main: join(release, 'services/cli/main.ts') };
  const admin = ['--kubeconfig', cluster.kubeconfig];
  const command = async (args: string[], options?: typeof old): Promise<void> => {
    const { code, stdout, stderr } = await cli([...args, ...admin], options);
    assert.equal(code, 0, stdout + stderr);
  };
  const all: Instance[] = [];
  const serve = async (roles: readonly string[], main: string): Promise<Instance> => {
    all.push(await startEvenkeel(['serve', ...roles, ...admin, ...backend, '--lease', '10s'], { main }));
    return all.at(-1)!;
  };
  const widgets = '/apis/example.com/v1/namespaces/default/widgets';
  const create = (name: string) =>
    cluster.api('POST', widgets, {
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      metadata: { name },
      spec: { message: name },
    });
  const converged = () =>
    waitFor(async () => {
      const children = (await cluster.get('/api/v1/namespaces/default/configmaps')).items;
      for (const { metadata, spec } of (await cluster.get(widgets)).items) {
        const child = children.find((each: any) => each.metadata.name === metadata.name);
        assert.equal(child?.data.message, spec.message, metadata.name);
      }
      return true;
    });
  let edits = 0;
  /** Edits flow throughout, and all of them must be done before the next step, which could hide a lost one. */
  const underLoad = async (step: () => Promise<unknown>): Promise<void> => {
    let over = false;
    const done = step().finally(() => (over = true));
    for (let after = 0; after < WIDGETS; after += Number(over), await sleep(EDIT_EVERY_MS)) {
      // Afterwards only new objects, so that no later edit makes up for one that was lost.
      if (over) await create(`new-${++edits}`);
      else await cluster.api('PATCH', `${widgets}/w-${++edits % WIDGETS}`, { spec: { message: `edit ${edits}` } });
    }
    await done;
    await converged();
  };

  try {
    await command(['install'], old);
    const replicas = [];
    for (const roles of layout) replicas.push(await serve(roles, old.main));
    await command(['deploy', join(release, 'functions/widget')], old);
    await Promise.all(['still', ...Array.from({ length: WIDGETS }, (_, n) => `w-${n}`)].map(create));
    await converged();
    await command(['deploy', KIT_FUNCTION], old);
    await kits.create();
    const facts = async () => {
      const { metadata, status } = await cluster.get(
        `/apis/evenkeel.dev/v1/namespaces/${SYSTEM}/reconcilefunctions/widget`,
      );
      const why: any = await (
        await fetch(`${replicas.at(-1)!.url}/api/v1/why?function=widget&key=default/still`)
      ).json();
      const ready = status.conditions.find(({ type }: any) => type === 'Ready').status;
      const runs = why.runs.map(({ at, writes }: any) => ({ at, writes }));
      return { generation: metadata.generation, revision: status.revision, ready, state: why.state, runs };
    };
    const before = await waitFor(async () => {
      const [first, second] = [await facts(), await sleep(1500).then(facts)];
      assert.deepEqual(first, second);
      return first.runs.length > 0 && first;
    });

    await underLoad(() => command(['install']));
    for (const [index, roles] of layout.entries()) {
      await underLoad(async () => {
        const leaving = replicas[index]!;
        replicas[index] = await serve(roles, MAIN);
        assert.equal(await leaving.stop(), 0, 'the exit code of the old replica');
      });
      await kits.expectNoWrites();
    }
    await kits.expectStillOwned();

    await waitFor(async () => (assert.deepEqual(await facts(), before), true));
    const verdict = async () => ((await (await fetch(`${replicas.at(-1)!.url}/api/v1/status`)).json()) as any).verdict;
    await waitFor(async () => (assert.equal((await verdict()).state, 'healthy'), true));
    const bad = all.flatMap(({ logs }) => logs).filter(({ level, msg }) => level === 'error' || /rebuilding/.test(msg));
    assert.deepEqual(bad, []);
    return edits;
  } finally {
    await Promise.all(all.map((replica) => replica.stop('SIGKILL')));
  }
}

const { from } = new Command('npm run upgrade --')
  .option('--from <commit>', 'the release to start from', LAST_RELEASE)
  .parse()
  .opts();
const release = checkOut(from);
for (const { mode, replicas } of LAYOUTS) {
  const audit = await scratchFolder('audit');
  const [cluster, backends] = await Promise.all([
    startCluster({ apiServerArgs: auditFlags(audit.path) }),
    startBackends(),
  ]);
  try {
    const kits = new Kits(cluster, audit.path);
    const changes = await upgrade(cluster, kits, release, backends.flags(mode), replicas);
    console.log(`${mode}, ${replicas.length} replicas: ${changes} changes, none lost; same revision; history kept`);
    console.log(`  Children that ${from} made are still their functions' own, and the upgrade writes to none of them`);
  } finally {
    await Promise.all([cluster.stop(), backends.stop()]);
    await audit.remove();
  }
}
