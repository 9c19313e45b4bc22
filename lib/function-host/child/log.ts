import { toLine } from '../channel.ts';
import { LineBudget } from '../line-budget.ts';
import type { Level } from '../protocol.ts';
import { MAX_BACKLOG, type Link } from './link.ts';
import { cut, describeThrown } from './stacks.ts';

const MAX_TEXT_CHARS = 8192;
const MAX_LINE_CHARS = 65_536;
const MAX_DEPTH = 8;

/** `debug` has a budget of its own, so that lines which are seldom shown push out no others. */
let budgets: Record<'debug' | 'others', LineBudget> | undefined;

/** Takes `(message, fields?)` or `(fields, message)`, and never throws. */
export function sendLog(link: Link, run: number | undefined, level: Level, first: unknown, second?: unknown): void {
  budgets ??= { debug: newBudget(link), others: newBudget(link) };
  const budget = level === 'debug' ? budgets.debug : budgets.others;
  if (!budget.open || link.backlog > MAX_BACKLOG) return budget.drop();
  const line = toLine({ type: 'log', run, level, ...printable(first, second) });
  budget.spend(line.length);
  link.sendLine(line);
  // At once: the line before an endless loop is the one that its author needs.
  link.flush();
}

function newBudget(link: Link): LineBudget {
  const budget = new LineBudget((lines) => link.send({ type: 'dropped', lines }));
  process.prependListener('exit', () => budget.report());
  return budget;
}

function printable(first: unknown, second?: unknown): { message: string; fields?: Record<string, unknown> } {
  const [text, given] = typeof first === 'object' && first !== null ? [second, first] : [first, second];
  let message = '';
  try {
    message = cut(String(text ?? (given instanceof Error ? given.message : '')), MAX_TEXT_CHARS);
    if (given === undefined) return { message };
    const value = toJson(given, [], { left: MAX_LINE_CHARS });
    if (given instanceof Error) return { message, fields: { error: value } };
    const isRecord = typeof value === 'object' && value !== null && !Array.isArray(value);
    return { message, fields: isRecord ? (value as Record<string, unknown>) : { value } };
  } catch (error) {
    return { message, fields: { unprintable: describeThrown(error).message } };
  }
}

function toJson(value: unknown, parents: object[], budget: { left: number }): unknown {
  budget.left -= 8;
  if (value === null || value === undefined || typeof value === 'boolean' || Number.isFinite(value)) return value;
  if (typeof value === 'function') return '[function]';
  if (typeof value !== 'object') {
    const text = cut(String(value), MAX_TEXT_CHARS);
    budget.left -= text.length;
    return text;
  }
  if (parents.includes(value)) return '[circular]';
  if (parents.length >= MAX_DEPTH) return '[too deep]';
  if (ArrayBuffer.isView(value)) return `[${value.byteLength} bytes]`;

  const path = [...parents, value];
  let shown: object = value;
  if (value instanceof Error) shown = { ...value, name: value.name, ...describeThrown(value), cause: value.cause };
  else if ('toJSON' in value && typeof value.toJSON === 'function') return toJson(value.toJSON(), path, budget);

  const child = (read: () => unknown): unknown => {
    try {
      return toJson(read(), path, budget);
    } catch (error) {
      return toJson(`[unprintable: ${describeThrown(error).message}]`, path, budget);
    }
  };
  // Item by item, and never as a copy of the whole, which may not fit in memory.
  if (Array.isArray(shown) || shown instanceof Set || shown instanceof Map) {
    const items: unknown[] = [];
    for (const item of shown as Iterable<unknown>) {
      if (budget.left <= 0) return [...items, '(cut)'];
      items.push(child(() => item));
    }
    return items;
  }
  const entries: [string, unknown][] = [];
  for (const key of Object.keys(shown)) {
    if ((budget.left -= key.length) <= 0) {
      entries.push(['…', '(cut)']);
      break;
    }
    entries.push([key, child(() => (shown as Record<string, unknown>)[key])]);
  }
  return Object.fromEntries(entries);
}
