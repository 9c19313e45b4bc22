import assert from 'node:assert/strict';
import { total } from '../metrics.ts';
import { widget } from '../objects.ts';
import type { Scenario } from '../scenario.ts';
import { NO_LEASES, SyntheticServer } from '../synthetic-server.ts';

export default {
  title: ({ size }) => `${size(100_000)} replayed status changes to ${size(1000)} Widgets`,
  contenders: ['lean', 'baseline', 'embedded', 'distributed'],
  targets: [{ figure: 'events per CPU second', against: 'baseline', atLeast: true, embedded: 1, distributed: 0.5 }],
  async trial(contender, { rig, size }) {
    const [widgets, events] = [size(1000), size(100_000)];
    const server = new SyntheticServer(widgets);
    for (let beat = 0; beat < events; beat++) {
      server.record({ ...widget(beat % widgets, true), status: { observedGeneration: 1, beat } });
    }
    // One real edit ends the stream: its write shows that all before it was read.
    const edited = widget(0, true);
    edited.metadata.generation++;
    edited.spec.message = 'the end';
    server.record(edited);

    try {
      const kubeconfig = await rig.cluster.kubeconfigFor({ server: await server.listen() });
      await contender.start({ kubeconfig, flags: NO_LEASES });
      await contender.settle(widgets);
      const dropped = async (): Promise<number> => total(await contender.metrics(), 'evenkeel_events_dropped_total');
      const before = { dropped: await dropped(), runs: await contender.runs(), cpu: contender.cpuSeconds() };
      const sharesBefore = contender.cpuShares();
      const began = performance.now();
      server.replay();
      const doneAt = await contender.until(() => server.writes.length >= 2, 'the last edit');
      const [cpu, memory] = [contender.cpuSeconds() - before.cpu, contender.memoryMb()];
      const shares = Object.entries(contender.cpuShares()).map(([part, spent]) => [part, spent - sharesBefore[part]!]);
      await contender.settle();
      assert.equal(server.writes[0].data.message, 'the end');
      assert.equal((await dropped()) - before.dropped, events, 'events dropped');
      return {
        'events per CPU second': events / cpu,
        'wall, s': (doneAt - began) / 1000,
        'CPU, s': cpu,
        ...Object.fromEntries(shares),
        'memory, MiB': memory,
        runs: (await contender.runs()) - before.runs,
        writes: server.writes.length,
      };
    } finally {
      server.close();
    }
  },
} satisfies Scenario;
