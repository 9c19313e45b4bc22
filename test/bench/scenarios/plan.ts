import assert from 'node:assert/strict';
import { functionFile } from '../contender.ts';
import { CHILD_KEYS } from '../rig.ts';
import { bothWays, type Scenario } from '../scenario.ts';
import { converge } from './converge.ts';

export default {
  title: ({ size }) => `planning ${size(2000)} new Widgets, and converging them`,
  contenders: ['embedded'],
  targets: [{ figure: 'planning against converging', embedded: 1 }],
  async trial(contender, { rig, size }, round) {
    const count = size(2000);
    const plan = async (): Promise<number> => {
      await rig.clear();
      await rig.seed(count);
      const began = performance.now();
      const printed = await contender.finish(['plan', functionFile('widget')]);
      const seconds = (performance.now() - began) / 1000;
      // Once a trial of `split` has installed the platform, the plan also has the roles that a deploy would make.
      const created = count + (printed.match(/^# create .*, by deploy$/gm)?.length ?? 0);
      assert.match(
        printed,
        new RegExp(`Plan: ${created} to create, ${count} to change, 0 to delete\\. Ran ${count} key`),
      );
      assert.ok(!(await rig.etcd.any(CHILD_KEYS)), 'the plan made a child');
      return seconds;
    };
    const run = async (): Promise<number> => {
      await rig.clear();
      const figures = await converge(contender, rig, count);
      await contender.stopReplicas();
      return figures['wall from launch, s']!;
    };
    const [planning, converging] = await bothWays(round, plan, run);
    return {
      'planning, s': planning,
      'converging, s': converging,
      'planning against converging': planning / converging,
    };
  },
} satisfies Scenario;
