import type { Clock } from '../../lib/base/clock.ts';
import type { Batch, ObjectEvent } from '../../lib/event-log/event-log.ts';
import { decodeLine, decodePage, toEvent, type Page } from './decode.ts';
import type { Exchange } from './api-call.ts';
import { failureOf, symptom, type WatchError } from './failure.ts';
import { Framer } from './line-splitter.ts';
import type { Health } from './health.ts';
import { pageRequest, probeRequest, watchRequest, type Target } from './requests.ts';
import type { Timings } from './settings.ts';

/** One chunk's or page's worth of changes. The marks and the checkpoint mean what they do in a batch. */
export interface Update extends Pick<Batch, 'crd' | 'crdChangedAt'> {
  syncStart?: true;
  events: ObjectEvent[];
  syncEnd?: true;
  checkpoint?: string;
  /** About how large the events were on the wire. */
  bytes: number;
}

/** Each state is one request. */
export type State =
  | { name: 'streaming-list' }
  | { name: 'list' }
  | { name: 'next-page'; token: string }
  | { name: 'validate'; resourceVersion: string }
  /** Its fields change as the watch goes, so that a failure finds the last position that was handed on. */
  | { name: 'watch'; resourceVersion: string; accepted?: true };

export interface Step {
  target: Target;
  exchange: Exchange;
  health: Health;
  timings: Timings;
  clock: Clock;
  random: () => number;
  pageSize: number;
  /** Returns a promise when reading must pause. */
  emit(update: Update): Promise<void> | undefined;
  onHealthy(): void;
  /** A watch is open and nothing of it has been read. A state in the answer is entered in its place. */
  onOpen(): Promise<State | undefined>;
  /** The server has ended a watch, perhaps well before the time that was asked for. */
  onEnd(early: boolean): void;
}

const END_BOOKMARK = 'k8s.io/initial-events-end';
/** A watch that lasted less than this part of its timeout was ended for another reason. */
const EARLY = 0.95;
const INTEGER = /^\d+$/;

/** Makes the state's request, hands on what it brings and returns the next state. Any failure is thrown. */
export function advance(state: State, step: Step): Promise<State> {
  switch (state.name) {
    case 'streaming-list':
      return streamingList(step);
    case 'list':
      return page(step);
    case 'next-page':
      return page(step, state.token);
    case 'validate':
      return validate(step, state.resourceVersion);
    case 'watch':
      return watch(step, state);
  }
}

async function page(step: Step, token?: string): Promise<State> {
  const { target, exchange, health, timings } = step;
  const request = pageRequest(target, step.pageSize, token);
  const text = await exchange.text(request, timings.listTimeoutMs + timings.silenceMarginMs, timings.pageLimitBytes);
  exchange.silence.stop();
  const { items, resourceVersion, token: next } = decodePage(text);
  if (!resourceVersion) throw symptom('malformed', 'the list has no resourceVersion, so the kind cannot be watched');
  health.contact();
  health.enter('syncing');
  await step.emit({
    events: items.map((item) => toEvent('put', item, target.source)),
    bytes: text.length,
    ...(token === undefined && { syncStart: true }),
    ...(next === undefined && { syncEnd: true, checkpoint: resourceVersion }),
  });
  return next === undefined ? { name: 'watch', resourceVersion } : { name: 'next-page', token: next };
}

/** Its timeout is too long to reveal a dead connection, so an ordinary watch takes over at the end bookmark. */
async function streamingList(step: Step): Promise<State> {
  const { target, exchange, health, timings, clock } = step;
  const timeoutSeconds = Math.ceil(timings.streamingListTimeoutMs / 1000);
  const late = (): WatchError => symptom('no-end-bookmark', 'its end bookmark did not come in time');
  const startedAt = clock.now();
  const request = watchRequest(target, timeoutSeconds);
  const body = await exchange.open(request, timings.watchTimeoutMs + timings.silenceMarginMs);
  exchange.expect(timings.endBookmarkMs, late);
  health.enter('syncing');

  const framer = new Framer(timings.lineLimitBytes);
  let update: Update = { syncStart: true, events: [], bytes: 0 };
  let initial = true;
  const onLine = (text: string): void => {
    if (update.syncEnd) return;
    const { type, object } = decodeLine(text);
    if (type !== 'ADDED') initial = false;
    if (type !== 'BOOKMARK') {
      update.events.push(toEvent(type === 'DELETED' ? 'delete' : 'put', object, target.source));
      update.bytes += text.length;
    } else if (object.metadata.annotations?.[END_BOOKMARK] === 'true') {
      update.syncEnd = true;
      update.checkpoint = object.metadata.resourceVersion;
    }
  };
  for await (const chunk of breakAsCut(body)) {
    // A server that ignores the request for a bookmark goes on to live events, which must not put off the alarm.
    if (initial) exchange.silence.heard();
    health.contact();
    framer.push(chunk, onLine);
    if (update.checkpoint !== undefined) {
      exchange.silence.stop();
      await step.emit(update);
      return { name: 'watch', resourceVersion: update.checkpoint };
    }
    if (update.events.length === 0) continue;
    const full = step.emit(update);
    update = { events: [], bytes: 0 };
    if (full) await exchange.silence.excuse(full);
  }
  if (clock.now() - startedAt >= timeoutSeconds * 1000) throw late();
  throw symptom('cut', 'the streaming list ended before its end bookmark');
}

