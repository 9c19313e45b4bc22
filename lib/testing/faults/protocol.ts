// What the test kit and the process that runs the functions say to each other.
import type { ResourceRef } from '../../kube/types.ts';

/** One request of a function that is meant to change an object. */
export interface Write {
  verb: string;
  /** As in `Deployment` or `Widget/status`. */
  what: string;
  /** As `shownName` gives it. */
  name: string;
  /** The key that sent it was finalizing. */
  finalizing: boolean;
  /** Absent if it was refused. */
  object?: ResourceRef & { uid: string };
  changed: boolean;
}

/** Where the function's process dies. It goes by name and not by position, since parallel writes come in any order. */
export interface Cut {
  when: 'before' | 'after';
  /** As `labelOf` gives it. */
  label: string;
  /** From 1, within the step. */
  occurrence: number;
  /** The names that are the same in every run. */
  stableNames: string[];
  /** No key runs after the cut, until they are released. */
  thenHold: boolean;
}

/** A key that has had a turn in this trial, and is still there. */
export interface KeyReport {
  function: string;
  key: string;
  primary?: ResourceRef & { uid: string };
  hasTimer: boolean;
  waitingFor?: string;
  /** Its `finalize` has asked to be run again. */
  cleaningUp?: boolean;
  error?: string;
  terminal?: boolean;
  /** It was stopped, since its runs never cease to write. This was its last write. */
  endless?: string;
}

export interface Report {
  /** Since the last report. */
  writes: Write[];
  keys: KeyReport[];
  turns: number;
  /** The cut has been made. */
  cut: boolean;
}

export interface Commands {
  begin(namespace: string): void;
  /** Begins the count of writes afresh. */
  step(cut?: Cut): void;
  holdKeys(): void;
  holdWatch(kind: string): void;
  release(): Promise<void>;
  fireTimers(): Promise<void>;
  /** Until as many calls of `releaseTimers`, a timer starts no run but a retry. These two need no trial. */
  holdTimers(): void;
  releaseTimers(): Promise<void>;
  /** Runs each of the trial's keys. With `restart`, in a new process. */
  runAgain(restart: boolean): Promise<void>;
  report(): Report;
  end(): Promise<void>;
}

export type Command = {
  [Name in keyof Commands]: { id: number; name: Name; args: Parameters<Commands[Name]> };
}[keyof Commands];
export type Answer = { id: number; value?: unknown; error?: string };

/** Stands for the trial's namespace, wherever its name turns up. */
export const NAMESPACE = 'NAMESPACE';

/** An object's name as it is the same in each trial. */
export function shownName(trial: string, { namespace, name }: { namespace?: string; name: string }): string {
  return (namespace && namespace !== trial ? `${namespace}/${name}` : name).replaceAll(trial, NAMESPACE);
}

/** As in `delete StatefulSet a`. A name that differs from run to run is `*`. */
export function labelOf({ verb, what, name }: Pick<Write, 'verb' | 'what' | 'name'>, stableNames?: string[]): string {
  return `${verb} ${what} ${!stableNames || stableNames.includes(name) ? name : '*'}`;
}
