import { expect, test } from 'vitest';
import type { RunRequest } from '../protocol.ts';
import { admit } from './admit.ts';

const mutateTo = (text: string) =>
  admit((object: any) => void (object.data = { text }), { handler: 'mutate', object: {} } as RunRequest, {});

test('a huge edit by mutate is refused before it leaves the process', async () => {
  expect((await mutateTo('x'.repeat(3_000_000))).patch?.length).toBeGreaterThan(3_000_000);
  const refusal = await mutateTo('x'.repeat(9_000_000)).then(() => 'sent', String);
  expect(refusal).toMatch(/over the limit of 8 MiB/);
});
