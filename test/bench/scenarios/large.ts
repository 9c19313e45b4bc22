import assert from 'node:assert/strict';
import { functionFile, type Contender } from '../contender.ts';
import { total } from '../metrics.ts';
import { CHILDREN } from '../objects.ts';
import type { Rig } from '../rig.ts';
import type { Figures, Scenario } from '../scenario.ts';

const TEXT = 'x'.repeat(200_000);
/** What the chart gives ingest. */
const CHART_LIMIT_MB = 512;

/** Adds ConfigMaps until there are `count`, and has a new replica sync and run them all. */
async function sync(contender: Contender, rig: Rig, have: number, count: number): Promise<Figures> {
  for (let n = have; n < count; n++) {
    await rig.cluster.api('POST', CHILDREN, { metadata: { name: `large-${n}` }, data: { text: TEXT } });
  }
  const { launchedAt, pid } = await contender.launch({ functions: functionFile('sizes') });
  let peak = 0;
  const sample = (): unknown =>
    (peak = Math.max(peak, contender.processes().find((each) => each.pid === pid)?.memoryMb ?? 0));
  const sampler = setInterval(sample, 100);
  try {
    await contender.until(() => contender.replicas[0]!.readyAt, 'its ready line');
    await contender.settle(count);
    const metrics = await contender.metrics();
    assert.equal(total(metrics, 'evenkeel_source_objects'), count, 'objects cached');
    assert.equal(total(metrics, 'evenkeel_failing_keys'), 0, 'objects that did not arrive whole');
    return { 'wall, s': (performance.now() - launchedAt) / 1000, 'replica, MiB': peak };
  } finally {
    clearInterval(sampler);
    await contender.stop();
  }
}

export default {
  title: ({ size }) => `${size(500)} (few) and ${10 * size(500)} (many) ConfigMaps of 200 kB`,
  contenders: ['distributed'],
  rounds: 1,
  targets: [
    { figure: 'few: replica, MiB', distributed: CHART_LIMIT_MB },
    { figure: 'many: replica, MiB', distributed: CHART_LIMIT_MB },
    { figure: 'growth of replica', distributed: 1.3 },
  ],
  async trial(contender, { rig, size }) {
    const few = await sync(contender, rig, 0, size(500));
    const many = await sync(contender, rig, size(500), 10 * size(500));
    const rows = Object.keys(few).flatMap((figure) => [
      [`few: ${figure}`, few[figure]],
      [`many: ${figure}`, many[figure]],
    ]);
    return { ...Object.fromEntries(rows), 'growth of replica': many['replica, MiB']! / few['replica, MiB']! };
  },
} satisfies Scenario;
