// The kinds that ask for an amount of something: storage and quotas.
import { readQuantity } from '../../base/quantity.ts';
import {
  failed,
  Malformed,
  NO_STATUS,
  NOT_OBSERVED,
  progressing,
  ready,
  record,
  trueCondition,
  unknown,
  type Finding,
  type Parts,
} from './rule.ts';

/** Kubernetes renamed the `Failed` ones to `Infeasible`. */
const RESIZE_REFUSED = new Set<unknown>([
  'ControllerResizeInfeasible',
  'NodeResizeInfeasible',
  'ControllerResizeFailed',
  'NodeResizeFailed',
]);

/** A quantity in billionths, so that `1Gi` and `1024Mi` are equal. */
function amount(value: unknown): bigint {
  const exact = typeof value === 'string' || typeof value === 'number' ? readQuantity(String(value)) : 'malformed';
  if (typeof exact === 'string') throw new Malformed();
  return exact.nanos;
}

export function claim({ spec, status }: Parts): Finding {
  if (!status.phase) return NO_STATUS;
  if (status.phase === 'Lost') return failed('has lost its volume');
  if (status.phase === 'Pending') return progressing('is not bound');
  if (status.phase !== 'Bound') return unknown('is in an unknown phase');

  // A claim has no `observedGeneration`. Just after an edit, only the sizes show that a resize is due.
  const requested = record(record(spec.resources).requests).storage ?? 0;
  const tooSmall = amount(record(status.capacity).storage ?? 0) < amount(requested);
  const resize = record(status.allocatedResourceStatuses).storage;
  if (tooSmall && RESIZE_REFUSED.has(resize)) return failed('cannot be resized', resize);
  if (trueCondition(status, 'FileSystemResizePending')) return progressing('waits for a Pod to finish its resize');
  if (tooSmall || trueCondition(status, 'Resizing')) return progressing('has not reached its requested size');

  const wantedClass = spec.volumeAttributesClassName;
  if (wantedClass && wantedClass !== status.currentVolumeAttributesClassName) {
    const change = record(status.modifyVolumeStatus);
    const refused = change.status === 'Infeasible' && change.targetVolumeAttributesClassName === wantedClass;
    return refused
      ? failed('cannot get its VolumeAttributesClass')
      : progressing('waits for its VolumeAttributesClass');
  }
  return ready('is bound');
}

export function volume({ status }: Parts): Finding {
  switch (status.phase) {
    case 'Available':
      return ready('is available');
    case 'Bound':
      return ready('is bound');
    case 'Pending':
      return progressing('is pending');
    case 'Released':
      return failed('was released by its claim, and cannot be bound as it is');
    case 'Failed':
      return failed('could not be reclaimed', status.reason);
    default:
      return status.phase ? unknown('is in an unknown phase') : NO_STATUS;
  }
}

/** The server enforces the limits in the status, to which a controller copies those in the spec. */
export function quota({ spec, status }: Parts): Finding {
  const wanted = Object.entries(record(spec.hard));
  const enforced = new Map(Object.entries(record(status.hard)));
  if (wanted.length > 0 && enforced.size === 0) return NO_STATUS;
  const copied = wanted.every(([name, limit]) => enforced.has(name) && amount(enforced.get(name)) === amount(limit));
  return copied && wanted.length === enforced.size ? ready('is enforced') : NOT_OBSERVED;
}
