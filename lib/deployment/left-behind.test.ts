import { expect, test } from 'vitest';
import { leftBehindBy } from './left-behind.ts';

const manifest = (namespace: string, more = {}): any => ({
  name: 'f',
  for: { apiVersion: 'example.com/v1', kind: 'Widget', namespaces: [namespace] },
  owns: [],
  reads: [],
  ...more,
});
const deployed = (generation: number, serving: object, leftBehind?: object[]): any => ({
  metadata: { generation },
  status: { serving: { manifest: serving }, leftBehind },
});

test('a finalizer that was dropped earlier is in doubt again when the function leaves its namespace', () => {
  const dropped = leftBehindBy(deployed(2, manifest('a', { finalizer: 'evenkeel.dev/f' })), manifest('a'));
  const generations = ['a', 'b'].map((next) => leftBehindBy(deployed(3, manifest('a'), dropped), manifest(next)));
  expect(generations).toMatchObject([[{ generation: 2 }], [{ generation: 3 }]]);
});
