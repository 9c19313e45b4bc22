import { readdir, readFile } from 'node:fs/promises';
import type { RequestListener } from 'node:http';
import { extname, join } from 'node:path';
import { getRequestListener } from '@hono/node-server';
import { Hono, type Context } from 'hono';
import { getMimeType } from 'hono/utils/mime';
import { messageOf } from '../../lib/base/errors.ts';
import { listFailing, searchKeys, trigger } from './keys.ts';
import { readLogs } from './logs.ts';
import { Refused } from './scope.ts';
import { readStatus, type Inspected } from './status.ts';
import { readWhy } from './why.ts';

const PAGE = join(import.meta.dirname, 'page');

/** A misspelt parameter is refused: without its `key`, a trigger would run every key. */
function query<Needed extends string, Optional extends string = never>(
  c: Context,
  needed: Needed[],
  optional: Optional[] = [],
): Record<Needed, string> & Partial<Record<Optional, string>> {
  const given = Object.fromEntries(new URL(c.req.url).searchParams);
  const known: string[] = [...needed, ...optional];
  const unknown = Object.keys(given).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new Refused(
      400,
      `There is no query parameter ${JSON.stringify(unknown)}. This route takes: ${known.join(', ')}.`,
    );
  }
  const missing = needed.find((name) => !Object.hasOwn(given, name));
  if (missing) throw new Refused(400, `The query parameter "${missing}" is missing.`);
  return given as Record<Needed, string> & Partial<Record<Optional, string>>;
}

/** The page and the API, for requests that the guard has let in. */
export async function createApp(inspected: Inspected): Promise<RequestListener> {
  const app = new Hono();
  app.get('/api/v1/status', async (c) => {
    const { putOff } = query(c, [], ['putOff']);
    return c.json(await readStatus(inspected, { putOff: putOff === 'true' }));
  });
  app.get('/api/v1/why', async (c) => {
    const { function: name, key } = query(c, ['function', 'key']);
    return c.json(await readWhy(inspected, name, key));
  });
  app.get('/api/v1/keys', async (c) => {
    const { function: name, contains = '' } = query(c, ['function'], ['contains']);
    return c.json(await searchKeys(inspected, name, contains));
  });
  app.get('/api/v1/failing', async (c) => {
    const { function: name, ...page } = query(c, ['function'], ['group', 'offset']);
    return c.json(await listFailing(inspected, name, page));
  });
  app.get('/api/v1/logs', async (c) => {
    const { function: name, ...which } = query(c, ['function'], ['key', 'after', 'tail']);
    return c.json(await readLogs(inspected, name, which));
  });
  app.post('/api/v1/trigger', async (c) => {
    const { function: name, key, topic } = query(c, ['function'], ['key', 'topic']);
    return c.json(await trigger(inspected, name, key, topic), 202);
  });

  for (const file of (await readdir(PAGE)).filter(extname)) {
    app.get(file === 'index.html' ? '/' : `/${file}`, async (c) =>
      c.body(await readFile(join(PAGE, file), 'utf8'), 200, { 'content-type': getMimeType(file) ?? 'text/plain' }),
    );
  }

  app.notFound((c) => c.json({ error: `There is no route ${c.req.method} ${c.req.path}.` }, 404));
  app.onError((error, c) => {
    if (error instanceof Refused) return c.json({ error: error.message }, error.code);
    const verdict = inspected.verdict.afterFailedRead(error);
    return c.json({ error: `The store or the queue did not answer: ${messageOf(error)}`, verdict }, 503);
  });
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  return (request, response) => void listener(request, response);
}
