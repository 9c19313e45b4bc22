import type { Lane } from '../queue/queue.ts';
import type { Cause } from './key-state.ts';
import type { CacheRead } from './key-runs.ts';
import {
  EMPTY_SOURCE,
  type Digest,
  type CachedObject,
  type SourceState,
  type Stored,
  type Wake,
} from './source-cache.ts';

export type Text = string | null;
export type AnswerReply = [checkpoint: Text, stamp: Text, digests: Text[], objects: Text[], tooLarge?: 1];

export function parse<T>(text: Text | undefined): T | undefined {
  return text ? (JSON.parse(text) as T) : undefined;
}

/** A flat list of fields and values. RESP3 servers may nest the pairs, which comes to the same. */
export function pairs(reply: unknown): [string, string][] {
  const flat = (reply as string[]).flat();
  return Array.from({ length: flat.length / 2 }, (_, index) => [flat[index * 2]!, flat[index * 2 + 1]!]);
}

export function toState(fields: [string, string][]): SourceState {
  const state: Record<string, unknown> = { ...EMPTY_SOURCE };
  for (const [field, value] of fields) if (Object.hasOwn(EMPTY_SOURCE, field)) state[field] = JSON.parse(value);
  return state as unknown as SourceState;
}

export function toEntry(digest: Text | undefined, stored: Text | undefined): CachedObject | undefined {
  return digest && stored ? { ...(JSON.parse(stored) as Stored), digest: JSON.parse(digest) as Digest } : undefined;
}

export function toAnswer([checkpoint, stamp, digests, objects, tooLarge]: AnswerReply): CacheRead {
  return {
    checkpoint: parse<string>(checkpoint) ?? '',
    stamp: parse<string>(stamp) ?? '',
    entries: digests.flatMap((digest, index) => toEntry(digest, objects[index]) ?? []),
    ...(tooLarge && { tooLarge: true }),
  };
}

export function toCauses(lines: Text): Cause[] {
  return lines ? lines.split('\n').map((line) => JSON.parse(line) as Cause) : [];
}

export function toWakes(reply: unknown): Wake[] {
  return pairs(reply).map(([member, lane]) => {
    const split = member.indexOf('\0');
    return { functionName: member.slice(0, split), key: member.slice(split + 1), lane: lane as Lane };
  });
}
