import { expect, test } from 'vitest';
import { digest } from '../base/json.ts';
import { compileView } from './view.ts';

const object = (resourceVersion: string, generation: number | undefined, id: unknown) => ({
  apiVersion: 'a/v1',
  kind: 'A',
  metadata: { name: 'a', uid: 'a', resourceVersion, generation },
  spec: { id, other: 1 },
  status: { id },
});
const ROUNDED = Number(1234567890123456789n);

test.each([
  ['spec', 2, true],
  ['spec.id', 2, true],
  ['spec', 1, false],
  ['spec', undefined, true],
  ['spec.other', 2, false],
  ['status.id', 1, true],
])(
  'with a rounded integer, `changed: [%s]` and generation %s next, the edit counts: %s',
  async (path, next, counts) => {
    const { fingerprint } = await compileView({ id: 'v', metadataOnly: false, changed: [path] });
    const before = fingerprint(object('1', next && 1, ROUNDED));
    expect(fingerprint(object('2', next, ROUNDED)) !== before).toBe(counts);
  },
);

test('the fingerprint of any other object depends on its values alone', async () => {
  const { fingerprint } = await compileView({ id: 'v', metadataOnly: false, changed: ['spec.id'] });
  for (const id of [1, Number.MAX_SAFE_INTEGER, '1234567890123456789', 0.1 + 0.2]) {
    expect(fingerprint(object('1', 1, id))).toBe(digest([[id]]));
  }
});
