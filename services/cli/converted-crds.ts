// A CRD must not serve a version before its converter has loaded. So such a CRD goes in two steps, with the code between:
//
//     the CRD says that it has a converter ─▶ the replicas load it, and fill in its address ─▶ the CRD gets its versions
import { pause } from '../../lib/base/clock.ts';
import { conversionAt, convertsAll, NOT_FILLED_IN, versionsOf } from '../../lib/deployment/conversion.ts';
import type { CrdCheck } from '../../lib/deployment/crd-check.ts';
import { patchCrd } from '../../lib/deployment/crd-requests.ts';
import { find } from '../../lib/deployment/requests.ts';
import { crdPath } from '../../lib/kube/crd.ts';
import type { KubeClient } from '../../lib/kube/types.ts';
import { hasConverter, needsConverter } from '../../lib/validation/crd-change.ts';
import type { Crd } from '../../lib/validation/schema.ts';

const LOOK_MS = { soonest: 100, latest: 2000 };

/** Takes the first step if this CRD needs two, and says whether it does. One that is new has no objects to convert. */
export async function announceConverter(
  client: KubeClient,
  crd: Crd,
  { existing, foreign }: CrdCheck,
): Promise<boolean> {
  if (!existing || foreign || !hasConverter(crd)) return false;
  if (needsConverter(existing)) return !versionsOf(crd).every((version) => versionsOf(existing).includes(version));
  // An address that an earlier try left behind would pass for a converter that has loaded.
  const clientConfig = { url: null, caBundle: null, service: { ...NOT_FILLED_IN.service, path: null } };
  const { strategy, webhook } = conversionAt(undefined);
  await patchCrd(client, crd.metadata.name, {
    spec: { conversion: { strategy, webhook: { ...webhook, clientConfig } } },
  });
  return true;
}

/** Waits until every replica can convert the CRD's versions. Gives false if `signal` ends the wait first. */
export async function awaitConverter(client: KubeClient, crd: Crd, signal: AbortSignal): Promise<boolean> {
  for (const startedAt = Date.now(); ;) {
    // Read before the look, so that the last look comes after the signal.
    const last = signal.aborted;
    if (convertsAll(await find<Crd>(client, crdPath(crd.metadata.name)), versionsOf(crd))) return true;
    if (last) return false;
    await pause(Math.min(LOOK_MS.latest, LOOK_MS.soonest + (Date.now() - startedAt) / 20), signal);
  }
}
