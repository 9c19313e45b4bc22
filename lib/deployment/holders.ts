import { isApiError } from '../kube/api-error.ts';
import { resourcePath } from '../kube/paths.ts';
import type { KubeClient, KubeObject } from '../kube/types.ts';
import type { Manifest } from '../manifest/manifest.ts';
import { kindOf } from '../manifest/bindings.ts';
import { listFunctions, listMetadata } from './requests.ts';

export interface Holder {
  /** `namespace/name`, or the name alone. */
  key: string;
  path: string;
  metadata: KubeObject['metadata'];
}

/** The other functions in service that use this one's finalizer on its kind, as after a rename. */
async function heirsOf(client: KubeClient, { name, for: primary, finalizer }: Manifest): Promise<Manifest[]> {
  return (await listFunctions(client))
    .flatMap(({ metadata, status }) => (metadata.deletionTimestamp ? [] : (status?.serving?.manifest ?? [])))
    .filter((other) => other.name !== name && other.finalizer === finalizer && kindOf(other.for) === kindOf(primary));
}

/**
 * The objects that hold a function's finalizer, whatever its selectors say, less those that another function will
 * finalize. `only` narrows the search to one.
 */
export async function* holdersOf(client: KubeClient, manifest: Manifest, only?: Holder): AsyncGenerator<Holder> {
  const { for: primary, finalizer } = manifest;
  if (!finalizer) return;
  const heirs = await heirsOf(client, manifest);
  try {
    const info = await client.resolve(primary);
    const namespaces = only ? [only.metadata.namespace] : info.namespaced && primary.namespaces;
    const fieldSelector = only && `metadata.name=${only.metadata.name.replace(/[\\,=]/g, '\\$&')}`;
    for (const within of new Set(namespaces || [undefined])) {
      for await (const metadata of listMetadata(client, resourcePath(info, { namespace: within }), { fieldSelector })) {
        if (!metadata.finalizers?.includes(finalizer)) continue;
        const { name, namespace } = metadata;
        if (heirs.some((heir) => !namespace || (heir.for.namespaces?.includes(namespace) ?? true))) continue;
        yield { key: namespace ? `${namespace}/${name}` : name, path: resourcePath(info, metadata), metadata };
      }
    }
  } catch (error) {
    // A kind that is not installed has no objects.
    if (!isApiError(error, 404)) throw error;
    client.forget(primary);
  }
}

export async function firstHolder(client: KubeClient, manifest: Manifest, only?: Holder): Promise<Holder | undefined> {
  for await (const holder of holdersOf(client, manifest, only)) return holder;
  return undefined;
}
