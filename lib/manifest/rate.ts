import { wrong } from './expect.ts';

const UNIT_MS = { s: 1000, m: 60_000, h: 3_600_000 };

/** The milliseconds between two turns of a limit. `what` names the setting in the error. */
export function parseRate(rate: unknown, what: string): number {
  const [, count, unit] = (typeof rate === 'string' && /^\s*(\d{1,7}(?:\.\d{1,3})?)\/([smh])\s*$/.exec(rate)) || [];
  if (!(Number(count) > 0)) throw wrong(what, rate, "a count above zero per s, m or h, such as '5/s' or '1000/h'");
  return UNIT_MS[unit as keyof typeof UNIT_MS] / Number(count);
}

/** A call as the bundler prints it, when its rate is written out in place. */
const WRITTEN_OUT = /\bctx\d*\.limit\(\s*("[^"\n]*"|[\w$.]+),\s*"([^"\\\n]*)"\s*\)/g;

/** Throws on a bad rate that can be seen without running the code. One that is computed is checked at its call. */
export function checkWrittenRates(code: string): void {
  for (const [, name, rate] of code.matchAll(WRITTEN_OUT)) parseRate(rate, `The rate in ctx.limit(${name}, …)`);
}
