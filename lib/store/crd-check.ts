import { dependsOnCrd } from '../kube/crd.ts';
import type { Manifest, Source } from '../manifest/manifest.ts';
import { bindingsOf } from '../manifest/bindings.ts';
import type { Replica } from './registry.ts';
import type { SourceState } from './source-cache.ts';

/** The version of a kind that has no CRD, as with an aggregated API. */
export const NO_CRD = 'none';
/** The version of a CRD that may not be read. */
export const UNKNOWN_CRD = 'unknown';

/** The sources that must be checked against their CRDs before a revision of this function runs. */
export function sourcesToCheck(manifest: Manifest): Source[] {
  return bindingsOf(manifest).flatMap(({ sources }) => sources.filter(dependsOnCrd));
}

export const checkedFor = ({ crd }: SourceState, activation: string): boolean =>
  crd?.activations.includes(activation) ?? false;

/** False in a half-upgraded fleet, where a source may be led by a replica that will never check it. */
export const allCheckCrds = (replicas: Replica[]): boolean =>
  replicas.every(({ roles, checksCrds }) => checksCrds || !(roles.includes('ingest') || roles.includes('dispatch')));
