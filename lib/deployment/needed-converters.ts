// Whether a function's converter may go. While a CRD needs one, its objects cannot be read without it.
import { crdPath } from '../kube/crd.ts';
import type { KubeClient } from '../kube/types.ts';
import type { Converts } from '../manifest/manifest.ts';
import type { Crd } from '../validation/schema.ts';
import { needsConverter } from '../validation/crd-change.ts';
import { versionsOf } from './conversion.ts';
import { isGenerated } from './crd-requests.ts';
import { specDigest, type FunctionSpec, type FunctionStatus, type ReconcileFunction, type Revision } from './format.ts';
import { find, ignoring, listFunctions } from './requests.ts';

const covers = (all: Converts[], crd: string, versions: string[]): boolean =>
  all.some((each) => each.crd === crd && versions.every((version) => each.versions.includes(version)));

const convertsOf = ({ serving, converter }: FunctionStatus = {}): Converts[] =>
  [serving, converter?.spec].flatMap((spec) => spec?.manifest.converts ?? []);

/** The first CRD that needs one of these converters, and that none of the `others` would do for. */
async function firstNeeded(client: KubeClient, leaving: Converts[], others: Converts[]): Promise<string | undefined> {
  for (const { crd, versions } of leaving) {
    if (covers(others, crd, versions)) continue;
    const live = await find<Crd>(client, crdPath(crd)).catch(ignoring(403));
    if (live && isGenerated(live) && needsConverter(live) && !covers(others, crd, versionsOf(live))) return crd;
  }
  return undefined;
}

/** The revision whose converter must go on serving once `next` does. A CRD is never taken back with the code. */
export async function converterToKeep(
  client: KubeClient,
  fn: ReconcileFunction,
  next: FunctionSpec,
): Promise<Revision | undefined> {
  const { converter, revision, serving } = fn.status ?? {};
  const others = next.manifest.converts ?? [];
  for (const each of [converter, revision && serving ? { revision, spec: serving } : undefined]) {
    const leaving = each?.spec.manifest.converts?.filter(({ crd, versions }) => !covers(others, crd, versions)) ?? [];
    if (!each || leaving.length === 0) continue;
    // Its CRD may still be on its way from whoever applied the spec.
    if (specDigest(each.spec) === specDigest(fn.spec) || (await firstNeeded(client, leaving, others))) return each;
  }
  return undefined;
}

/** Why the function must stay for its converter, if it must. */
export async function whyConverterStays(client: KubeClient, fn: ReconcileFunction): Promise<string | undefined> {
  const own = convertsOf(fn.status);
  if (own.length === 0) return undefined;
  const staying = (await listFunctions(client)).filter(
    ({ metadata }) => metadata.name !== fn.metadata.name && !metadata.deletionTimestamp,
  );
  const crd = await firstNeeded(
    client,
    own,
    staying.flatMap(({ status }) => convertsOf(status)),
  );
  return (
    crd &&
    `The CRD ${crd} needs its converter, and could not be read without it. Migrate to one version and deploy that, or delete the CRD, which deletes its objects.`
  );
}