/** A server that has begun to answer is not away, so a break counts against the streaming list as an early end does. */
async function* breakAsCut(body: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  try {
    yield* body;
  } catch (error) {
    throw symptom('cut', failureOf(error).message);
  }
}

/**
 * A server whose etcd was restored accepts a watch from the future, and stays silent. So ask where etcd is now.
 * `NotOlderThan` is only the second choice: it is answered by the watch cache, which trails etcd for as long as the kind
 * is idle on some servers, and would then refuse a good checkpoint.
 */
async function validate(step: Step, resourceVersion: string): Promise<State> {
  const { target, exchange, timings } = step;
  const silenceMs = timings.listTimeoutMs + timings.silenceMarginMs;
  const probe = async (notOlderThan?: string): Promise<Page> =>
    decodePage(await exchange.text(probeRequest(target, notOlderThan), silenceMs, timings.pageLimitBytes));
  try {
    const { resourceVersion: current } = await probe();
    if (!INTEGER.test(current) || !INTEGER.test(resourceVersion)) {
      await probe(resourceVersion);
    } else if (BigInt(current) < BigInt(resourceVersion)) {
      throw symptom('rewound', `the server is at resourceVersion ${current}, behind the saved ${resourceVersion}`);
    }
  } catch (error) {
    // An aggregated API need not understand the probe. The watch is then the only judge.
    const failure = failureOf(error);
    if (failure.kind !== 'status' || (failure.code !== 400 && failure.code !== 422)) throw error;
  }
  step.health.contact();
  return { name: 'watch', resourceVersion };
}

async function watch(step: Step, state: State & { name: 'watch' }): Promise<State> {
  const { target, exchange, health, timings, clock } = step;
  const from = state.resourceVersion;
  const timeoutSeconds = Math.ceil((timings.watchTimeoutMs / 1000) * (0.8 + 0.2 * step.random()));
  const request = watchRequest(target, timeoutSeconds, from);
  const body = await exchange.open(request, timeoutSeconds * 1000 + timings.silenceMarginMs);
  const acceptedAt = clock.now();
  const instead = await step.onOpen();
  if (instead) return instead;
  state.accepted = true;
  health.contact();
  health.enter('live');

  const framer = new Framer(timings.lineLimitBytes);
  let events: ObjectEvent[] = [];
  let bytes = 0;
  let latest: string | undefined;
  const onLine = (text: string): void => {
    const { type, object } = decodeLine(text);
    const { resourceVersion } = object.metadata;
    if (type !== 'BOOKMARK') {
      events.push(toEvent(type === 'DELETED' ? 'delete' : 'put', object, target.source));
      bytes += text.length;
    }
    latest = resourceVersion;
  };
  const flush = (): Promise<void> | undefined => {
    if (latest === undefined || (latest === state.resourceVersion && events.length === 0)) return undefined;
    if (state.resourceVersion === from && latest !== from) step.onHealthy();
    const update = { events, bytes, checkpoint: latest };
    state.resourceVersion = latest;
    events = [];
    bytes = 0;
    return step.emit(update);
  };

  const cancel = clock.after(timings.healthyAfterMs, step.onHealthy);
  try {
    for await (const chunk of body) {
      exchange.silence.heard();
      health.contact();
      try {
        framer.push(chunk, onLine);
      } finally {
        // The events before a bad line count.
        const full = flush();
        if (full) await exchange.silence.excuse(full);
      }
    }
  } finally {
    cancel();
  }

  step.onEnd(clock.now() - acceptedAt < timeoutSeconds * 1000 * EARLY);
  if (state.resourceVersion === from && clock.now() - acceptedAt < timings.emptyWatchMs) {
    throw symptom('empty-watch', 'the server closed the watch at once, with nothing new');
  }
  step.onHealthy();
  health.contact();
  health.note('debug', 'the watch ended; resuming');
  // Not even a bookmark: that is also how a watch from the future looks.
  return { name: latest === undefined ? 'validate' : 'watch', resourceVersion: state.resourceVersion };
}
