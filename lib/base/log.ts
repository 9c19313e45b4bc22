import { pino, type Logger } from 'pino';

export type { Logger };

export type LogLevel = 'debug' | 'info' | 'warn' | 'error' | 'silent';

export const silentLog: Logger = pino({ level: 'silent' });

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
