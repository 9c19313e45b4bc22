/**
 * JSON text of plain data, however deep. The API server stores objects nested 10,000 levels down, which overflows
 * `JSON.stringify`, and one object that could not be passed on would stop its whole source.
 */
export function encode(data: object): string {
  try {
    return JSON.stringify(data);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  const pending = (value: unknown): object | string =>
    typeof value === 'object' && value !== null ? value : JSON.stringify(value ?? null);
  let text = '';
  // Finished text, and values still to open. The next is at the end.
  const stack: (object | string)[] = [data];
  for (let next; (next = stack.pop()) !== undefined;) {
    if (typeof next === 'string') {
      text += next;
      continue;
    }
    const list = Array.isArray(next);
    const entries = Object.entries(next).filter(([, value]) => list || value !== undefined);
    text += list ? '[' : '{';
    stack.push(list ? ']' : '}');
    for (const [index, [key, value]] of [...entries.entries()].reverse()) {
      stack.push(pending(value), `${index > 0 ? ',' : ''}${list ? '' : `${JSON.stringify(key)}:`}`);
    }
  }
  return text;
}
