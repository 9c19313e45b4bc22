// A stand-in for a DNS provider, on loopback, to try the example against: node functions/dns/provider.ts
import { createHmac, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

const TOKEN = 'example-token';
const KEY = Buffer.from('the key of an example');

export interface Provider {
  records: Map<string, object>;
  /** The latest requests to it. */
  requests: { method: string; code: number; at: number }[];
  /** Changes or deletes a record, and sends a Standard Webhook. Gives that request's status, if it was answered. */
  change(id: string, record: object | undefined, by?: string): Promise<number | undefined>;
  webhookUrl: string;
  /** What the function needs in its environment. */
  env: Record<string, string>;
  stop(): void;
}

/** Its API allows `perSecond` requests a second, and saves up at most one second's worth. */
export async function startProvider({ perSecond = 5, port = 0, webhookUrl = '' } = {}): Promise<Provider> {
  const records = new Map<string, object>();
  const requests: Provider['requests'] = [];
  let allowance = { left: perSecond, at: performance.now() };

  function allowed(): boolean {
    const at = performance.now();
    const left = Math.min(perSecond, allowance.left + ((at - allowance.at) / 1000) * perSecond);
    allowance = { left: left >= 1 ? left - 1 : left, at };
    return left >= 1;
  }

  async function change(id: string, record: object | undefined, by = 'dashboard'): Promise<number | undefined> {
    if (record) records.set(id, record);
    else records.delete(id);
    if (!provider.webhookUrl) return undefined;
    const [message, timestamp] = [`msg_${randomUUID()}`, Math.floor(Date.now() / 1000)];
    const body = JSON.stringify({ type: 'record.changed', data: { id, by } });
    const signature = createHmac('sha256', KEY).update(`${message}.${timestamp}.${body}`).digest('base64');
    const headers = {
      'webhook-id': message,
      'webhook-timestamp': `${timestamp}`,
      'webhook-signature': `v1,${signature}`,
    };
    const response = await fetch(provider.webhookUrl, { method: 'POST', headers, body }).catch(() => undefined);
    await response?.body?.cancel();
    return response?.status;
  }

  function answer(method: string, path: string, body: string, token: string | undefined): [number, unknown] {
    const [, part, id = ''] = path.split('/');
    if (part === 'dashboard') {
      if (method === 'DELETE') void change(id, undefined);
      return [200, Object.fromEntries(records)];
    }
    if (token !== `Bearer ${TOKEN}`) return [401, 'wrong token'];
    if (!allowed()) return [429, 'slow down'];
    if (part !== 'records' || (method !== 'PUT' && !records.has(id))) return [404, 'no such record'];
    if (method !== 'GET') void change(id, method === 'PUT' ? (JSON.parse(body) as object) : undefined, 'api');
    return [200, records.get(id) ?? {}];
  }

  const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    const { method = '', url = '', headers } = request;
    text(request)
      .then((body) => {
        const [code, result] = answer(method, url, body, headers.authorization);
        if (requests.push({ method, code, at: performance.now() }) > 10_000) requests.shift();
        response.writeHead(code).end(JSON.stringify(result));
      })
      .catch(() => response.writeHead(400).end());
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');

  const provider: Provider = {
    ...{ records, requests, change, webhookUrl },
    env: {
      DNS_API_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
      DNS_API_TOKEN: TOKEN,
      DNS_WEBHOOK_SECRET: `whsec_${KEY.toString('base64')}`,
      DNS_RATE: `${perSecond}/s`,
    },
    stop: () => server.close().closeAllConnections(),
  };
  return provider;
}

if (import.meta.main) {
  const { env } = await startProvider({ port: 9053, webhookUrl: 'http://127.0.0.1:9441/triggers/dns/changed' });
  console.log(
    `export ${Object.entries(env)
      .map((pair) => pair.join('='))
      .join(' ')}`,
  );
}
