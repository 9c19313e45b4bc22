import { digest } from '../base/json.ts';
import type { Manifest } from '../manifest/manifest.ts';
import { hiddenTopic } from '../manifest/topics.ts';
import type { Dependency, Lock } from './key-runs.ts';
import type { Cause } from './key-state.ts';
import type { Wake } from './queue.ts';

/** Stands where a source's id does in a dependency on a topic. No source has an id without a dash. */
export const TOPICS = 'topics';

const LONGEST_TOPIC = 200;
/** A rate holds the others back until its function has not named it for this long, and for two of its turns. */
export const RATE_MEMORY_MS = 600_000;
/** A turn that is this near is not given back: the function's process may use it before it hears that its run is over. */
export const RETURN_MARGIN_MS = 100;

/** A topic as it is shown and stored. A long one is cut short, and ends in a digest of the whole. */
const shortTopic = (topic: string): string =>
  topic.length > LONGEST_TOPIC ? `${topic.slice(0, LONGEST_TOPIC).toWellFormed()}…#${digest(topic)}` : topic;

/** As JSON, any text survives UTF-8 and Lua. */
export function topicDependency(functionName: string, topic: string): Dependency {
  return { source: TOPICS, viewTag: `${functionName}|${JSON.stringify(shortTopic(topic))}` };
}

export function topicWake(functionName: string, topic: string, cause: Cause): Wake {
  const keys = { topic: topicDependency(functionName, topic) };
  return { keys, lane: 'fresh', cause: { ...cause, topic: shortTopic(topic) } };
}

/** Whoever names a topic cannot know whether a run has found a Secret's value in it, so both of its forms are woken. */
export const topicWakes = (functionName: string, topic: string, cause: Cause): Wake[] =>
  [topic, hiddenTopic(topic)].map((each) => topicWake(functionName, each, cause));

/** A function with no `for` has one key, whether or not that has run yet. */
export const everyKeyOf = ({ name, standalone }: Manifest): Wake['keys'] => (standalone ? [name] : 'every');

export const topicOf = ({ source, viewTag }: Dependency): string | undefined =>
  source === TOPICS ? (JSON.parse(viewTag.slice(viewTag.indexOf('|') + 1)) as string) : undefined;

export interface Turn {
  waitMs: number;
  /** The activation of the revision whose rate holds, if that is slower than the one that was asked for. */
  slowedBy?: string;
}

/** Replaces one of a function's notes, and wakes keys in the same step. With no `to`, the note is deleted. */
export interface NoteChange {
  name: string;
  /** What the caller has read. */
  from?: string;
  to?: string;
  wakes: Wake[];
}

/** What ties a function to the world outside the cluster: topics, limits, the clock and its environment. */
export interface Outside {
  /**
   * Reserves the next free turn in a limit. Turns are spaced by the longest interval that a current
   * revision has lately named. Throws `Superseded` under a lost lock.
   */
  reserveTurn(lock: Lock, name: string, intervalMs: number): Promise<Turn>;
  /** Frees the turns that were reserved under this lock and are still to come. The lock need not be held any more. */
  returnTurns(lock: Lock, name: string): Promise<void>;

  /** What a function's keys have been woken for, such as the last time of its schedule, as text by name. */
  notes(functionName: string): Promise<Record<string, string>>;
  /** Gives the number of keys woken. Nothing, and no change, if the note is not `from` or the activation not current. */
  changeNote(functionName: string, activation: string, change: NoteChange): Promise<number | undefined>;
}
