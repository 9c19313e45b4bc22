import { formatDuration } from '../../../lib/base/duration.ts';

/** What a terminal obeys or reorders rather than shows. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** One line of users' text, with its control characters spelt out. */
export function printable(text: string): string {
  return text.replaceAll('\n', '\\n').replace(UNPRINTABLE, escape);
}

/** The same for a whole JSON or YAML document. Both read these escapes back, inside double quotes. */
export function printableDocument(text: string): string {
  return text.replace(UNPRINTABLE, (character) => (character === '\n' ? character : escape(character)));
}

export function isPrintable(text: string): boolean {
  return text.search(UNPRINTABLE) < 0;
}

export function table(head: string[], rows: (string | number)[][]): string[] {
  const cells = [head, ...rows].map((row) => row.map((cell) => printable(String(cell))));
  const widths = head.map((_, column) => Math.max(...cells.map((row) => row[column]!.length)));
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column]!))
      .join('   ')
      .trimEnd(),
  );
}

/** `5s ago` or `in 2m10s`. Both times are the instance's, so this machine's clock does not matter. */
export function relative(at: number, now: number): string {
  const span = formatDuration(Math.round(Math.abs(at - now) / 1000) * 1000);
  return span === '0s' ? 'now' : at > now ? `in ${span}` : `${span} ago`;
}

/** Blocks of lines, with a blank line between those that are not empty. */
export function paragraphs(...blocks: string[][]): string {
  return blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map(printable).join('\n'))
    .join('\n\n');
}
