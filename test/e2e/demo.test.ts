import { execSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../../lib/control-plane/server-process.ts';
import { userEnv } from '../support/package.ts';
import { startProcessGroup } from '../support/process-group.ts';
import { waitFor } from '../support/wait.ts';

const cwd = join(import.meta.dirname, '../..');

test('npm start shows Widgets converge, prints commands that work, and leaves nothing after Ctrl-C', async () => {
  const demo = startProcessGroup('npm', ['start'], { cwd, env: { ...userEnv, EVENKEEL_LISTEN: '127.0.0.1:0' } });
  await demo.printed(/Press Ctrl-C/);
  expect(demo.output().match(/Widget \w+ converged/g)).toHaveLength(3);

  const home = await scratchFolder('home');
  onTestFinished(() => home.remove());
  const type = (line: string): string =>
    execSync(line, { env: { PATH: process.env.PATH, HOME: home.path } }).toString();
  const [patch, get] = demo.output().match(/^ {2}.* --kubeconfig .*$/gm)!;
  type(patch!);
  await waitFor(() => type(get!).includes('message: Hello again'));

  const [, url] = await demo.printed(/The console is at (\S+)/);
  expect.soft((await fetch(url!)).headers.get('content-type')).toContain('text/html');

  const [, kubeconfig] = /--kubeconfig '?(.*?)'? patch/.exec(patch!)!;
  const { port } = new URL(JSON.parse(readFileSync(kubeconfig!, 'utf8')).clusters[0].cluster.server);
  demo.signal('SIGINT');
  await demo.closed;
  expect(demo.output()).not.toMatch(/\[(error|fatal)\]|npm error/);
  expect(existsSync(dirname(kubeconfig!))).toBe(false);
  await expect(once(connect(Number(port), '127.0.0.1'), 'connect')).rejects.toThrow('ECONNREFUSED');
});

test('npm start on a taken port says so and exits 2', async () => {
  const rival = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void rival.close());
  await once(rival, 'listening');
  const { port } = rival.address() as AddressInfo;

  const demo = startProcessGroup('npm', ['start', '--', '--listen', `127.0.0.1:${port}`], { cwd, env: userEnv });
  expect(await demo.closed).toBe(2);
  expect(demo.output()).toMatch(new RegExp(`${port}.*--listen`));
});
