// Objects as the API server stores and sends them, for seeding etcd and for the synthetic server.
import { childOf, MANAGER } from './peers/job.js';

export const NAMESPACE = 'bench';
export const WIDGETS = `/apis/example.com/v1/namespaces/${NAMESPACE}/widgets`;
export const CHILDREN = `/api/v1/namespaces/${NAMESPACE}/configmaps`;

const CREATED = '2025-01-01T00:00:00Z';
/** Brings a Widget to about 1 KiB without its managed fields. */
const PADDING = 'x'.repeat(760);

export const nameOf = (index: number): string => `w-${String(index).padStart(7, '0')}`;
const uidOf = (kind: number, index: number): string =>
  `0000000${kind}-0000-4000-8000-${String(index).padStart(12, '0')}`;

function managed(manager: string, operation: string, apiVersion: string, fieldsV1: object, subresource?: string) {
  return { manager, operation, apiVersion, time: CREATED, fieldsType: 'FieldsV1', fieldsV1, subresource };
}

export function widget(index: number, converged = false): any {
  const apiVersion = 'example.com/v1';
  const spec = { 'f:spec': { '.': {}, 'f:message': {}, 'f:padding': {} } };
  const status = { 'f:status': { '.': {}, 'f:observedGeneration': {} } };
  const managedFields = [managed('test-admin', 'Update', apiVersion, spec)];
  if (converged) managedFields.push(managed(MANAGER, 'Update', apiVersion, status, 'status'));
  const identity = { name: nameOf(index), namespace: NAMESPACE, uid: uidOf(1, index) };
  return {
    apiVersion,
    kind: 'Widget',
    metadata: { ...identity, creationTimestamp: CREATED, generation: 1, managedFields },
    spec: { message: `message ${index}`, padding: PADDING },
    status: converged ? { observedGeneration: 1 } : undefined,
  };
}

/** The ConfigMap that the job makes of `widget(index)`. */
export function child(index: number): any {
  const applied = childOf(widget(index));
  const owners = { [`k:{"uid":"${uidOf(1, index)}"}`]: {} };
  const fields = { 'f:data': { 'f:message': {} }, 'f:metadata': { 'f:ownerReferences': owners } };
  const managedFields = [managed(MANAGER, 'Apply', 'v1', fields)];
  return {
    ...applied,
    metadata: { ...applied.metadata, uid: uidOf(2, index), creationTimestamp: CREATED, managedFields },
  };
}

const fields = (properties: object): object => ({ type: 'object', properties });

export const WIDGET_CRD = {
  metadata: { name: 'widgets.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Widget', plural: 'widgets' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: {
          openAPIV3Schema: fields({
            spec: fields({ message: { type: 'string' }, padding: { type: 'string' } }),
            status: fields({ observedGeneration: { type: 'integer' } }),
          }),
        },
      },
    ],
  },
};
