export interface BackoffRange {
  minMs: number;
  maxMs: number;
}

/** The wait after the nth failure in a row: it doubles from `minMs` to `maxMs`, with jitter, and never leaves that range. */
export function backoff(failures: number, { minMs, maxMs }: BackoffRange, random: () => number = Math.random): number {
  const ceiling = Math.min(maxMs, minMs * 2 ** Math.max(1, failures));
  const floor = Math.max(minMs, ceiling / 2);
  return Math.round(floor + random() * (ceiling - floor));
}
