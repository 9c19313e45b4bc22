import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { scratchFolder } from '../../../lib/control-plane/server-process.ts';
import { functionFile } from '../contender.ts';
import { total } from '../metrics.ts';
import type { Figures, Scenario } from '../scenario.ts';
import { paced } from './latency.ts';

const NOISES = ['applies', 'live gets', 'lists', 'log lines', 'printed lines', 'huge arguments'];

export default {
  title: ({ size }) => `${size(100)} edits at 20 a second, beside a function that does its worst`,
  contenders: ['embedded', 'distributed'],
  targets: NOISES.map((noise) => ({ figure: `p50 beside ${noise}, over alone`, embedded: 2, distributed: 2 })),
  async trial(contender, { rig, size }) {
    const count = size(100);
    const folder = await scratchFolder('noise');
    const file = join(folder.path, 'noise');
    await rig.seed(count);
    await rig.cluster.api('POST', '/api/v1/namespaces', { metadata: { name: 'ca-noise' } });
    await contender.start({ functions: functionFile('noisy'), env: { NOISE: file } });
    await contender.settle(count);
    const seen = await rig.sightings();
    const isNoisy = async (): Promise<boolean> =>
      total(await contender.metrics(), 'controller_runtime_active_workers', /"noisy"/) > 0;

    /** The median beside this noise, or with '', alone. */
    const p50 = async (noise: string): Promise<number> => {
      await writeFile(file, noise);
      await rig.cluster.api('PATCH', '/api/v1/namespaces/ca-noise', { metadata: { annotations: { noise } } });
      if (noise) await contender.until(isNoisy, 'the noise');
      let [next, done] = [0, 0];
      const figures = await paced(contender, count, async () => {
        const { message, sentAt } = await rig.edit(next++);
        await contender.until(() => seen.has(message), 'the changed child', 100);
        if (++done === count) {
          assert.equal(await isNoisy(), noise !== '', 'the noise lasted');
          await writeFile(file, '');
        }
        return seen.get(message)! - sentAt;
      });
      return figures['p50, ms']!;
    };

    const before = await p50('');
    const beside: number[] = [];
    for (const noise of NOISES) beside.push(await p50(noise));
    const alone = (before + (await p50(''))) / 2;
    await rig.verify(count);
    await folder.remove();
    const figures: Figures = { 'p50 alone, ms': alone };
    NOISES.forEach((noise, index) => (figures[`p50 beside ${noise}, over alone`] = beside[index]! / alone));
    return figures;
  },
} satisfies Scenario;
