// The kinds that make Pods.
import {
  conditionOf,
  count,
  failed,
  NO_STATUS,
  onceObserved,
  progressing,
  ready,
  record,
  trueCondition,
  withReason,
  type Fields,
  type Finding,
  type Parts,
} from './rule.ts';

const replicasOf = (spec: Fields): number => count(spec.replicas ?? 1);

/** Says how many are missing, if any are. */
function tooFew(actual: unknown, wanted: number, what: string): string | undefined {
  return count(actual) < wanted ? `has ${count(actual)} of ${wanted} ${what}` : undefined;
}

/** Says why there are not exactly as many replicas as wanted, all of them available. */
function replicasToWaitFor(status: Fields, wanted: number): string | undefined {
  // Only newer clusters report the Pods that are shutting down.
  const extra = Math.max(count(status.replicas) - wanted, 0) + count(status.terminatingReplicas);
  return (
    tooFew(Math.min(count(status.availableReplicas), count(status.replicas)), wanted, 'replicas available') ??
    (extra > 0 ? `still has ${extra} old ${extra === 1 ? 'replica' : 'replicas'}` : undefined)
  );
}

const allAvailable = (wanted: number): Finding =>
  ready(wanted === 0 ? 'is scaled to zero' : `has ${wanted} of ${wanted} replicas available`);

export const deployment = onceObserved(({ spec, status }) => {
  const wanted = replicasOf(spec);
  const waiting = tooFew(status.updatedReplicas, wanted, 'replicas updated') ?? replicasToWaitFor(status, wanted);
  // The counts come first, since a missed deadline can stay in the conditions after the Pods have recovered.
  if (!waiting) return allAvailable(wanted);
  if (spec.paused) return progressing(`is paused and ${waiting}`);
  const text = withReason(waiting, trueCondition(status, 'ReplicaFailure')?.reason);
  const timedOut = conditionOf(status, 'Progressing')?.reason === 'ProgressDeadlineExceeded';
  return timedOut ? failed(`missed its progress deadline and ${text}`) : progressing(text);
});

/** Also for a ReplicationController. */
export const replicaSet = onceObserved(({ spec, status }) => {
  const wanted = replicasOf(spec);
  const waiting = replicasToWaitFor(status, wanted);
  return waiting ? progressing(waiting, trueCondition(status, 'ReplicaFailure')?.reason) : allAvailable(wanted);
});

export const statefulSet = onceObserved(({ spec, status }) => {
  const wanted = replicasOf(spec);
  const strategy = record(spec.updateStrategy);
  const onDelete = strategy.type === 'OnDelete';
  // So many replicas are meant to stay as they are.
  const partition = onDelete ? 0 : count(record(strategy.rollingUpdate).partition);

  const waiting = replicasToWaitFor(status, wanted);
  if (waiting) return progressing(waiting);
  const outdated = tooFew(status.updatedReplicas, wanted - partition, 'replicas updated');
  if (outdated) return progressing(outdated, onDelete && 'OnDelete');
  // With OnDelete or a partition, `currentRevision` may never catch up.
  if (!onDelete && partition === 0 && wanted > 0 && status.currentRevision !== status.updateRevision) {
    return progressing('has not finished its rolling update');
  }
  return allAvailable(wanted);
});

export const daemonSet = onceObserved(({ spec, status }) => {
  if (typeof status.desiredNumberScheduled !== 'number') return NO_STATUS;
  const wanted = count(status.desiredNumberScheduled);
  const outdated = tooFew(status.updatedNumberScheduled, wanted, 'Pods updated');
  if (outdated) return progressing(outdated, record(spec.updateStrategy).type === 'OnDelete' && 'OnDelete');
  const unavailable = tooFew(status.numberAvailable, wanted, 'Pods available');
  if (unavailable) return progressing(unavailable);
  return ready(wanted === 0 ? 'has no node to run on' : `has ${wanted} of ${wanted} Pods available`);
});

export function job({ spec, status }: Parts): Finding {
  // `FailureTarget` comes first, while the Job's last Pods are stopped. Nothing takes it back.
  const failure = trueCondition(status, 'Failed') ?? trueCondition(status, 'FailureTarget');
  if (failure) return failed('has failed', failure.reason);
  if (trueCondition(status, 'Complete')) return ready('is complete');
  if (spec.suspend) return progressing('is suspended');
  return Object.keys(status).length === 0 ? NO_STATUS : progressing('is not complete');
}

/** Its status stays empty until its first Job, and does not say how the last one ended. */
export function cronJob({ spec }: Parts): Finding {
  return ready(spec.suspend ? 'is suspended' : 'is scheduled');
}
