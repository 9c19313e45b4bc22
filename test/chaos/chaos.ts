import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT } from '../support/evenkeel.ts';
import { waitFor } from '../support/wait.ts';
import {
  checkChildren,
  checkChildrenAway,
  checkConvergence,
  checkNewDefaults,
  checkOneAtATime,
  checkReadYourWrites,
  checkSettled,
  type Snapshot,
  type Violation,
} from './checker.ts';
import { judgeCutOff } from './cut-off.ts';
import { Families, type Family } from './families.ts';
import { planRounds, UPDATES, type Fault, type PlannedDeletion } from './plan.ts';
import { now, readRuns, type Run } from './records.ts';
import { Rig, type RigOptions, type Servers } from './rig.ts';
import { checkTriggers, readHeard, Sender, type Accepted } from './triggers.ts';
import { awayFrom, collections, KEYS, STILL, Workload } from './workload.ts';

export interface ChaosOptions extends Pick<RigOptions, 'mode' | 'broken'> {
  seed: number;
  /** Time under load. Waiting for convergence after each round comes on top. */
  durationMs: number;
  /** How long convergence may take once a round's faults are over. */
  patienceMs?: number;
}

export interface Outcome {
  violations: Violation[];
  /** The updates are among them. */
  faults: Fault[];
  families: Family[];
  runs: Run[];
  triggers: Accepted[];
  /** One line for a pass. For a failure, also the fault timeline and the runs of the keys at fault. */
  report: string;
  /** Holds the records and logs, and is kept only after a failure. */
  dir: string;
}

const SHOWN = { violations: 3, runs: 12 };
/** How long no Item may change. Longer than a write takes to come back through the lagging watch and cause another. */
const SETTLE_MS = 500;
const CALM = { faults: [], updates: [], deletions: [], cutOff: undefined };

/**
 * Rounds of load, faults, updates and deletions. Convergence is checked after each one, because later edits, and above
 * all a later wipe of Redis, run keys again and would hide a wake-up that was lost. A run that is broken on purpose has
 * only the load.
 */
