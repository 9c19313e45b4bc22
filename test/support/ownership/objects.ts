// The objects that the function and the other actors of the ownership property test all write.

/** A name that a Bundle may want a child under, and that others may use too. */
export interface Slot {
  kind: 'ConfigMap' | 'Deployment' | 'ClusterRole';
  namespace?: string;
  name: string;
  /** The function applies it with `keep: true`. */
  keep: boolean;
}

export type Fields = Record<string, string>;

export interface Content {
  fields: Fields;
  /** Only for a Deployment. */
  replicas?: number;
}

/**
 * Beside each field that it applies, the function writes an annotation with this prefix and the same value. Nobody else
 * writes one. So each version of an object shows what the function last applied to it, and `for` which Bundle.
 */
export const WITNESS = 'applied.example.com/';

export function witnessOf(object: any): Fields {
  const annotations = Object.entries<string>(object.metadata.annotations ?? {});
  return Object.fromEntries(
    annotations
      .filter(([name]) => name.startsWith(WITNESS))
      .map(([name, value]) => [name.slice(WITNESS.length), value]),
  );
}

const KINDS = {
  Bundle: { apiVersion: 'test.example.com/v1', plural: 'bundles' },
  ConfigMap: { apiVersion: 'v1', plural: 'configmaps' },
  Deployment: { apiVersion: 'apps/v1', plural: 'deployments' },
  ClusterRole: { apiVersion: 'rbac.authorization.k8s.io/v1', plural: 'clusterroles' },
};
type Place = { kind: keyof typeof KINDS; namespace?: string };

export function collectionOf({ kind, namespace }: Place): string {
  const { apiVersion, plural } = KINDS[kind];
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}${namespace ? `/namespaces/${namespace}` : ''}/${plural}`;
}

export const COLLECTIONS = Object.keys(KINDS).map((kind) => collectionOf({ kind } as Place));

export const pathOf = (place: Place & { name: string }): string => `${collectionOf(place)}/${place.name}`;

export function bodyOf({ kind, namespace, name }: Slot, { fields, replicas }: Content, more: object = {}): any {
  const head = { apiVersion: KINDS[kind].apiVersion, kind, metadata: { name, namespace, ...more } };
  if (kind === 'ConfigMap') return { ...head, data: { always: 'here', ...fields } };
  if (kind === 'ClusterRole') {
    const rules = [{ apiGroups: ['example.com'], resources: ['things'], verbs: ['get'] }];
    return { ...head, metadata: { ...head.metadata, labels: fields }, rules };
  }
  const labels = { app: name };
  const template = {
    metadata: { labels, annotations: fields },
    spec: { containers: [{ name: 'main', image: 'example.com/main' }] },
  };
  return { ...head, spec: { replicas, selector: { matchLabels: labels }, template } };
}

/** The merge patch that sets these fields. */
export function patchOf({ kind }: Slot, fields: Fields): object {
  if (kind === 'ConfigMap') return { data: fields };
  if (kind === 'ClusterRole') return { metadata: { labels: fields } };
  return { spec: { template: { metadata: { annotations: fields } } } };
}

export function contentOf({ kind, metadata, data, spec }: any): Content {
  const fields =
    kind === 'ConfigMap' ? data : kind === 'ClusterRole' ? metadata.labels : spec.template.metadata.annotations;
  return { fields: fields ?? {}, replicas: spec?.replicas };
}

/** The UID of the primary that the object names as its owner, in a reference or in Evenkeel's annotation. */
export function ownerOf({ metadata }: any): string | undefined {
  return metadata.ownerReferences?.[0]?.uid ?? JSON.parse(metadata.annotations?.['evenkeel.dev/owner'] ?? '{}').uid;
}
