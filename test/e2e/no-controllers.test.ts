import { once } from 'node:events';
import { symlink } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { startTestCluster } from 'evenkeel/testing';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { Widget } from '../../functions/widget/widget.ts';
import { ensurePrograms } from '../../infra/toolchain/programs.ts';
import { scratchFolder, type ScratchFolder } from '../../lib/control-plane/server-process.ts';
import { ROOT } from '../support/evenkeel.ts';
import { startProcessGroup } from '../support/process-group.ts';

const WARNING = /no garbage collection.*kube-controller-manager 1\.30 or later is needed[^]*Install micromamba/;
const mirror = createServer((_, response) => void response.writeHead(404).end());
let scratch: ScratchFolder;

// As on macOS without conda: every program but kube-controller-manager, and nowhere to get that.
beforeAll(async () => {
  scratch = await scratchFolder('no-controllers');
  const programs = await ensurePrograms(['etcd', 'kube-apiserver', 'kubectl']);
  for (const [name, path] of Object.entries(programs)) await symlink(path, join(scratch.path, name));
  await once(mirror.listen(0, '127.0.0.1'), 'listening');
  vi.stubEnv('PATH', scratch.path);
  vi.stubEnv('KUBEBUILDER_ASSETS', '');
  vi.stubEnv('EVENKEEL_CACHE_DIR', join(scratch.path, 'cache'));
  vi.stubEnv('EVENKEEL_RELEASE_MIRROR', `http://127.0.0.1:${(mirror.address() as AddressInfo).port}`);
});

afterAll(async () => {
  vi.unstubAllEnvs();
  mirror.close();
  await scratch?.remove();
});

test('the demo converges without kube-controller-manager, and says what is missing', async () => {
  const demo = startProcessGroup(process.execPath, ['infra/toolchain/demo.ts', '--listen=127.0.0.1:0'], { cwd: ROOT });
  await demo.printed(/Press Ctrl-C/);
  expect(demo.output()).toMatch(WARNING);
  demo.signal('SIGINT');
  expect(await demo.closed).toBe(0);
});

test('so does the test kit, and settled does not wait for a collector that it lacks', async () => {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  await using cluster = await startTestCluster(join(ROOT, 'functions/widget'), { timeout: '1m' });
  expect(warn).toHaveBeenCalledWith(expect.stringMatching(WARNING));

  await cluster.create(Widget, { metadata: { name: 'hello' }, spec: { message: 'hi' } });
  await cluster.settled();
  await cluster.delete(Widget, 'hello');
  await cluster.settled();
  expect(await cluster.get({ apiVersion: 'v1', kind: 'ConfigMap' }, 'hello')).toMatchObject({
    data: { message: 'hi' },
  });
});
