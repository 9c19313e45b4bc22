// The cluster's kinds as they would be once the new CRDs are in, and which of them honour a dry run.
import { canonical } from '../base/json.ts';
import type { Convert } from '../conversion/managed-fields.ts';
import { ApiError, isApiError } from '../kube/api-error.ts';
import { isBuiltIn } from '../kube/built-in.ts';
import { crdName, crdPath } from '../kube/crd.ts';
import { failureStatus } from '../kube/http/failures.ts';
import { groupOf } from '../kube/paths.ts';
import type { KubeClient, KubeObject, ResourceInfo, ResourceRef } from '../kube/types.ts';
import { hasConverter, readableVersion } from '../validation/crd-change.ts';
import { replicasPathOf, showPath, versionOf, type Crd, type Violation } from '../validation/schema.ts';
import { asServed } from '../validation/serve.ts';
import { refusal } from './simulate.ts';
import { collectionOf, type Target } from './target.ts';

/** A CRD that would be applied, and the one that the cluster has. */
export interface CrdChange {
  before?: Crd;
  after: Crd;
  /** Its converter, for a version that the cluster does not serve yet. */
  convert?: Convert;
}

const serves = (crd: Crd | undefined, apiVersion: string): boolean =>
  crd?.spec.versions.some(({ name, served }) => served && `${crd.spec.group}/${name}` === apiVersion) ?? false;

export class Kinds {
  readonly #client: KubeClient;
  readonly #changes = new Map<string, CrdChange>();
  readonly #aggregated = new Map<string, Promise<string | undefined>>();

  constructor(client: KubeClient) {
    this.#client = client;
  }

  expect(change: CrdChange): void {
    const { before, after } = change;
    if (canonical(before?.spec) !== canonical(after.spec)) this.#changes.set(after.metadata.name, change);
  }

  /** Set if the kind's CRD would be new or different. */
  changeOf({ apiVersion, plural }: Target): CrdChange | undefined {
    const change = this.#changes.get(crdName(apiVersion, plural));
    return serves(change?.after, apiVersion) ? change : undefined;
  }

  resolve(resource: ResourceRef, signal?: AbortSignal): Promise<ResourceInfo> {
    const { apiVersion, kind } = resource;
    for (const { after } of this.#changes.values()) {
      const { names, scope } = after.spec;
      if (names.kind !== kind || !serves(after, apiVersion)) continue;
      const subresources = Object.keys(versionOf(after, apiVersion).subresources ?? {});
      return Promise.resolve({ apiVersion, kind, plural: names.plural, namespaced: scope !== 'Cluster', subresources });
    }
    return this.#client.resolve(resource, signal);
  }

  /** Where the cluster has these objects today: perhaps in another version, and for a new kind nowhere. */
  today(target: Target): Target | undefined {
    const change = this.changeOf(target);
    if (!change || serves(change.before, target.apiVersion)) return target;
    const version = change.before && readableVersion(change.before);
    if (version === undefined) return undefined;
    if (!hasConverter(change.after) || change.convert)
      return { ...target, apiVersion: `${groupOf(target.apiVersion)}/${version}` };
    const message = `Only its converter can show ${target.plural} in ${target.apiVersion}, which the cluster does not serve yet. Deploy the version first, and plan the function that uses it afterwards`;
    throw new ApiError(failureStatus(400, 'BadRequest', message));
  }

  /** An object that was read from `today`, as the new CRD would serve it. */
  async bring(target: Target, object: KubeObject): Promise<KubeObject> {
    const change = this.changeOf(target);
    const converts = change?.convert && hasConverter(change.after) && object.apiVersion !== target.apiVersion;
    return this.serve(target, converts ? ((await change.convert!(object, target.apiVersion)) as KubeObject) : object);
  }

  /** The object as the new CRD would serve it. */
  serve(target: Target, object: KubeObject): KubeObject {
    const crd = this.changeOf(target)?.after;
    return crd ? asServed(crd, { ...object, apiVersion: target.apiVersion }) : object;
  }

  /** Throws if the new CRD would refuse the write. Like the server, it excuses what was invalid before. */
  async validate(target: Target, object: KubeObject, before: KubeObject | undefined): Promise<void> {
    const crd = this.changeOf(target)?.after;
    if (!crd) return;
    const { violationsOf } = await import('../validation/validate.ts');
    const words = ({ path, message }: Violation): string => `${showPath(path)}: ${message}`;
    const found = violationsOf(crd, object, before).map(words);
    const excused = before && found.length > 0 ? violationsOf(crd, before).map(words) : [];
    const problems = found.filter((each) => !excused.includes(each));
    if (problems.length > 0) throw refusal(422, 'Invalid', target, `is invalid: ${problems.join(', ')}`);
  }

  /** Why no dry run of a write to this kind may be sent. Nothing if the API server itself stores the kind. */
  async whyNotSent(target: Target): Promise<string | undefined> {
    if (isBuiltIn(target)) return undefined;
    const change = this.changeOf(target);
    if (change && !serves(change.before, target.apiVersion)) return 'the cluster does not serve its kind yet';
    const key = collectionOf(target);
    if (!this.#aggregated.has(key)) {
      const asked = this.#askIfAggregated(target);
      this.#aggregated.set(key, asked);
      asked.catch(() => this.#aggregated.delete(key));
    }
    return this.#aggregated.get(key);
  }

  /** The field behind the kind's `scale` subresource. */
  async replicasPath(target: Target): Promise<string[]> {
    const path = crdPath(crdName(target.apiVersion, target.plural));
    const crd = isBuiltIn(target) ? undefined : (this.changeOf(target)?.after ?? (await this.#find<Crd>(path)));
    return replicasPathOf(crd, target.apiVersion);
  }

  async #askIfAggregated({ apiVersion, plural }: Target): Promise<string | undefined> {
    const name = encodeURIComponent(apiVersion.split('/').reverse().join('.'));
    const api = await this.#find<{ spec: { service?: object } }>(`/apis/apiregistration.k8s.io/v1/apiservices/${name}`);
    if (api) return api.spec.service ? 'an aggregated API may ignore a dry run' : undefined;
    if (await this.#find(crdPath(crdName(apiVersion, plural)))) return undefined;
    return 'neither its CRD nor its APIService could be read, so it is not known to honour a dry run';
  }

  #find<T>(path: string): Promise<T | undefined> {
    return this.#client.request<T>({ method: 'GET', path }).catch((error: unknown) => {
      if (!isApiError(error, 403) && !isApiError(error, 404)) throw error;
      return undefined;
    });
  }
}
