import { UserError } from '../base/errors.ts';
import { isRecord } from '../base/json.ts';
import { expectOneOf, expectOptions, expectText, wrong } from './expect.ts';
import { SIGNATURE_SCHEMES, type Schedule, type Trigger } from './manifest.ts';
import { isDnsLabel } from './names.ts';

// The parts of a manifest that wake a function from outside the cluster.

function isTimeZone(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat('en', { timeZone });
    return true;
  } catch {
    return false;
  }
}

/** All but the fields of the cron line, which `compileSchedule` judges. */
export function checkSchedule(value: unknown): Schedule {
  if (!isRecord(value)) throw wrong('schedule', value, "an object, such as { cron: '0 3 * * *' }");
  const { cron, timeZone = 'UTC' } = expectOptions(value, 'schedule', ['cron', 'timeZone']);
  const line = "a cron line of five fields (minute, hour, day, month, weekday), such as '0 3 * * *'";
  const hasFields = (text: string): boolean => /^@[a-z]+$|^[^\s:=]+(\s+[^\s:=]+){4,5}$/.test(text.trim());
  return {
    cron: expectText(cron, 'schedule.cron', line, hasFields).trim(),
    timeZone: expectText(timeZone, 'schedule.timeZone', "an IANA time zone, such as 'Europe/Berlin'", isTimeZone),
  };
}

function checkTrigger(value: unknown, what: string): Trigger {
  const { verify, secretEnv, topics } = expectOptions(value, what, ['verify', 'secretEnv', 'topics']);
  // The value is not shown, in case the secret itself was given.
  if (typeof secretEnv !== 'string' || !/^[A-Za-z_]\w*$/.test(secretEnv)) {
    throw new UserError(
      `${what}.secretEnv must be the name of the variable that holds the secret, such as 'HOOK_SECRET'.`,
    );
  }
  const trigger: Trigger = { verify: expectOneOf(verify, `${what}.verify`, SIGNATURE_SCHEMES), secretEnv };
  if (topics !== undefined && topics !== true) {
    throw wrong(`${what}.topics`, topics, 'a function of ({ headers, body }) that gives a list of topics');
  }
  return topics ? { ...trigger, topics } : trigger;
}

export function checkTriggers(value: unknown): Record<string, Trigger> | undefined {
  if (!isRecord(value)) throw wrong('triggers', value, 'an object, such as { push: { verify, secretEnv } }');
  const triggers = Object.entries(value).map(([name, trigger]) => {
    expectText(name, "A trigger's name", 'up to 63 lower-case letters, digits and inner hyphens', isDnsLabel);
    return [name, checkTrigger(trigger, `triggers.${name}`)] as const;
  });
  return triggers.length > 0 ? Object.fromEntries(triggers) : undefined;
}
