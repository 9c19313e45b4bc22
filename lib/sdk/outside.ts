import { isRecord } from '../base/json.ts';
import type { FunctionInternals } from './brands.ts';

/** A request to a trigger, after its signature has been checked. */
export interface TriggerRequest {
  /** Their names are in lower case. No scheme signs them. */
  headers: Record<string, string>;
  /** Parsed JSON, or else the text. A CloudEvent is the whole event with its `data`, in whichever mode it was sent. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- only its sender knows its shape, as with JSON.parse
  body: any;
}

export interface TriggerOptions {
  /** How a request proves its sender. */
  verify: 'github' | 'standard-webhooks' | 'bearer';
  /** The environment variable that holds the secret. */
  secretEnv: string;
  /** The keys that called `ctx.dependOn` with one of these run. Default: every key runs. */
  topics?(request: TriggerRequest): readonly string[] | Promise<readonly string[]>;
}

export interface ScheduleOptions {
  /** Minute, hour, day, month and weekday, as in `'0 3 * * *'`. A sixth field in front gives seconds. */
  cron: string;
  /** Such as `'Europe/Berlin'`. Default: `'UTC'`. */
  timeZone?: string;
}

/** Splits the option `triggers` into its functions and its form in the manifest, which is checked later. */
export function readTriggers(value: unknown): { json: unknown; topics: FunctionInternals['topics'] } {
  const topics: NonNullable<FunctionInternals['topics']> = new Map();
  if (!isRecord(value)) return { json: value, topics };
  const entries = Object.entries(value).map(([name, trigger]) => {
    if (!isRecord(trigger) || trigger.topics === undefined) return [name, trigger];
    // In the manifest, true stands for a function.
    if (typeof trigger.topics !== 'function')
      return [name, { ...trigger, topics: trigger.topics === true ? 'true' : trigger.topics }];
    topics.set(name, trigger.topics.bind(trigger) as (request: unknown) => unknown);
    return [name, { ...trigger, topics: true }];
  });
  return { json: Object.fromEntries(entries), topics };
}
