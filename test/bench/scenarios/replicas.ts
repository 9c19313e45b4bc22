import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { functionFile, type Contender } from '../contender.ts';
import { bothWays, type Bench, type Scenario } from '../scenario.ts';

async function work(contender: Contender, { rig, size }: Bench, replicas: number) {
  const [count, JOURNAL] = [size(4000, 256), join(rig.cluster.dir, 'journal')];
  const journal = (): string[][] => (readFileSync(JOURNAL, 'utf8').match(/.+/g) ?? []).map((line) => line.split(' '));
  const distinct = (column: number): number => new Set(journal().map((row) => row[column])).size;
  await rig.clear();
  await rig.seed(count);
  rmSync(JOURNAL, { force: true });
  for (let started = 0; started < replicas; started++) {
    await contender.start({ functions: functionFile('slow'), env: { JOURNAL } });
  }
  const processes = (): number => contender.processes().filter(({ isFunction }) => isFunction).length;
  await contender.until(() => processes() === replicas, 'a function process on every replica', 500);

  const cpu = contender.cpuSeconds();
  writeFileSync(JOURNAL, '');
  await contender.until(() => distinct(0) === count, 'a run of every Widget', 500);
  const rows = journal();
  const began = rows.reduce((least, row) => Math.min(least, Number(row[2])), Infinity);
  const seconds = (Number(rows.at(-1)![3]) - began) / 1000;
  const used = { rate: count / seconds, cpu: contender.cpuSeconds() - cpu, memory: contender.memoryMb() };
  await contender.stop();
  return { ...used, spare: rows.length - count };
}

export default {
  title: ({ size }) => `${size(4000, 256)} runs of a 100 ms handler`,
  contenders: ['distributed'],
  targets: [{ figure: '4 replicas against 1', atLeast: true, distributed: 3.6 }],
  async trial(contender, bench, round) {
    const [one, four] = await bothWays(
      round,
      () => work(contender, bench, 1),
      () => work(contender, bench, 4),
    );
    return {
      '4 replicas against 1': four.rate / one.rate,
      'runs a second, 1': one.rate,
      'runs a second, 4': four.rate,
      'CPU, 1, s': one.cpu,
      'CPU, 4, s': four.cpu,
      'memory, 1, MiB': one.memory,
      'memory, 4, MiB': four.memory,
      'spare runs': one.spare + four.spare,
    };
  },
} satisfies Scenario;
