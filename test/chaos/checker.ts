import { LEASE_MS, type Fault } from './plan.ts';
import type { Line, Run } from './records.ts';
import { FUNCTIONS } from './workload.ts';

/** Judges a run from the API server's objects and the functions' own records. It asks the platform nothing. */

export interface Violation {
  guarantee: 'convergence' | 'cleanup' | 'one-at-a-time' | 'read-your-writes' | 'stays-up';
  key: string;
  detail: string;
}

export interface Verdict {
  violations: Violation[];
  /** Cases that only a lost lock made lawful. */
  excused: number;
}

export interface Snapshot {
  items: any[];
  inputs: any[];
  children: any[];
}

type Access = Extract<Line, { sentAt: number }>;

const accesses = (runs: Run[], type: Access['type']): Access[] =>
  runs.flatMap(({ lines }) => lines.filter((line): line is Access => line.type === type));

export function checkConvergence({ items, inputs, children }: Snapshot, runs: Run[]): Violation[] {
  const violations: Violation[] = [];
  const named = (objects: any[], name: string): any => objects.find(({ metadata }) => metadata.name === name);
  for (const { metadata, spec, status } of items) {
    if (metadata.deletionTimestamp) {
      violations.push({ guarantee: 'convergence', key: `guarded/${metadata.name}`, detail: 'it is still terminating' });
      continue;
    }
    const members = inputs.filter((input) => input.metadata.labels.group === spec.group).map(({ spec }) => spec.value);
    const wanted = JSON.stringify([metadata.uid, spec.value, named(inputs, spec.input)?.spec.value ?? null, members]);
    for (const name of FUNCTIONS) {
      const found = {
        child: named(children, `${metadata.name}-${name}`)?.metadata.annotations?.answer,
        status: status?.[name],
      };
      if (found.child === wanted && found.status === wanted) continue;
      const detail = `wanted ${wanted}; the child has ${found.child} and status has ${found.status}`;
      violations.push({ guarantee: 'convergence', key: `${name}/${metadata.name}`, detail });
    }
  }

  // An object that `guarded` has reconciled may go only after a `finalize` that returned.
  const owed = new Map<string, string>();
  const finalized = new Set<string>(items.map(({ metadata }) => metadata.uid));
  for (const { key, lines } of runs) {
    const [start, end] = [lines[0]!, lines.at(-1)!];
    if (start.type !== 'start' || !key.startsWith('guarded/')) continue;
    if (start.handler === 'reconcile') owed.set(start.uid, key);
    else if (end.type === 'end' && !end.error) finalized.add(start.uid);
  }
  for (const [uid, key] of owed) {
    if (!finalized.has(uid)) violations.push({ guarantee: 'cleanup', key, detail: `${uid} went without finalize` });
  }
  return violations;
}

/** Between a fault and the function's own record of what it caused lie a pipe and a busy scheduler. */
const SLACK_MS = 500;

/**
 * Whether a fault could have cost this replica a lock that it held over `span`, by the time `by`. Faults of NATS, the
 * API server and other replicas never can, and nor can SIGTERM. A silent replica keeps its locks for most of a lease.
 */
function lockAtRisk(faults: Fault[], replica: number, span: { start: number; end: number }, by: number): boolean {
  return faults.some((fault) => {
    if (span.start > fault.end + SLACK_MS || span.end < fault.start || by < fault.start) return false;
    switch (fault.kind) {
      case 'kill-redis':
      case 'flush-redis':
      case 'rewind-redis':
        return true;
      case 'cut-redis':
        return fault.replica === replica;
      case 'kill-replica':
      case 'freeze-replica':
      case 'stall-redis':
        return fault.replica === replica && Math.min(by, fault.end) - fault.start >= LEASE_MS / 2;
      default:
        return false;
    }
  });
}

/** A read or write is accepted only under the lock. A write that changed nothing may never have been sent. */
function heldLockAfter(run: Run, time: number): boolean {
  const reads = accesses([run], 'read');
  const sent = accesses([run], 'write').filter(
    ({ seen, at }) => !reads.some((read) => read.at < at && read.seen.version === seen.version),
  );
  return [...reads, ...sent].some(({ sentAt }) => sentAt > time);
}

export function checkOneAtATime(runs: Run[], faults: Fault[]): Verdict {
  const verdict: Verdict = { violations: [], excused: 0 };
  for (const [key, ofKey] of Map.groupBy(runs, (run) => run.key)) {
    const violated = (detail: string): number => verdict.violations.push({ guarantee: 'one-at-a-time', key, detail });
    for (const [index, first] of ofKey.entries()) {
      for (const second of ofKey.slice(index + 1)) {
        if (second.start >= first.lines.at(-1)!.at) break;
        const pair = [first, second];
        // No fault excuses this: once both have begun, one of them has lost the lock, whether or not it knows.
        if (pair.every((run) => heldLockAfter(run, second.start))) {
          violated(`runs ${first.id} and ${second.id} both had calls accepted after both had begun`);
        } else if (second.start >= first.end) continue;
        else if (pair.some((run) => lockAtRisk(faults, run.replica, run, second.start))) verdict.excused++;
        else violated(`runs ${first.id} and ${second.id} overlapped, and no fault could have cost either its lock`);
      }
    }
  }
  return verdict;
}

/** `deletions` says, by UID, when somebody other than the functions first tried to delete an object. */
export function checkReadYourWrites(runs: Run[], faults: Fault[], deletions: Map<string, number>): Verdict {
  const verdict: Verdict = { violations: [], excused: 0 };
  for (const [key, ofKey] of Map.groupBy(runs, (run) => run.key)) {
    const writes = accesses(ofKey, 'write');
    // A `finalize` may have deleted the child that it read, without living to record it.
    const finalizing = accesses(
      ofKey.filter(({ lines: [start] }) => start?.type === 'start' && start.handler === 'finalize'),
      'read',
    );
    const deletedBy = (uid: string, time: number): boolean =>
      (deletions.get(uid) ?? Infinity) < time || finalizing.some(({ seen, at }) => seen.uid === uid && at < time);
    const behind = (read: Access, { seen: written }: Access): boolean => {
      if (written.version === undefined) return read.seen.uid === written.uid;
      return read.seen.version === undefined ? !deletedBy(written.uid!, read.at) : read.seen.version < written.version;
    };

    for (const read of accesses(ofKey, 'read')) {
      const earlier = writes.filter(({ object, at }) => object === read.object && at <= read.sentAt);
      // Absence says nothing of the objects that had the name before the last.
      const judged = read.seen.uid ? earlier : earlier.toSorted((a, b) => a.at - b.at).slice(-1);
      for (const write of judged.filter((each) => behind(read, each))) {
        // A write that was on its way when its lock was lost may land behind a successor's back.
        const onItsWay = { start: write.sentAt, end: write.at };
        if (write.run !== read.run && lockAtRisk(faults, write.replica, onItsWay, write.at)) {
          verdict.excused++;
          continue;
        }
        const [saw, wrote] = [read, write].map(({ seen }) => JSON.stringify(seen));
        const detail = `run ${read.run} read its ${read.object} as ${saw} after run ${write.run} had written ${wrote}`;
        verdict.violations.push({ guarantee: 'read-your-writes', key, detail });
        break;
      }
    }
  }
  return verdict;
}
