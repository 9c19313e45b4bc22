import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runOnce } from 'evenkeel/testing';
import greeting from './greeting.ts';

test('a Greeting says hello', async () => {
  const { writes } = await runOnce(greeting, { object: { metadata: { name: 'hello' }, spec: { who: 'Kubernetes' } } });
  assert.deepEqual(writes.find(({ kind }) => kind === 'ConfigMap')?.object.data, { message: 'Hello, Kubernetes!' });
});
