// The `scale` subresource, as a view of one field of its object.
import { isRecord, own } from '../base/json.ts';
import type { KubeObject } from '../kube/types.ts';
import { mergePatched } from '../kube/patches.ts';
import type { Means, Prediction } from './predict.ts';
import { checkPreconditions, simulate, successorOf, type Write } from './simulate.ts';

const fieldAt = (object: unknown, path: string[]): unknown =>
  path.reduce((parent, key) => (isRecord(parent) ? own(parent, key) : undefined), object);

export function scaleOf(object: KubeObject, replicasPath: string[]): KubeObject {
  const { name, namespace, uid, resourceVersion } = object.metadata;
  return {
    ...{ apiVersion: 'autoscaling/v1', kind: 'Scale', metadata: { name, namespace, uid, resourceVersion } },
    spec: { replicas: fieldAt(object, replicasPath) ?? 0 },
    status: { replicas: fieldAt(object, ['status', 'replicas']) ?? 0 },
  };
}

export async function predictScale(write: Write, { kinds, overlay, send }: Means): Promise<Prediction> {
  const { target } = write;
  const written = overlay.written(target);
  const before = written ? written.before : await overlay.fetch(target);
  const current = written ? written.after : before;
  checkPreconditions(write, current);
  const path = await kinds.replicasPath(target);
  let scale = simulate(write, scaleOf(current!, path));
  const isStored = before?.metadata.uid === current!.metadata.uid;
  const unverified = isStored ? await kinds.whyNotSent(target) : 'it is written again after its creation';
  if (!unverified) scale = await send({ ...write, type: 'merge', body: { spec: scale.spec } });
  const replicas: unknown = fieldAt(scale, ['spec', 'replicas']) ?? 0;
  const patch = path.reduceRight((inner, key) => ({ [key]: inner }), replicas);
  return { before, after: successorOf(current!, mergePatched(current, patch) as KubeObject), unverified };
}
