import type { RequestListener } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { messageOf } from '../../lib/base/errors.ts';
import { readStatus, type Inspected } from './status.ts';

/** The page and the API, for requests that the guard has let in. */
export function createApp(inspected: Inspected): RequestListener {
  const app = new Hono();
  app.get('/api/v1/status', async (c) =>
    c.json(await readStatus(inspected, { putOff: c.req.query('putOff') === 'true' })),
  );
  app.onError((error, c) => c.json({ error: messageOf(error) }, 503));
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  return (request, response) => void listener(request, response);
}
