import { LONGEST_DELAY_MS } from './queue.ts';

/** While both lanes have keys, one job in this many goes to the backlog. */
export const BACKLOG_TURN = 8;

/** The wait before a key whose handler threw runs again. Handlers pick their own backoff; this only stops a hot loop. */
export const RETRY_THROWN_MS = 1_000;

/** A handler's result as a timer in whole milliseconds. Nonsense means now, because no key is dropped. */
export function clampDelay(ms: number): number {
  return ms > 0 ? Math.min(Math.ceil(ms), LONGEST_DELAY_MS) : 0;
}
