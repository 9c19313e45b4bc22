// Which rule each built-in kind has, and the rules that take only a few lines.
import { own } from '../../base/json.ts';
import { pod } from './pod.ts';
import { claim, quota, volume } from './resources.ts';
import {
  conditionOf,
  count,
  failed,
  isStale,
  Malformed,
  NO_STATUS,
  NOT_OBSERVED,
  onceObserved,
  progressing,
  ready,
  record,
  records,
  trueCondition,
  type Fields,
  type Finding,
  type Parts,
  type Rule,
} from './rule.ts';
import { cronJob, daemonSet, deployment, job, replicaSet, statefulSet } from './workloads.ts';

/** By group. Kinds are named one by one, since a CRD may add others to these groups. */
const WITHOUT_STATUS: Record<string, string[]> = {
  '': ['ConfigMap', 'Endpoints', 'Event', 'LimitRange', 'PodTemplate', 'Secret', 'ServiceAccount'],
  'admissionregistration.k8s.io': [
    'MutatingAdmissionPolicy',
    'MutatingAdmissionPolicyBinding',
    'MutatingWebhookConfiguration',
    'ValidatingAdmissionPolicyBinding',
    'ValidatingWebhookConfiguration',
  ],
  apps: ['ControllerRevision'],
  'certificates.k8s.io': ['ClusterTrustBundle'],
  'coordination.k8s.io': ['Lease', 'LeaseCandidate'],
  'discovery.k8s.io': ['EndpointSlice'],
  'events.k8s.io': ['Event'],
  'networking.k8s.io': ['IPAddress', 'IngressClass', 'NetworkPolicy'],
  'node.k8s.io': ['RuntimeClass'],
  'rbac.authorization.k8s.io': ['ClusterRole', 'ClusterRoleBinding', 'Role', 'RoleBinding'],
  'resource.k8s.io': ['DeviceClass', 'ResourceClaimTemplate', 'ResourceSlice'],
  'scheduling.k8s.io': ['PriorityClass'],
  'storage.k8s.io': ['CSIDriver', 'CSINode', 'CSIStorageCapacity', 'StorageClass', 'VolumeAttributesClass'],
};

/** Whether this is a built-in kind whose type has no status, so that there is nothing to wait for. */
export function hasNoStatus(group: string, kind: string): boolean {
  return own(WITHOUT_STATUS, group)?.includes(kind) ?? false;
}

function loadBalancer({ status }: Parts): Finding {
  const hasAddress = records(record(status.loadBalancer).ingress).some(({ ip, hostname }) => ip || hostname);
  return hasAddress ? ready('has an address') : progressing('waits for a load balancer address');
}

function service(object: Parts): Finding {
  return object.spec.type === 'LoadBalancer' ? loadBalancer(object) : ready('exists');
}

function namespace({ status }: Parts): Finding {
  if (status.phase === 'Terminating') return { state: 'terminating', text: 'is being deleted' };
  return status.phase === 'Active' ? ready('is active') : NO_STATUS;
}

/** For a kind that one condition decides. */
function byCondition(status: Fields, type: string): Finding {
  const condition = conditionOf(status, type);
  if (!condition) return NO_STATUS;
  const word = type.toLowerCase();
  return condition.status === 'True' ? ready(`is ${word}`) : progressing(`is not ${word}`, condition.reason);
}

function crd({ metadata, status }: Parts): Finding {
  if (isStale(metadata, status)) return NOT_OBSERVED;
  // It stays established under its old names when new ones are refused.
  const names = conditionOf(status, 'NamesAccepted');
  if (names?.status === 'False') return failed('has a name that is taken', names.reason);
  return byCondition(status, 'Established');
}

const disruptionBudget = onceObserved(({ status }) => {
  // After a failure, the counts are still those of the last success.
  const { reason } = conditionOf(status, 'DisruptionAllowed') ?? {};
  if (reason === 'SyncFailed') return progressing('cannot count its Pods', reason);
  const [healthy, needed] = [count(status.currentHealthy), count(status.desiredHealthy)];
  return healthy < needed ? progressing(`has ${healthy} of ${needed} Pods healthy`) : ready('has enough healthy Pods');
});

/** `autoscaling/v1` has no field for conditions, and gives them in an annotation. */
function annotatedConditions(metadata: Fields): unknown {
  const text = record(metadata.annotations)['autoscaling.alpha.kubernetes.io/conditions'];
  try {
    return typeof text === 'string' ? JSON.parse(text) : undefined;
  } catch {
    throw new Malformed();
  }
}

function autoscaler({ metadata, status }: Parts): Finding {
  if (isStale(metadata, status)) return NOT_OBSERVED;
  const report = { conditions: status.conditions ?? annotatedConditions(metadata) };
  const able = conditionOf(report, 'AbleToScale');
  if (!able) return NO_STATUS;
  if (able.status !== 'True') return progressing('cannot scale its target', able.reason);
  if (trueCondition(report, 'ScalingActive')) return ready('is active');
  const { reason } = conditionOf(report, 'ScalingActive') ?? {};
  if (reason === 'ScalingDisabled') return ready('is idle while its target is scaled to zero');
  return progressing('is not active', reason);
}

/** By `group/Kind`. The core group is the empty one. */
export const BUILT_IN_RULES: ReadonlyMap<string, Rule> = new Map<string, Rule>([
  ['/Namespace', namespace],
  ['/PersistentVolume', volume],
  ['/PersistentVolumeClaim', claim],
  ['/Pod', pod],
  ['/ReplicationController', replicaSet],
  ['/ResourceQuota', quota],
  ['/Service', service],
  ['apiextensions.k8s.io/CustomResourceDefinition', crd],
  ['apiregistration.k8s.io/APIService', ({ status }) => byCondition(status, 'Available')],
  ['apps/DaemonSet', daemonSet],
  ['apps/Deployment', deployment],
  ['apps/ReplicaSet', replicaSet],
  ['apps/StatefulSet', statefulSet],
  ['autoscaling/HorizontalPodAutoscaler', autoscaler],
  ['batch/CronJob', cronJob],
  ['batch/Job', job],
  ['networking.k8s.io/Ingress', loadBalancer],
  ['policy/PodDisruptionBudget', disruptionBudget],
]);
