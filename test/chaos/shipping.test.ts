import { afterAll, beforeAll, expect, test } from 'vitest';
import { startServers, type Servers } from './rig.ts';
import { runShipping } from './shipping.ts';

let servers: Servers;
beforeAll(async () => void (servers = await startServers()));
afterAll(() => servers?.stop());

test('killed replicas and wipes break no careful start, rollback or pause', { timeout: 600_000 }, async () => {
  expect(await runShipping(servers, { seed: 1, mode: 'redis' })).toEqual([]);
});
