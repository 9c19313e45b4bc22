import type { Readable } from 'node:stream';
import type { LineBudget } from './line-budget.ts';

const MAX_LINE_CHARS = 8192;
/** The rest after each chunk that is dropped. Without it, reading a flood would take all of the replica's time. */
const REST_MS = 10;

/** Calls back with each line that is not blank, redacted. The excess of a long line is dropped as it arrives. */
export function readLines(
  stream: Readable,
  redact: (text: string) => string,
  budget: LineBudget,
  onLine: (line: string) => void,
): void {
  let partial = '';
  const rest = (): void => {
    stream.pause();
    setTimeout(() => stream.resume(), REST_MS);
  };
  const take = (chunk: string): void => {
    const lines = chunk.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop()!.slice(0, MAX_LINE_CHARS + 1);
    if (!budget.open) {
      budget.drop(lines.filter(Boolean).length);
      return rest();
    }
    if (lines.length === 0 && partial.length > MAX_LINE_CHARS) return rest();
    const bounded = lines.map((line) =>
      line.length > MAX_LINE_CHARS ? `${line.slice(0, MAX_LINE_CHARS)}… (cut)` : line,
    );
    // Together, so that a value of several short lines is found too.
    for (const each of redact(bounded.join('\n')).split('\n')) {
      const line = each.trimEnd();
      if (!line) continue;
      if (!budget.open) budget.drop();
      else {
        budget.spend(line.length);
        onLine(line);
      }
    }
  };
  stream.setEncoding('utf8');
  stream.on('data', take);
  stream.on('end', () => take('\n'));
  stream.on('error', () => take('\n'));
}
