import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { waitFor } from '../../test/support/wait.ts';
import { KEPT_BATCHES } from './batches.ts';
import type { Batch } from './event-log.ts';
import { MemoryEventLog } from './memory.ts';
import { Shortcut } from './shortcut.ts';

const EVENT: any = { type: 'put', object: { metadata: { name: 'a' } } };

let log: MemoryEventLog;
let shortcut: Shortcut;
let logged: number[];
let stops: AbortController[];

beforeEach(() => {
  log = new MemoryEventLog();
  [shortcut, logged, stops] = [new Shortcut(log), [], []];
  const publish = log.publish.bind(log);
  log.publish = (source, batch) => (logged.push(batch.sequence), publish(source, batch));
});
afterEach(() => stops.forEach((stop) => stop.abort()));

const publish = (sequence: number, events = [EVENT], term = 't') =>
  shortcut.publish('s', { term, sequence, events, receivedAt: 0 });

function subscribe(to: Pick<Shortcut, 'subscribe'> = shortcut, handle: (batch: Batch) => unknown = () => {}) {
  const [stop, seen] = [new AbortController(), [] as number[]];
  stops.push(stop);
  const done = (async () => {
    for await (const batch of to.subscribe('s', stop.signal)) {
      seen.push(batch.sequence);
      await handle(batch);
    }
  })();
  const saw = async (...sequences: number[]) => {
    await waitFor(() => seen.length >= sequences.length);
    expect(seen).toEqual(sequences);
  };
  return { stop, saw, done };
}

test('events go straight to a subscriber in this process, and heartbeats through the log', async () => {
  const { saw } = subscribe();
  await publish(1);
  await publish(2);
  await waitFor(() => shortcut.handled('s', 't') === 2);
  await publish(3, []);
  await saw(1, 2, 3);
  await publish(4);
  await saw(1, 2, 3, 4);
  expect(logged).toEqual([3]);
});

test('no batch overtakes one that is still in the log, and the shortcut is taken again after it', async () => {
  await publish(1);
  await publish(2);
  const gate = Promise.withResolvers<void>();
  const { saw } = subscribe(shortcut, () => gate.promise);
  await saw(1);
  await publish(3);
  gate.resolve();
  await saw(1, 2, 3);
  await publish(4);
  await saw(1, 2, 3, 4);
  expect(logged).toEqual([1, 2, 3]);
});

test('while the log is away nothing passes, so that the outage shows', async () => {
  subscribe();
  vi.spyOn(log, 'healthy').mockReturnValue(false);
  vi.spyOn(log, 'publish').mockRejectedValue(new Error('not reachable'));
  await expect(publish(1)).rejects.toThrow('not reachable');
});

test.each(['is stopped', 'throws'])('what a subscriber that %s has not finished goes to the next', async (how) => {
  const gate = Promise.withResolvers<void>();
  const first = subscribe(shortcut, ({ sequence }) => sequence === 2 && gate.promise);
  for (const sequence of [1, 2]) await publish(sequence);
  await publish(3, []);
  await first.saw(1, 2);
  if (how === 'throws') gate.reject(new Error('failed'));
  else {
    first.stop.abort();
    gate.resolve();
  }
  await first.done.catch(() => {});
  await publish(4);
  await subscribe(log).saw(2, 3, 4);
});

test('heartbeats behind a subscriber that hangs are bounded', async () => {
  subscribe(shortcut, () => new Promise(() => {}));
  await publish(1);
  for (let sequence = 2; sequence <= KEPT_BATCHES + 1; sequence++) await publish(sequence, []);
  expect(logged).toEqual([KEPT_BATCHES + 1]);
});

test('a batch from the log stays there until it has been handled', async () => {
  await publish(1);
  const first = subscribe(shortcut, () => first.stop.abort());
  await first.done;
  await subscribe().saw(1);
  expect(logged).toEqual([1]);
});

test('ingest learns when dispatch is done with a batch of its term', async () => {
  const { signal } = new AbortController();
  expect(shortcut.inFlight('s', 't', 1, signal)).toBeUndefined();
  const gate = Promise.withResolvers<void>();
  const { saw } = subscribe(shortcut, () => gate.promise);
  await publish(1);
  await saw(1);
  const landed = shortcut.inFlight('s', 't', 1, signal);
  expect([landed, shortcut.handled('s', 't')]).toEqual([expect.any(Promise), 0]);
  gate.resolve();
  await landed;
  expect([shortcut.handled('s', 't'), shortcut.handled('s', 'another')]).toEqual([1, 0]);
  expect(shortcut.inFlight('s', 't', 1, signal)).toBeUndefined();
});
