import { setTimeout as sleep } from 'node:timers/promises';
import type { Contender } from '../contender.ts';
import { quantile, type Figures, type Scenario } from '../scenario.ts';

const INTERVAL_MS = 50;

/** Makes 20 changes a second, whether or not the earlier ones are done. `change` gives its own latency. */
export async function paced(contender: Contender, count: number, change: () => Promise<number>): Promise<Figures> {
  const [cpu, began] = [contender.cpuSeconds(), performance.now()];
  const changes = Array.from({ length: count }, (_, index) => sleep(index * INTERVAL_MS).then(change));
  const latencies = await Promise.all(changes);
  const seconds = (performance.now() - began) / 1000;
  await contender.settle();
  return {
    'p50, ms': quantile(latencies, 0.5),
    'p99, ms': quantile(latencies, 0.99),
    'wall, s': seconds,
    'CPU, s': contender.cpuSeconds() - cpu,
    'memory, MiB': contender.memoryMb(),
  };
}

export default {
  title: ({ size }) => `edit to child changed, ${size(200)} edits at 20 a second`,
  contenders: ['baseline', 'embedded', 'distributed'],
  targets: [
    { figure: 'p50, ms', against: 'baseline', embedded: 0.9, distributed: 1.2 },
    { figure: 'p99, ms', against: 'baseline', embedded: 0.9, distributed: 1.2 },
    { figure: 'writes per edit', embedded: 2, distributed: 2 },
  ],
  async trial(contender, { rig, size }) {
    const count = size(200);
    // Converging them first warms up the code that writes.
    await rig.seed(count);
    await contender.start();
    await contender.settle(count);
    const seen = await rig.sightings();
    const requests = await rig.countRequests();
    let next = 0;
    const figures = await paced(contender, count, async () => {
      const { message, sentAt } = await rig.edit(next++);
      await contender.until(() => seen.has(message), 'the changed child', 100);
      return seen.get(message)! - sentAt;
    });
    const { writes, reads } = await requests();
    await rig.verify(count);
    return { ...figures, 'writes per edit': writes / count, reads };
  },
} satisfies Scenario;
