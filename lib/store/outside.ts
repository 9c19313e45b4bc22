import { digest } from '../base/json.ts';
import type { Dependency, Lock } from './key-runs.ts';

/** Stands where a source's id does in a dependency on a topic. No source has an id without a dash. */
export const TOPICS = 'topics';

const LONGEST_TOPIC = 200;
/** A rate holds the others back until its function has not named it for this long, and for two of its turns. */
export const RATE_MEMORY_MS = 600_000;
/** A turn that is this near is not given back: the function's process may use it before it hears that its run is over. */
export const RETURN_MARGIN_MS = 100;

/** A topic as it is shown and stored. A long one is cut short, and ends in a digest of the whole. */
export const shortTopic = (topic: string): string =>
  topic.length > LONGEST_TOPIC ? `${topic.slice(0, LONGEST_TOPIC).toWellFormed()}…#${digest(topic)}` : topic;

/** As JSON, any text survives UTF-8 and Lua. */
export function topicDependency(functionName: string, topic: string): Dependency {
  return { source: TOPICS, viewTag: `${functionName}|${JSON.stringify(shortTopic(topic))}` };
}

export const topicOf = ({ source, viewTag }: Dependency): string | undefined =>
  source === TOPICS ? (JSON.parse(viewTag.slice(viewTag.indexOf('|') + 1)) as string) : undefined;

/** When a function's keys were last woken by the clock. Times are the store's. */
export interface ClockMarks {
  activation: string;
  /** The schedule's times up to here have been dealt with. */
  scheduledAt: number;
  /** Only a standalone function goes by this. The others' resyncs follow their sources. */
  resyncedAt: number;
}

/** What ties a function to the world outside the cluster: topics, limits and its schedule. */
export interface Outside {
  /** Registers a `topicDependency`, which `finish` drops like any other. Throws `Superseded` under a lost lock. */
  dependOn(lock: Lock, dependency: Dependency): Promise<void>;
  /** The keys that have this `topicDependency`. */
  dependents(functionName: string, dependency: Dependency): Promise<string[]>;

  /**
   * Reserves the next free turn in a limit, and gives the milliseconds until it. Turns are spaced by the longest interval
   * that a current revision has lately named. Throws `Superseded` under a lost lock.
   */
  reserveTurn(lock: Lock, name: string, intervalMs: number): Promise<number>;
  /** Frees the turns that were reserved under this lock and are still to come. The lock need not be held any more. */
  returnTurns(lock: Lock, name: string): Promise<void>;

  /**
   * Takes the right to wake a function's keys by the clock, which lasts until `releaseClock` or the replica's lapse.
   * Nothing if another live replica has it, or the activation is not current.
   */
  claimClock(functionName: string, activation: string, replica: string): Promise<{ marks?: ClockMarks } | undefined>;
  /** Saves the marks, if any are given. It does nothing unless this replica has the claim. */
  releaseClock(functionName: string, replica: string, marks?: ClockMarks): Promise<void>;
}
