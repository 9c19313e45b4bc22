import type { Delivery } from '../types.ts';

const MAX_TOPICS = 1000;
const MAX_TOPIC_CHARS = 4096;

function parsed(text: string): unknown {
  try {
    return JSON.parse(text.replace(/^\ufeff/, ''));
  } catch {
    return text === '' ? undefined : text;
  }
}

/** CloudEvents escapes a header's value as a URL does. A lone percent sign stays as it is. */
const unescaped = (value: string): string =>
  new URLSearchParams(`v=${value.replace(/[+&]/g, encodeURIComponent)}`).get('v')!;

/** What `topics` gets as `body`. */
export function bodyOf({ headers, body }: Pick<Delivery, 'headers' | 'body'>): unknown {
  const type = headers['content-type'];
  // GitHub's default is a form with the JSON in one field.
  const form = type?.startsWith('application/x-www-form-urlencoded') && body.startsWith('payload=');
  const data = parsed(form ? new URLSearchParams(body).get('payload')! : body);
  if (!headers['ce-specversion'] || type?.toLowerCase().startsWith('application/cloudevents')) return data;
  const attributes = Object.entries(headers).flatMap(([name, value]) =>
    name.startsWith('ce-') ? [[name.slice(3), unescaped(value)]] : [],
  );
  return { ...Object.fromEntries(attributes), datacontenttype: type, data };
}

/** Calls a trigger's `topics`, and checks what it gives. */
export async function findTopics(topics: (request: unknown) => unknown, delivery: Delivery): Promise<string[]> {
  const given = await topics({ headers: delivery.headers, body: bodyOf(delivery) });
  if (!Array.isArray(given) || !Array.from(given).every((topic) => typeof topic === 'string')) {
    throw new Error('topics must return a list of strings. Return [] to wake nothing.');
  }
  const distinct = [...new Set(given as string[])];
  if (distinct.length > MAX_TOPICS || distinct.some((topic) => topic.length > MAX_TOPIC_CHARS)) {
    throw new Error(`topics may return at most ${MAX_TOPICS} topics, of ${MAX_TOPIC_CHARS} characters each.`);
  }
  return distinct;
}
