import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { sayError } from './say.ts';

test('a temporary folder that cannot be made is told with its fix, and only a bug with its stack', async () => {
  const printed = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => printed.mockRestore());

  await mkdtemp(join(import.meta.filename, 'x')).catch(sayError);
  expect(printed.mock.lastCall![0]).toMatch(/^error: ENOTDIR.*\. Set TMPDIR to a folder that can be written$/);

  sayError(new TypeError('a bug'));
  expect(printed.mock.lastCall![0]).toMatch(/^TypeError: a bug\n\s+at /);
});
