import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { EMPTY_SOURCE, type CrdCheck } from '../../lib/store/source-cache.ts';
import { silentLog as log } from '../../lib/base/log.ts';
import { CrdGate } from './crd-gate.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function gateFor(apiVersion: string, peer: object = { checksCrds: true }) {
  const seen = {
    crd: undefined as CrdCheck | undefined,
    stamp: '',
    serving: undefined as string | undefined,
    forgotten: 0,
  };
  const parts: any = {
    log,
    store: { load: async () => ({ state: { ...EMPTY_SOURCE, crd: seen.crd, stamp: seen.stamp } }) },
  };
  const membership: any = { installation: { replicas: [{ roles: ['ingest'], ...peer }] } };
  const manifest = { name: 'fn', for: { apiVersion, kind: 'Thing' }, owns: [], reads: [] };
  const fn: any = { manifest };
  const runner: any = { serve: (activation?: string) => (seen.serving = activation), forget: () => seen.forgotten++ };
  new CrdGate(parts, membership, fn, runner).serve('new');
  return seen;
}

test('a revision on built-in kinds starts at once', () => {
  expect(gateFor('apps/v1').serving).toBe('new');
});

test('a revision waits for its own check however long that takes, and forgets the kind when the CRD changes', async () => {
  const seen = gateFor('example.com/v1');
  seen.crd = { version: 'uid/1', activations: ['old'] };
  await vi.advanceTimersByTimeAsync(60_000);
  expect(seen.serving).toBeUndefined();
  seen.crd = { version: 'uid/1', activations: ['new'] };
  await vi.advanceTimersByTimeAsync(1000);
  expect(seen).toMatchObject({ serving: 'new', forgotten: 1 });
  seen.crd = { version: 'uid/2', activations: ['new'] };
  await vi.advanceTimersByTimeAsync(10_000);
  expect(seen).toMatchObject({ serving: 'new', forgotten: 2 });
});

test('a kind whose CRD may not be read is forgotten at each sync', async () => {
  const seen = gateFor('example.com/v1');
  Object.assign(seen, { crd: { version: 'unknown', activations: ['new'] }, stamp: 'first' });
  await vi.advanceTimersByTimeAsync(10_000);
  seen.forgotten = 0;
  seen.stamp = 'second';
  await vi.advanceTimersByTimeAsync(10_000);
  expect(seen.forgotten).toBe(1);
});

test('a revision does not wait for ever on a replica that checks no CRDs', async () => {
  const seen = gateFor('example.com/v1', {});
  await vi.advanceTimersByTimeAsync(5000);
  expect(seen.serving).toBeUndefined();
  await vi.advanceTimersByTimeAsync(10_000);
  expect(seen.serving).toBe('new');
});
