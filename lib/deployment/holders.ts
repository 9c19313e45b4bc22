import { isApiError } from '../kube/api-error.ts';
import { resourcePath } from '../kube/paths.ts';
import type { KubeClient, KubeObject } from '../kube/types.ts';
import type { Manifest } from '../manifest/manifest.ts';
import { kindOf } from '../manifest/bindings.ts';
import type { Finalizing } from './format.ts';
import { listFunctions, listMetadata } from './requests.ts';

export interface Holder {
  /** `namespace/name`, or the name alone. */
  key: string;
  path: string;
  metadata: KubeObject['metadata'];
}

/** The other functions in service that use this one's finalizer on its kind, as after a rename. */
async function heirsOf(client: KubeClient, { name, for: primary, finalizer }: Finalizing): Promise<Manifest[]> {
  return (await listFunctions(client))
    .flatMap(({ metadata, status }) => (metadata.deletionTimestamp ? [] : (status?.serving?.manifest ?? [])))
    .filter((other) => other.name !== name && other.finalizer === finalizer && kindOf(other.for) === kindOf(primary));
}

/**
 * The objects that hold a function's finalizer, whatever its selectors say, less those that another function will
 * finalize. `only` narrows the search to one.
 */
export async function* holdersOf(client: KubeClient, manifest: Finalizing, only?: Holder): AsyncGenerator<Holder> {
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

const sameFinalizer = (a: Finalizing, b: Finalizing): boolean =>
  a.finalizer === b.finalizer && kindOf(a.for) === kindOf(b.for);

/** Whether `after` removes the finalizer from every object that `before` can have put it on. */
export function answersFor(after: Finalizing, before: Finalizing): boolean {
  if (!before.finalizer) return true;
  const { namespaces } = after.for;
  const covered = !namespaces || (before.for.namespaces?.every((each) => namespaces.includes(each)) ?? false);
  return sameFinalizer(before, after) && covered;
}

/** An object that holds the finalizer of `before`, and cannot be deleted under `after`. `only` narrows the search to one. */
export async function firstStranded(
  client: KubeClient,
  before: Finalizing,
  after: Finalizing,
  only?: Holder,
): Promise<Holder | undefined> {
  if (answersFor(after, before)) return undefined;
  for await (const holder of holdersOf(client, before, only)) {
    const { namespace } = holder.metadata;
    if (!sameFinalizer(before, after) || (namespace && !after.for.namespaces?.includes(namespace))) return holder;
  }
  return undefined;
}

export function describeStranded({ for: primary, finalizer }: Finalizing, { key }: Holder): string {
  return `such as ${primary.kind} ${key} hold the finalizer ${finalizer}, which the revision in service will not remove, so they cannot be deleted. Deploy a revision with that finalizer and \`evenkeel undeploy --orphan\`, or remove it by hand.`;
}
