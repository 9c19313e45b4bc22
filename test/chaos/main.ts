import { Command, InvalidArgumentError, Option } from 'commander';
import { parseDuration } from '../../lib/base/duration.ts';
import { messageOf } from '../../lib/base/errors.ts';
import { runChaos } from './chaos.ts';
import { startChurn, type Footprint } from './churn.ts';
import type { ChaosMode } from './plan.ts';
import { BREAKS, startServers, type Servers } from './rig.ts';
import { runShipping } from './shipping.ts';

interface Flags {
  seed: number[];
  duration: number;
  mode?: ChaosMode;
  break?: (typeof BREAKS)[number];
  churn?: number;
  size?: number;
  shipping?: boolean;
}

const MIB = 2 ** 20;

function seeds(text: string): number[] {
  const [, first, last = first] = /^(\d{1,9})(?:-(\d{1,9}))?$/.exec(text) ?? [];
  const length = Number(last) - Number(first) + 1;
  if (!(length >= 1 && length <= 10_000)) throw new InvalidArgumentError('Give a number, or a range such as 1-20.');
  return Array.from({ length }, (_, index) => Number(first) + index);
}

function count(text: string): number {
  if (!/^[1-9]\d*00$/.test(text)) throw new InvalidArgumentError('Give a multiple of 100.');
  return Number(text);
}

function duration(text: string): number {
  try {
    const ms = parseDuration(text, '--duration');
    if (ms <= 0) throw new Error('Give a duration above zero.');
    return ms;
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

async function chaos(servers: Servers, flags: Flags): Promise<boolean> {
  const failed: number[] = [];
  for (const seed of flags.seed) {
    const mode = flags.mode ?? (seed % 2 === 1 ? 'nats' : 'redis');
    if (flags.shipping) {
      const violations = await runShipping(servers, { seed, mode });
      console.log(`seed ${seed} (${mode}): ${violations.length === 0 ? 'passed' : `FAILED: ${violations.join('\n')}`}`);
      if (violations.length > 0) failed.push(seed);
      continue;
    }
    const broken = flags.break && { broken: flags.break, patienceMs: 10_000 };
    const { violations, report } = await runChaos(servers, { seed, mode, durationMs: flags.duration, ...broken });
    console.log(report);
    if (violations.length > 0) failed.push(seed);
  }
  console.log(failed.length > 0 ? `Failed seeds: ${failed.join(', ')}` : `Seeds passed: ${flags.seed.length}`);
  return failed.length === 0;
}

async function churn(servers: Servers, mode: ChaosMode, objects: number): Promise<boolean> {
  const load = await startChurn(servers, mode);
  try {
    const start = await load.baseline();
    const row = async (footprint: Footprint) => ({ ...footprint, retainedBytes: await load.retainedBytes() });
    const rows: Record<string, Footprint & { retainedBytes: number }> = { start: await row(start) };
    const tenth = Math.ceil(objects / 1000) * 100;
    for (let done = 0; done < objects;) {
      const step = Math.min(tenth, objects - done);
      await load.comeAndGo(step);
      rows[`after ${(done += step)}`] = await row(await load.backTo(start));
    }
    // The first half is left for code to be compiled, and for heaps and bounded caches to reach their size.
    const steps = Object.values(rows);
    const [middle, end] = [steps[Math.floor((steps.length - 1) / 2)]!, steps.at(-1)!];
    const grown = [
      end.redisBytes > start.redisBytes + 2 * MIB && 'Redis',
      end.retainedBytes > middle.retainedBytes + 2 * MIB && "the replica's heap",
      end.residentBytes > middle.residentBytes * 1.25 && 'resident memory',
    ].filter(Boolean);
    const passed = grown.length === 0;
    console.table(rows);
    console.log(passed ? 'Nothing is left behind' : `FAILED: ${grown.join(' and ')} kept growing`);
    return passed;
  } finally {
    await load.stop();
  }
}

async function size(servers: Servers, mode: ChaosMode, objects: number): Promise<boolean> {
  const load = await startChurn(servers, mode);
  try {
    const start = await load.baseline();
    await load.create(objects);
    const full = await load.footprint();
    console.table({ start, full });
    console.log(`Redis bytes per 1 kB primary: ${Math.round((full.redisBytes - start.redisBytes) / objects)}`);
    return true;
  } finally {
    await load.stop();
  }
}

const flags = new Command('npm run chaos --')
  .description(
    'Runs three replicas on throwaway servers under seeded faults, updates and deletions, and checks the guarantees.',
  )
  .addOption(new Option('--seed <n>', 'a seed, or a range such as 1-20').argParser(seeds).default([1], '1'))
  .addOption(new Option('--duration <time>', 'time under load, per seed').argParser(duration).default(30_000, '30s'))
  .addOption(new Option('--mode <mode>', 'default: nats for odd seeds, redis for even').choices(['redis', 'nats']))
  .addOption(new Option('--break <how>', 'break a guarantee on purpose, to see the checker fail').choices(BREAKS))
  .option('--shipping', 'instead: kill replicas and wipe Redis during careful starts, a rollback and a pause')
  .option('--churn <objects>', 'instead: let this many objects come and go, and check that nothing is left', count)
  .option('--size <objects>', "instead: keep this many objects, and print Redis's memory for each", count)
  .parse()
  .opts<Flags>();

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130));
const servers = await startServers();
try {
  const mode = flags.mode ?? 'nats';
  const passed = flags.churn
    ? await churn(servers, mode, flags.churn)
    : await (flags.size ? size(servers, mode, flags.size) : chaos(servers, flags));
  process.exitCode = passed ? 0 : 1;
} finally {
  await servers.stop();
}