export async function runChaos(servers: Servers, options: ChaosOptions): Promise<Outcome> {
  const { seed, mode, durationMs, broken, patienceMs = 90_000 } = options;
  const { cluster } = servers;
  const namespace = await cluster.namespace();
  await cluster.api('POST', '/api/v1/namespaces', { metadata: { name: awayFrom(namespace) } });
  const dir = join(ROOT, '.cache/chaos', `seed-${seed}-${mode}-${namespace}`);
  await mkdir(dir, { recursive: true });
  const origin = { monotonic: now(), wall: Date.now() };
  const workload = new Workload(cluster, namespace, seed, broken === 'stripped-finalizer');
  const rig = await Rig.create(servers, { mode, namespace, dir, broken });

  const families = new Families(cluster, namespace, workload);
  const sender = new Sender(dir, () => rig.triggerUrls());

  const snapshot = async (): Promise<Snapshot> => {
    const lists = Object.values(collections(namespace)).map(async (path) => (await cluster.api('GET', path)).items);
    const [items, inputs, plain, guarded, away] = await Promise.all(lists);
    const { items: parts } = await cluster.api('GET', `/api/v1/namespaces/${namespace}/limitranges`);
    return { items, inputs, children: [...plain, ...guarded], parts, away };
  };
  const converge = async (): Promise<Violation[]> => {
    let before = await snapshot();
    for (const deadline = now() + patienceMs; ;) {
      await sleep(SETTLE_MS);
      const after = await snapshot();
      const left = [...checkConvergence(after, readRuns(dir), rig.revision), ...checkChildren(after, families.all)];
      left.push(...checkChildrenAway(after, families.all, rig.revision));
      left.push(...checkTriggers(sender.accepted, readHeard(dir)));
      if (left.length === 0) left.push(...checkSettled(before, after));
      if (left.length === 0 || now() > deadline) return left;
      before = after;
    }
  };
  /** Makes the primaries that the next round deletes, and judges all that came before it. */
  const pause = async (next: PlannedDeletion[] = []): Promise<Violation[]> => {
    await rig.renewCollector();
    for (const { name } of next) await waitFor(() => workload.create(name), { what: `${name} to be created` });
    const left = await converge();
    if (left.length === 0) await Promise.all(next.map(({ name }) => families.note(name)));
    return left;
  };

  let violations: Violation[] = [];
  try {
    await rig.start();
    await waitFor(() => workload.populate().then(() => true), { what: 'the CRDs to be served' });
    await waitFor(() => new Set(readRuns(dir).map(({ key }) => key)).size === KEYS, { what: 'a run of every key' });
    const rounds = planRounds(seed, durationMs, mode).map((round) => (broken ? { ...round, ...CALM } : round));
    if (broken) await rig.renewCollector();
    else {
      await Promise.all(STILL.map((name) => waitFor(() => families.note(name).then(() => true))));
      violations = await pause(rounds[0]!.deletions);
    }
    for (const [index, { loadMs, faults, updates, deletions, cutOff }] of rounds.entries()) {
      if (violations.length > 0) break;
      const round = Promise.all([
        workload.run(loadMs),
        ...faults.map((fault) => rig.inject(fault)),
        ...updates.map((update) => rig.update(update)),
        ...deletions.map((deletion) => families.delete(deletion)),
      ]);
      await (broken ? round : sender.during(round));
      violations = await pause(rounds[index + 1]?.deletions);
      if (!cutOff || violations.length > 0) continue;
      violations = await judgeCutOff(cutOff, {
        rig,
        load: () => workload.run(loadMs),
        converge,
        runs: () => readRuns(dir),
      });
    }
  } finally {
    await rig.stop();
  }

  const { faults, crashes } = rig;
  const runs = readRuns(dir);
  const [overlaps, reads] = [checkOneAtATime(runs, faults), checkReadYourWrites(runs, faults, workload.deletions)];
  violations.push(...overlaps.violations, ...reads.violations, ...checkNewDefaults(runs));
  violations.push(...crashes.map((detail): Violation => ({ guarantee: 'stays-up', key: '', detail })));

  const time = (at: number): string => new Date(origin.wall + at - origin.monotonic).toISOString().slice(11, 23);
  const updates = faults.filter(({ kind }) => UPDATES.some((each) => each === kind)).length;
  const deleted = families.all.filter((family) => family.deleted).length;
  const triggers = sender.accepted;
  let report =
    `seed ${seed} (${mode}): ${violations.length === 0 ? 'passed' : `FAILED with ${violations.length} violations`}; ` +
    `${faults.length - updates} faults, ${updates} updates, ${deleted} planned deletions, ${workload.changes} changes, ${runs.length} runs; ` +
    `${triggers.length} triggers, ${triggers.filter(({ duringRun }) => duringRun).length} of them during a run; ` +
    `excused by a lost lock: ${overlaps.excused} overlaps, ${reads.excused} reads`;
  if (violations.length === 0) await rm(dir, { recursive: true });
  else {
    report = [
      report,
      `Again: npm run chaos -- --seed ${seed} --mode ${mode} --duration ${durationMs}ms${broken ? ` --break ${broken}` : ''}`,
      'Faults and updates (UTC):',
      ...faults.map(({ start, end, kind, replica }) => `  ${time(start)} to ${time(end)} ${kind} ${replica ?? ''}`),
      ...violations.slice(0, SHOWN.violations).flatMap((violation) => explain(violation, runs, time)),
      `Records and logs: ${dir}`,
    ].join('\n');
    await writeFile(join(dir, 'report.txt'), `${report}\n\n${violations.map((v) => JSON.stringify(v)).join('\n')}\n`);
  }
  return { violations, faults, families: families.all, runs, triggers, report, dir };
}

/** The violation, and its key's runs up to the last one that it names. */
function explain({ guarantee, key, detail }: Violation, runs: Run[], time: (at: number) => string): string[] {
  const ofKey = runs.filter((run) => run.key === key);
  const upTo = ofKey.findLastIndex(({ id }) => detail.includes(` ${id} `)) + 1 || ofKey.length;
  const described = ofKey.slice(Math.max(0, upTo - SHOWN.runs), upTo).map(({ id, replica, start, end, lines }) => {
    const steps = lines.map((line) => {
      if (line.type === 'start') return `${line.handler} generation ${line.generation}`;
      if ('seen' in line) return `${line.type} ${line.object}@${line.seen.version ?? 'absent'}`;
      return (line.type === 'end' && line.error) || line.type;
    });
    return `  ${time(start)} to ${time(end)} run ${id} on replica ${replica}: ${steps.join(', ')}`;
  });
  return [`${guarantee} ${key}: ${detail}`, ...described];
}
