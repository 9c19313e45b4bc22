// Tells the API server where a function's webhooks are. Every replica does so: each write is guarded by a version.
import { canonical, digest } from '../../lib/base/json.ts';
import { conversionAt, pathEndOf, withConversion } from '../../lib/deployment/conversion.ts';
import { isGenerated } from '../../lib/deployment/crd-requests.ts';
import { find, ignoring } from '../../lib/deployment/requests.ts';
import {
  CONFIGURATION_KINDS,
  configurationName,
  configurationPath,
  configurationsPath,
} from '../../lib/deployment/webhooks.ts';
import { emptyConfiguration, type AdmissionHandler } from '../../lib/deployment/webhooks.ts';
import { crdPath } from '../../lib/kube/crd.ts';
import type { KubeClient, KubeObject } from '../../lib/kube/types.ts';
import type { Converts, Manifest } from '../../lib/manifest/manifest.ts';
import { hasConverter } from '../../lib/validation/crd-change.ts';
import type { ClientConfig, Crd } from '../../lib/validation/schema.ts';
import { clientConfigOf, type WebhookAddress } from './address.ts';
import { caBundleOf, type Keys } from './rotation.ts';
import { webhookOf } from './rules.ts';
import type { SecretName } from './secret.ts';
import { pathOf } from './server.ts';

export interface Registrar {
  client: KubeClient;
  address: WebhookAddress;
  secret: SecretName;
  keys: Keys;
  /** Make a configuration that is missing, as `run --install-crds` does. The platform has no such right. */
  create: boolean;
}

/** An object that somebody else has to make first. No request can fail for want of trust in it. */
export class NotDeployed extends Error {}

type Configuration = KubeObject & { webhooks?: { clientConfig: ClientConfig }[] };

/**
 * Gives whether it had to write. Unless `agreed`, some replica would not answer as this revision does; the rules then
 * stay as they are, and only the trusted authorities are kept up to date.
 */
export async function registerAdmission(
  { client, address, secret, keys, create }: Registrar,
  manifest: Manifest,
  handler: AdmissionHandler,
  agreed: boolean,
): Promise<boolean> {
  const { name, for: primary } = manifest;
  const path = configurationPath(handler, name);
  const live = await find<Configuration>(client, path);
  if (!live && !create) {
    throw new NotDeployed(
      `The ${CONFIGURATION_KINDS[handler]} ${configurationName(name)} is missing, so ${handler} is not called. Deploy again; for \`run\`, add --install-crds.`,
    );
  }
  const caBundle = caBundleOf(keys);
  let webhooks = (live?.webhooks ?? []).map((each) => ({
    ...each,
    clientConfig: { ...each.clientConfig, caBundle } as ClientConfig,
  }));
  if (agreed) {
    // Rules that named a version before it is served would match nothing, so the earlier ones stay until it is.
    const plural = (webhooks.length === 0 && primary.plural) || (await client.resolve(primary)).plural;
    const webhook = webhookOf(manifest, handler, { plural, address, secret });
    // The path ends in a digest of the rest. So nothing else need be compared, and what a managed cluster adds to every
    // webhook, or an administrator changes in an emergency, starts no fight.
    const route = `${pathOf(keys.token, `/${handler}/${name}`)}/${digest(webhook, 12)}`;
    webhooks = [{ ...webhook, clientConfig: clientConfigOf(address, route, caBundle) }];
  }
  const targets = (all: Configuration['webhooks'] = []): string =>
    canonical(all.map(({ clientConfig }) => clientConfig));
  if (targets(webhooks) === targets(live?.webhooks)) return false;
  const body = { ...(live ?? emptyConfiguration(handler, name)), webhooks };
  await client.request(
    live ? { method: 'PUT', path, body } : { method: 'POST', path: configurationsPath(handler), body },
  );
  return true;
}

/** Likewise for a CRD's converter. It only fills in an address: that the CRD has a converter is for its owner to say. */
export async function registerConversion(
  { client, address, keys }: Registrar,
  converts: Converts,
  agreed: boolean,
): Promise<boolean> {
  const path = crdPath(converts.crd);
  const live = await find<Crd>(client, path);
  if (live && !isGenerated(live)) return false;
  if (!live || !hasConverter(live)) {
    throw new NotDeployed(
      `The CRD ${converts.crd} is missing, or names no converter. Deploy it; for \`run\`, add --install-crds.`,
    );
  }
  const { webhook } = live.spec.conversion!;
  const caBundle = caBundleOf(keys);
  const route = `${pathOf(keys.token, `/convert/${converts.crd}`)}/${pathEndOf(converts)}`;
  const held = webhook?.clientConfig;
  const clientConfig = agreed
    ? clientConfigOf(address, route, caBundle)
    : held?.caBundle
      ? { ...held, caBundle }
      : held;
  if (canonical(clientConfig) === canonical(held)) return false;
  await client.request({ method: 'PUT', path, body: withConversion(live, conversionAt(clientConfig)) });
  return true;
}

/** Takes the rules out of these handlers' configurations, where this replica may. */
export async function emptyAll(client: KubeClient, name: string, handlers: AdmissionHandler[]): Promise<void> {
  for (const path of handlers.map((handler) => configurationPath(handler, name))) {
    const live = await find<Configuration>(client, path).catch(ignoring(403));
    if (live?.webhooks?.length) await client.request({ method: 'PUT', path, body: { ...live, webhooks: [] } });
  }
}
