// A CRD's `conversion`. Whoever applies the CRD says that it has a converter, and the replicas that serve it say where.
import type { Converts } from '../manifest/manifest.ts';
import type { ClientConfig, Crd } from '../validation/schema.ts';
import { NAMESPACE, WEBHOOKS_NAME } from './names.ts';

/** It has no path and no authority, so a request that needs the converter fails until those are filled in. */
export const NOT_FILLED_IN: ClientConfig = { service: { namespace: NAMESPACE, name: WEBHOOKS_NAME } };

export const conversionAt = (clientConfig: ClientConfig | undefined): NonNullable<Crd['spec']['conversion']> => ({
  strategy: 'Webhook',
  webhook: { conversionReviewVersions: ['v1'], clientConfig },
});

export const withConversion = (crd: Crd, conversion: Crd['spec']['conversion']): Crd => ({
  ...crd,
  spec: { ...crd.spec, conversion },
});

export const versionsOf = (crd: Crd): string[] => crd.spec.versions.map(({ name }) => name);

/** The end of a converter's path. It tells whoever reads the CRD which versions every replica can convert. */
export const pathEndOf = ({ versions }: Converts): string => versions.join('.');

/** Whether the cluster's CRD leads to a converter that has loaded, and knows these versions. */
export function convertsAll(live: Crd | undefined, versions: string[]): boolean {
  const { url, service, caBundle } = live?.spec.conversion?.webhook?.clientConfig ?? {};
  const known = (url ?? service?.path ?? '').split('/').at(-1)!.split('.');
  return !!caBundle && versions.every((version) => known.includes(version));
}
