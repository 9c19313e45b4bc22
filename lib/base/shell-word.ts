/** Text as one word of a command that is printed for somebody to paste into a shell. */
export const shellWord = (text: string): string =>
  /^[\w@:./+-]+$/.test(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`;
