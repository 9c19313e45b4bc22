import { networkInterfaces } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from './server.ts';

test('with no host it answers on IPv4 and IPv6, as far as the machine has them, and the console stays off', async () => {
  const server = await listen({
    address: { host: '', port: 0 },
    unready: () => undefined,
    metrics: async () => ({ contentType: 'text/plain', body: '' }),
    console: { inspected: () => undefined },
  });
  onTestFinished(() => server.close());
  const { port } = new URL(server.url);
  const addresses = Object.values(networkInterfaces()).flatMap((list = []) => list.map(({ address }) => address));
  for (const host of ['127.0.0.1', ...(addresses.includes('::1') ? ['[::1]'] : [])]) {
    expect((await fetch(`http://${host}:${port}/healthz`)).status).toBe(200);
    expect((await fetch(`http://${host}:${port}/api/v1/status`)).status).toBe(403);
  }
});
