import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { redisCommand } from '../../support/inspect-servers.ts';
import { functionFile, type Contender } from '../contender.ts';
import { total } from '../metrics.ts';
import { widget } from '../objects.ts';
import { bothWays, type Bench, type Scenario } from '../scenario.ts';

const CONCURRENCY = 16;
const NAMESPACES = 100;
const KEYS = 'example.com/widgets/';

/** A burst of new Widgets waits, in one namespace or spread over many. Then one more comes, in a namespace of its own. */
async function burst(contender: Contender, { rig, size }: Bench, namespaces: number) {
  const [count, JOURNAL] = [size(10_000, 500), join(rig.cluster.dir, 'journal')];
  const journal = (): string[][] => (readFileSync(JOURNAL, 'utf8').match(/.+/g) ?? []).map((line) => line.split(' '));
  const queued = async (): Promise<number> => total(await contender.metrics(), 'workqueue_adds_total');
  // One revision each, as from an API server. A watch that is cut within a shared one would resume past the rest of it.
  const put = async (namespace: string, indexes: number[]): Promise<void> => {
    const widgets = indexes.map((index) => widget(index));
    for (const { metadata } of widgets) metadata.namespace = namespace;
    while (widgets.length > 0) {
      await Promise.all(widgets.splice(0, 32).map((one) => rig.etcd.put(`${KEYS}${namespace}/`, [one])));
    }
  };
  const commands = async (): Promise<number> =>
    contender.redis
      ? Number(/total_commands_processed:(\d+)/.exec(await redisCommand(contender.redis.url, 'INFO'))![1])
      : 0;

  rmSync(JOURNAL, { force: true });
  await contender.start({ functions: functionFile('slow'), env: { JOURNAL } });
  await contender.settle();
  const before = { cpu: contender.cpuSeconds(), commands: await commands() };
  const all = Array.from({ length: count }, (_, index) => index);
  for (const [n, indexes] of Map.groupBy(all, (index) => index % namespaces)) await put(`ca-${n}`, indexes);
  await contender.until(async () => (await queued()) >= count, 'the whole burst in the queue', 200);
  await put('ca-other', [count]);
  await contender.until(async () => (await queued()) > count, 'the edit in the queue', 200);

  // No run ends before the journal is there, so the edit has waited for all that began before it.
  writeFileSync(JOURNAL, '');
  await contender.settle(count + 1);
  const used = { cpu: contender.cpuSeconds() - before.cpu, commands: (await commands()) - before.commands };
  const order = journal().sort((a, b) => Number(a[2]) - Number(b[2]));
  const ahead = order.findIndex(([name]) => name === widget(count).metadata.name);
  if (ahead < 0) throw new Error('The edit was never run.');
  await contender.stop();
  await rig.etcd.remove(`${KEYS}ca-`);
  const left = async () =>
    (await rig.cluster.api('GET', '/apis/example.com/v1/widgets?resourceVersion=0')).items.length;
  await contender.until(async () => (await left()) === 0, 'no Widgets', 500);
  return { cpu: used.cpu, commands: used.commands / count, rounds: ahead / CONCURRENCY };
}

export default {
  title: ({ size }) => `one edit behind ${size(10_000, 500)} waiting keys of a 100 ms handler`,
  contenders: ['embedded', 'distributed'],
  targets: [
    { figure: 'rounds before the edit', embedded: 3, distributed: 3 },
    { figure: `CPU, ${NAMESPACES} namespaces against 1`, embedded: 1.05, distributed: 1.05 },
  ],
  async trial(contender, bench, round) {
    const [one, many] = await bothWays(
      round,
      () => burst(contender, bench, 1),
      () => burst(contender, bench, NAMESPACES),
    );
    return {
      'rounds before the edit': one.rounds,
      [`CPU, ${NAMESPACES} namespaces against 1`]: many.cpu / one.cpu,
      'CPU, 1 namespace, s': one.cpu,
      [`CPU, ${NAMESPACES} namespaces, s`]: many.cpu,
      ...(contender.name !== 'embedded' && { 'Redis commands per run': one.commands }),
    };
  },
} satisfies Scenario;
