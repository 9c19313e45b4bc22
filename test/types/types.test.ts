import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { TSC } from '../support/evenkeel.ts';

// An unused @ts-expect-error is an error too, so this fails when a mistake starts to compile.
test('right uses of the function API compile, and mistakes do not', { timeout: 360_000 }, () => {
  const { stdout, status } = spawnSync(process.execPath, [TSC, '--project', import.meta.dirname], { encoding: 'utf8' });
  expect(stdout).toBe('');
  expect(status).toBe(0);
});
