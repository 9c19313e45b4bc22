import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { freePort, retryPortRace, startServer } from '../../lib/control-plane/server-process.ts';
import { startCluster } from '../support/cluster.ts';
import { isRunning, startProcessGroup } from '../support/process-group.ts';
import { waitFor } from '../support/wait.ts';

test('the control plane collects garbage, keeps certificate and data over a restart, and leaves nothing', async () => {
  const cluster = await startCluster({ controllers: true });
  onTestFinished(() => cluster.stop());
  const maps = '/api/v1/namespaces/default/configmaps';
  const { uid } = (await cluster.api('POST', maps, { metadata: { name: 'owner' } })).metadata;
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid }];
  await cluster.api('POST', maps, { metadata: { name: 'child', ownerReferences } });
  await cluster.api('POST', maps, { metadata: { name: 'lasting' } });
  await cluster.api('DELETE', `${maps}/owner`);
  await waitFor(async () => !(await cluster.get(`${maps}/child`)));

  const certificate = readFileSync(cluster.caFile, 'utf8');
  await cluster.killApiServer();
  await expect(cluster.get(maps)).rejects.toThrow('ECONNREFUSED');
  await cluster.startApiServer();
  expect(readFileSync(cluster.caFile, 'utf8')).toBe(certificate);
  expect(await cluster.kubectl(['get', 'configmaps', '-o', 'name'])).toBe('configmap/lasting\n');

  await cluster.stop();
  expect(existsSync(cluster.dir)).toBe(false);
  await expect(fetch(cluster.etcdUrl)).rejects.toThrow('fetch failed');
});

test("a server lives through its parent's Ctrl-C, but neither it nor its folder outlives the parent", async () => {
  const source = `
    const { startRedis } = await import('./test/support/servers.ts');
    const { pid, dir } = await startRedis();
    process.on('SIGINT', () => setTimeout(() => console.log('drained'), 300));
    console.log(JSON.stringify({ pid, dir }));`;
  const cwd = join(import.meta.dirname, '../..');
  const parent = startProcessGroup(process.execPath, ['--input-type=module', '-e', source], { cwd });
  const { pid, dir } = JSON.parse((await parent.printed(/^\{.*\}$/m))[0]);

  parent.signal('SIGINT');
  await parent.printed(/drained/);
  expect([isRunning(pid), existsSync(dir)]).toEqual([true, true]);
  parent.signal('SIGKILL');
  await waitFor(() => !isRunning(pid) && !existsSync(dir));
});

test('a server that loses the race for its port gets another, and any other failure shows its output', async () => {
  const rival = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void rival.close());
  await once(rival, 'listening');
  const ports = [(rival.address() as AddressInfo).port, await freePort()];
  const start = (source: string) =>
    startServer({ program: process.execPath, args: ['-e', source], ready: (output) => output === 'up\n' });

  const server = await retryPortRace(() =>
    start(`net.createServer().listen(${ports.shift()}, '127.0.0.1', () => console.log('up'))`),
  );
  await server.kill();
  expect(ports).toEqual([]);
  await expect(retryPortRace(() => start('console.error("unknown flag")'))).rejects.toThrow(
    /exited while starting[^]*unknown flag/,
  );
});
