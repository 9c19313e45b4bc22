import type { Replica } from '../contender.ts';
import type { Scenario } from '../scenario.ts';
import { publisher, ROOT_CA } from './root-ca.ts';

export default {
  title: () => 'kill -9 of the leader of two, until a new namespace has its ConfigMap',
  contenders: ['go', 'distributed'],
  targets: [{ figure: 'failover, s', against: 'go', distributed: 1 }],
  async trial(contender, { rig }) {
    const publish = await publisher(contender, rig);
    let leader = await contender.start(ROOT_CA);
    await publish();
    await contender.start(ROOT_CA);

    if (contender.isEvenkeel) {
      // Each takes one of the two sources. The one to kill is the one that then watches namespaces.
      const live = async (replica: Replica): Promise<string[]> =>
        (await contender.metrics([replica])).match(/^evenkeel_source_state.*state="live".* 1$/gm) ?? [];
      const shared = async (): Promise<boolean> => {
        const led = await Promise.all(contender.replicas.map(live));
        leader = contender.replicas[led.findIndex(([source]) => source?.includes('kind="Namespace"'))]!;
        return leader && led.every(({ length }) => length === 1);
      };
      await contender.until(shared, 'an even spread of sources', 100);
    }
    await publish();
    await contender.settle();

    contender.replicas = contender.replicas.filter((replica) => replica !== leader);
    const [cpu, killedAt] = [contender.cpuSeconds(), performance.now()];
    await leader.stop('SIGKILL');
    const ms = performance.now() - killedAt + (await publish());
    return {
      'failover, s': ms / 1000,
      "survivors' CPU, s": contender.cpuSeconds() - cpu,
      "survivors' memory, MiB": contender.memoryMb(),
    };
  },
} satisfies Scenario;
