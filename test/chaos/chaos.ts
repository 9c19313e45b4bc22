import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT } from '../support/evenkeel.ts';
import { waitFor } from '../support/wait.ts';
import { checkConvergence, checkOneAtATime, checkReadYourWrites, type Violation } from './checker.ts';
import { planRounds, type Fault } from './plan.ts';
import { now, readRuns, type Run } from './records.ts';
import { Rig, type RigOptions, type Servers } from './rig.ts';
import { collections, KEYS, Workload } from './workload.ts';

export interface ChaosOptions extends Pick<RigOptions, 'mode' | 'broken'> {
  seed: number;
  /** Time under load. Waiting for convergence after each round comes on top. */
  durationMs: number;
  /** How long convergence may take once a round's faults are over. */
  patienceMs?: number;
}

export interface Outcome {
  violations: Violation[];
  faults: Fault[];
  runs: Run[];
  /** One line for a pass. For a failure, also the fault timeline and the runs of the keys at fault. */
  report: string;
  /** Holds the records and logs, and is kept only after a failure. */
  dir: string;
}

const SHOWN = { violations: 3, runs: 12 };

/**
 * Rounds of load and faults. Convergence is checked after each one, because later edits, and above all a later wipe of
 * Redis, run keys again and would hide a wake-up that was lost. A run that is broken on purpose has no faults.
 */
export async function runChaos(servers: Servers, options: ChaosOptions): Promise<Outcome> {
  const { seed, mode, durationMs, broken, patienceMs = 90_000 } = options;
  const { cluster } = servers;
  const namespace = await cluster.namespace();
  const dir = join(ROOT, '.cache/chaos', `seed-${seed}-${mode}-${namespace}`);
  await mkdir(dir, { recursive: true });
  const origin = { monotonic: now(), wall: Date.now() };
  const workload = new Workload(cluster, namespace, seed, broken === 'stripped-finalizer');
  const rig = await Rig.create(servers, { mode, namespace, dir, broken });

  const unconverged = async (): Promise<Violation[]> => {
    const lists = Object.values(collections(namespace)).map(async (path) => (await cluster.api('GET', path)).items);
    const [items, inputs, ...children] = await Promise.all(lists);
    return checkConvergence({ items, inputs, children: children.flat() }, readRuns(dir));
  };
  const converge = async (): Promise<Violation[]> => {
    for (const deadline = now() + patienceMs; ; await sleep(250)) {
      const left = await unconverged();
      if (left.length === 0 || now() > deadline) return left;
    }
  };

  let violations: Violation[] = [];
  try {
    await rig.start();
    await waitFor(() => workload.populate().then(() => true), { what: 'the CRDs to be served' });
    await waitFor(() => new Set(readRuns(dir).map(({ key }) => key)).size === KEYS, { what: 'a run of every key' });
    for (const { loadMs, faults } of planRounds(seed, durationMs, mode)) {
      await Promise.all([workload.run(loadMs), ...(broken ? [] : faults.map((fault) => rig.inject(fault)))]);
      violations = await converge();
      if (violations.length > 0) break;
    }
  } finally {
    await rig.stop();
  }

  const { faults, crashes } = rig;
  const runs = readRuns(dir);
  const [overlaps, reads] = [checkOneAtATime(runs, faults), checkReadYourWrites(runs, faults, workload.deletions)];
  violations.push(...overlaps.violations, ...reads.violations);
  violations.push(...crashes.map((detail): Violation => ({ guarantee: 'stays-up', key: '', detail })));

  const time = (at: number): string => new Date(origin.wall + at - origin.monotonic).toISOString().slice(11, 23);
  let report =
    `seed ${seed} (${mode}): ${violations.length === 0 ? 'passed' : `FAILED with ${violations.length} violations`}; ` +
    `${faults.length} faults, ${workload.changes} changes, ${runs.length} runs; ` +
    `excused by a lost lock: ${overlaps.excused} overlaps, ${reads.excused} reads`;
  if (violations.length === 0) await rm(dir, { recursive: true });
  else {
    report = [
      report,
      `Again: npm run chaos -- --seed ${seed} --mode ${mode} --duration ${durationMs}ms${broken ? ` --break ${broken}` : ''}`,
      'Faults (UTC):',
      ...faults.map(({ start, end, kind, replica }) => `  ${time(start)} to ${time(end)} ${kind} ${replica ?? ''}`),
      ...violations.slice(0, SHOWN.violations).flatMap((violation) => explain(violation, runs, time)),
      `Records and logs: ${dir}`,
    ].join('\n');
    await writeFile(join(dir, 'report.txt'), `${report}\n\n${violations.map((v) => JSON.stringify(v)).join('\n')}\n`);
  }
  return { violations, faults, runs, report, dir };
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
