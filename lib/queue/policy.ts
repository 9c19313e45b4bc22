import { LONGEST_DELAY_MS } from './queue.ts';

/** While fresh keys keep coming, one job in this many still goes to each of the lower lanes. */
export const SHARE_EVERY = 8;

/** The wait before a key whose handler threw runs again. Handlers pick their own backoff; this only stops a hot loop. */
export const RETRY_THROWN_MS = 1_000;

/** A handler's result as a timer in whole milliseconds. NaN or a negative number means now: no key is dropped. */
export function clampDelay(ms: number): number {
  return ms > 0 ? Math.min(Math.ceil(ms), LONGEST_DELAY_MS) : 0;
}
