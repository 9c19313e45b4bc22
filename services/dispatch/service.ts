import { digest } from '../../lib/base/json.ts';
import { leadSources, type Duty } from '../../lib/replicas/leadership.ts';
import type { Membership } from '../../lib/replicas/membership.ts';
import { Dispatcher, type DispatchParts } from './dispatcher.ts';
import { ClockWakes } from './clock-wakes.ts';
import { startCleanup } from './cleanup.ts';
import { needsBySource } from './needs.ts';
import { createRecentDigests } from './recall.ts';

/** Dispatches this replica's share of the sources. Returns the way to stop. */
export function startDispatch(parts: DispatchParts, membership: Membership): () => Promise<void> {
  const stopCleanup = startCleanup(parts, membership);
  const clockWakes = new ClockWakes(parts, membership.id);
  const stopLooking = membership.subscribe((installation) => clockWakes.look(installation));
  const recent = parts.inRedis ? createRecentDigests() : undefined;
  const handOver = leadSources({
    ...parts,
    membership,
    role: 'dispatch',
    duties(functions) {
      const duties = new Map<string, Duty>();
      for (const [id, needs] of needsBySource(functions)) {
        const run: Duty['run'] = (lease, state, signal) =>
          new Dispatcher(parts, needs, lease, recent).run(state, signal);
        duties.set(id, { signature: digest(needs), run });
      }
      return duties;
    },
  });
  return async () => {
    stopCleanup();
    stopLooking();
    await Promise.all([handOver(), clockWakes.idle()]);
  };
}
