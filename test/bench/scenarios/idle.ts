import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { writeFiles } from '../../support/evenkeel.ts';
import { functionFile, type Contender } from '../contender.ts';
import { bothWays, type Bench, type Scenario } from '../scenario.ts';

async function idle(contender: Contender, { rig, size }: Bench, count: number) {
  const files = Array.from({ length: count }, (_, index) => [
    `idle-${index}.ts`,
    `import { widgetFunction } from ${JSON.stringify(functionFile('widget'))};\n` +
      `export default widgetFunction('idle-${index}');\n`,
  ]);
  const functions = await writeFiles(join(rig.cluster.dir, `idle-${count}`), Object.fromEntries(files));
  const requests = await rig.countRequests();
  const { launchedAt, readyAt } = await contender.start({ functions });
  await contender.settle();
  const [cpu, idleMs] = [contender.cpuSeconds(), size(2000, 200)];
  await sleep(idleMs);
  const used = { cpu: ((contender.cpuSeconds() - cpu) / idleMs) * 100_000, memory: contender.memoryMb() };
  const serving = (await contender.metrics()).match(/^controller_runtime_max_concurrent_reconciles/gm);
  assert.equal(serving?.length, count, 'functions being served');
  const { watches } = await requests();
  assert(watches >= 2, 'Widgets and ConfigMaps are watched');
  await contender.stop();
  return { ...used, watches, readyMs: readyAt! - launchedAt };
}

export default {
  title: ({ size }) => `${1 + size(40, 2)} idle functions against 1, on the same kinds`,
  contenders: ['embedded', 'distributed'],
  targets: [
    { figure: 'memory per function, MB', embedded: 2, distributed: 2 },
    { figure: 'extra watches', embedded: 0, distributed: 0 },
  ],
  async trial(contender, bench, round) {
    const more = bench.size(40, 2);
    const [one, many] = await bothWays(
      round,
      () => idle(contender, bench, 1),
      () => idle(contender, bench, 1 + more),
    );
    return {
      'memory per function, MB': ((many.memory - one.memory) * 2 ** 20) / 1e6 / more,
      'extra watches': many.watches - one.watches,
      'idle CPU per function, % of a core': (many.cpu - one.cpu) / more,
      'start-up per function, ms': (many.readyMs - one.readyMs) / more,
      'memory with one function, MiB': one.memory,
    };
  },
} satisfies Scenario;
