import { messageOf, UserError } from '../base/errors.ts';
import type { Schedule } from './manifest.ts';

/** The first of a schedule's times after this one, both in epoch milliseconds. */
export type NextTime = (after: number) => number;

/** Throws a `UserError` that names the fault in a bad cron line. */
export async function compileSchedule({ cron, timeZone }: Schedule): Promise<NextTime> {
  const { Cron } = await import('croner');
  const refused = (why: string): UserError => new UserError(`schedule.cron is ${JSON.stringify(cron)}: ${why}`);
  let times: InstanceType<typeof Cron>;
  try {
    // By default, a line with two times of day would fire twice, or not at all, when the clocks change.
    times = new Cron(cron, { timezone: timeZone, fixedTimeRule: 'no-wildcard' });
  } catch (error) {
    throw refused(`${messageOf(error).replace(/^CronPattern: |\.$/g, '')}.`);
  }
  if (!times.nextRun()) throw refused('there is no such date. Check its day and month.');
  return (after) => times.nextRun(new Date(after))?.getTime() ?? Infinity;
}
