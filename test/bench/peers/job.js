// The two writes of the Widget job, as Evenkeel sends them. The peers are JavaScript so as not to pay for type stripping.

/** Shared by all contenders, so that each can take over another's converged objects. */
export const MANAGER = 'evenkeel/widget';
export const CONCURRENCY = 16;

export function childOf({ apiVersion, kind, metadata: { name, namespace, uid }, spec }) {
  const owner = { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name, namespace, ownerReferences: [owner] },
    data: { message: spec.message },
  };
}

export function statusOf({ metadata: { resourceVersion, generation } }) {
  return { metadata: { resourceVersion }, status: { observedGeneration: generation } };
}
