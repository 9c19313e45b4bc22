import { setMaxListeners } from 'node:events';
import { pause } from '../../base/clock.ts';

/** A process that was held up has missed many turns. Using them all at once would be the burst that a limit prevents. */
const STALE_MS = 500;
/** On a machine that is always this late, the run must still go on. */
const MAX_TRIES = 3;

/** The wait is made here, so that it holds no place among the calls in flight, and ends next to the call that it paces. */
export async function waitForTurn(take: () => Promise<unknown>, signal: AbortSignal): Promise<void> {
  setMaxListeners(0, signal);
  for (let tries = 1; ; tries++) {
    // The runner is on this machine, and so has the same clock.
    const at = (await take()) as number;
    if (at > Date.now()) await pause(at - Date.now(), signal);
    signal.throwIfAborted();
    if (Date.now() - at < STALE_MS || tries === MAX_TRIES) return;
  }
}
