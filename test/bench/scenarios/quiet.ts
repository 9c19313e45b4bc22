import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { writeFiles } from '../../support/evenkeel.ts';
import { functionFile } from '../contender.ts';
import { total } from '../metrics.ts';
import type { Scenario } from '../scenario.ts';

const FUNCTIONS = 10;

export default {
  title: ({ size }) => `${FUNCTIONS} functions on ${2 * FUNCTIONS * size(10)} sources, with nothing to do`,
  contenders: ['embedded', 'distributed'],
  rounds: 1,
  targets: [{ figure: 'Redis commands a second', distributed: 300 }],
  async trial(contender, { rig, size }) {
    const text = `import { defineFunction } from 'evenkeel';
      import { ConfigMap } from 'evenkeel/kinds';
      import { Widget } from ${JSON.stringify(functionFile('widget'))};
      export default Array.from({ length: ${FUNCTIONS} }, (_, f) => {
        const namespaces = Array.from({ length: ${size(10)} }, (_, n) => 'quiet-' + f + '-' + n);
        return defineFunction({ name: 'quiet-' + f, for: { resource: Widget, namespaces }, owns: [{ resource: ConfigMap, namespaces }], reconcile() {} });
      });`;
    await contender.start({ functions: await writeFiles(join(rig.cluster.dir, 'quiet'), { 'quiet.ts': text }) });
    await contender.settle();
    assert.equal(total(await contender.metrics(), 'evenkeel_source_synced'), 2 * FUNCTIONS * size(10), 'sources');
    await sleep(size(3000));
    // Long enough for every watch to end and be opened again.
    const seconds = size(60, 2);
    const [cpu, commands] = [contender.cpuSeconds(), await contender.redisCommands()];
    await sleep(1000 * seconds);
    return {
      'CPU, % of a core': (100 * (contender.cpuSeconds() - cpu)) / seconds,
      ...(contender.redis && { 'Redis commands a second': ((await contender.redisCommands()) - commands) / seconds }),
      'memory, MiB': contender.memoryMb(),
    };
  },
} satisfies Scenario;
