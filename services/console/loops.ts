import { own } from '../../lib/base/json.ts';
import type { Inspection, KeyDetails } from '../../lib/store/inspection.ts';
import { HOT_LOOP_STREAK } from '../../lib/store/key-state.ts';
import { LOOPING_LIMIT, type ReplicaReport } from '../../lib/store/report.ts';
import type { FunctionStatus, Loop } from './answers.ts';

/** A key whose last write has not woken it within this time has left its loop. */
const ECHO_MS = 5000;

/** Whether the key is in a hot loop or a fight now, at whatever point of a round it is. */
export function loopOf({ state, running, causes }: KeyDetails, now: number): Loop | undefined {
  if (!state) return undefined;
  const { fight, streak = 0, putOff, history } = state;
  if (fight && fight.rounds >= HOT_LOOP_STREAK && now <= fight.until) return 'fight';
  const justRan = history[0] && now - history[0].at - history[0].durationMs < ECHO_MS;
  return streak >= HOT_LOOP_STREAK && (running || putOff || causes.length > 0 || justRan) ? 'hot-loop' : undefined;
}

/** Runners name the keys that they have seen loop. Each is checked, since another runner may have run it since. */
export async function readLoops(
  store: Pick<Inspection, 'inspect'>,
  functionName: string,
  reports: { report: ReplicaReport }[],
): Promise<FunctionStatus['looping']> {
  const named = new Set(reports.flatMap(({ report }) => own(report.functions, functionName)?.looping ?? []));
  const checked = [...named].sort().map(async (key) => {
    const loop = loopOf(await store.inspect(functionName, key), Date.now());
    return loop ? [{ key, loop }] : [];
  });
  return (await Promise.all(checked)).flat().slice(0, LOOPING_LIMIT);
}
