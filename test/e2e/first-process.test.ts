// Real orphans need a PID namespace, which `npm run image` has. Here the launcher is only told that it is PID 1.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../../lib/control-plane/server-process.ts';
import { ROOT, writeFiles } from '../support/evenkeel.ts';

const MAIN = `
process.on('SIGHUP', () => console.log('hung up')).on('SIGINT', () => console.log('interrupted'));
process.on('SIGTERM', () => process.exit(7));
process.stdin.on('end', () => process.exit(9));
process.stdin.on('data', (text) => console.log(JSON.stringify([process.ppid, String(text), ...process.argv.slice(2)])));`;

test('as PID 1 the launcher becomes an init, which passes on arguments, input, signals and the exit code', async () => {
  const scratch = await scratchFolder('first-process');
  onTestFinished(() => scratch.remove());
  await cp(join(ROOT, 'bin'), join(scratch.path, 'bin'), { recursive: true });
  await writeFiles(scratch.path, { 'package.json': '{"type":"module"}', 'dist/services/cli/main.js': MAIN });
  const pretend = `data:text/javascript,if(process.ppid===${process.pid})Object.defineProperty(process,"pid",{value:1})`;
  const args = ['two words', '$HOME', ''];
  const init = spawn(process.execPath, ['--import', pretend, join(scratch.path, 'bin/evenkeel.js'), ...args]);
  onTestFinished(() => void init.stdin.end());
  const lines = createInterface({ input: init.stdout })[Symbol.asyncIterator]();

  init.stdin.write('typed');
  expect(JSON.parse((await lines.next()).value)).toEqual([init.pid, 'typed', ...args]);
  init.kill('SIGHUP');
  expect((await lines.next()).value).toBe('hung up');
  init.kill('SIGINT');
  expect((await lines.next()).value).toBe('interrupted');
  init.kill('SIGTERM');
  expect(await once(init, 'exit')).toEqual([7, null]);
});
