import { LOG_LIMIT, type LogLine, type StoredLogLine } from '../run-logs.ts';

/** One function's last lines, with ids like those of a Redis stream. */
export class MemoryLogs {
  readonly #entries: { ms: number; number: number; line: LogLine }[] = [];

  append(lines: LogLine[], now: number): void {
    for (const line of lines) {
      const last = this.#entries.at(-1);
      const id = last && last.ms >= now ? { ms: last.ms, number: last.number + 1 } : { ms: now, number: 0 };
      this.#entries.push({ ...id, line });
    }
    this.#entries.splice(0, this.#entries.length - LOG_LIMIT);
  }

  after(id = ''): StoredLogLine[] {
    const [afterMs = -1, afterNumber = 0] = /^(\d+)-(\d+)$/.exec(id)?.slice(1).map(Number) ?? [];
    return this.#entries
      .filter(({ ms, number }) => ms > afterMs || (ms === afterMs && number > afterNumber))
      .map(({ ms, number, line }) => ({ id: `${ms}-${number}`, ...line }));
  }
}
