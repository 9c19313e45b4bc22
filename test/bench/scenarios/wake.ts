import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { median, type Scenario } from '../scenario.ts';

/** The time until a new Node process runs its first line. */
async function bareStart(): Promise<number> {
  const began = performance.now();
  const child = spawn(process.execPath, ['-e', 'fs.writeSync(1, ".")'], { env: {} });
  const [spoke] = await Promise.all([once(child.stdout, 'data').then(() => performance.now()), once(child, 'exit')]);
  return spoke - began;
}

export default {
  title: ({ size }) => `edit to child changed when the function has no process, ${size(5)} times`,
  contenders: ['embedded', 'distributed'],
  targets: [{ figure: 'cold less warm, against a bare start', embedded: 2, distributed: 2 }],
  async trial(contender, { rig, size }) {
    await rig.seed(2);
    await contender.start({ flags: ['--idle-timeout', '300ms'] });
    await contender.settle(2);
    const seen = await rig.sightings();
    const edit = async (index: number): Promise<number> => {
      const { message, sentAt } = await rig.edit(index);
      await contender.until(() => seen.has(message), 'the changed child');
      return seen.get(message)! - sentAt;
    };

    const [bare, cold, warm, cpu]: number[][] = [[], [], [], []];
    while (cold.length < size(5)) {
      await contender.until(() => !contender.processes().some(({ isFunction }) => isFunction), 'scale to zero', 50);
      bare.push(await bareStart());
      const before = contender.cpuSeconds();
      cold.push(await edit(0));
      cpu.push(contender.cpuSeconds() - before);
      warm.push(await edit(1));
    }
    await contender.settle();
    await rig.verify(2);
    return {
      'cold less warm, against a bare start': (median(cold) - median(warm)) / median(bare),
      'cold, ms': median(cold),
      'warm, ms': median(warm),
      'bare Node start, ms': median(bare),
      'CPU of a cold edit, s': median(cpu),
    };
  },
} satisfies Scenario;
