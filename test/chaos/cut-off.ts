import { setTimeout as sleep } from 'node:timers/promises';
import { checkVerdict, type Sample, type Violation } from './checker.ts';
import { REPLICAS, type PlannedCutOff } from './plan.ts';
import { now, type Run } from './records.ts';
import type { Rig } from './rig.ts';

const SAMPLE_MS = 250;

interface Parts {
  rig: Rig;
  load(): Promise<void>;
  /** Waits for convergence, and gives what is left when its patience ends. */
  converge(): Promise<Violation[]>;
  runs(): Run[];
}

/**
 * Cuts one replica off from one server, with no other fault. The cut ends only once its peers have done all the work,
 * and meanwhile one of them is asked for its verdict.
 */
export function judgeCutOff(planned: PlannedCutOff, { rig, load, converge, runs }: Parts): Promise<Violation[]> {
  return rig.whileCutOff(planned, async () => {
    await load();
    const samples: Sample[] = [];
    let left: Violation[] | undefined;
    const converging = converge().then((violations) => (left = violations));
    while (!left) {
      samples.push({ state: await rig.verdictOf((planned.replica + 1) % REPLICAS), at: now() });
      await Promise.race([converging, sleep(SAMPLE_MS)]);
    }
    const during = ` (while replica ${planned.replica} had lost ${planned.server} by ${planned.how})`;
    return [...left, ...checkVerdict(samples, runs())].map((each) => ({ ...each, detail: each.detail + during }));
  });
}
