import { pino, type Logger } from 'pino';
import { messageOf } from './errors.ts';

export type { Logger };

export type LogLevel = 'debug' | 'info' | 'warn' | 'error' | 'silent';

export const silentLog: Logger = pino({ level: 'silent' });

/** For an error that no outage and no user's code explains. */
export function logFault(log: Logger, error: unknown, during: string, fields?: object): void {
  const stack = error instanceof Error ? error.stack : undefined;
  log.error(
    { ...fields, error: messageOf(error), stack },
    `Evenkeel itself failed while ${during}, and tries again. Please report this as a bug`,
  );
}

/** JSON lines on standard output, or pretty lines on a terminal. */
export async function createLog(level: LogLevel, pretty: boolean): Promise<Logger> {
  const options = {
    level,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  if (!pretty) return pino(options, pino.destination({ sync: true }));
  const { default: prettyStream } = await import('pino-pretty');
  return pino(options, prettyStream({ singleLine: true, sync: true, translateTime: 'SYS:HH:MM:ss' }));
}
