import { canonical } from '../../lib/base/json.ts';
import type { Finalizing, FunctionStatus, ReconcileFunction } from '../../lib/deployment/format.ts';
import { answersFor, describeStranded, firstStranded, type Holder } from '../../lib/deployment/holders.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import type { KubeClient } from '../../lib/kube/types.ts';
import type { Manifest } from '../../lib/manifest/manifest.ts';
import type { Said } from './status.ts';

type LeftBehind = NonNullable<FunctionStatus['leftBehind']>;

const LEFT_BEHIND_LIMIT = 8;

const finalizingOf = ({ name, for: { apiVersion, kind, namespaces }, finalizer }: Finalizing): Finalizing =>
  ({ name, for: { apiVersion, kind, namespaces }, finalizer }) as Finalizing;

/** The finalizers that nothing will remove once `next` serves. */
export function leftBehindBy({ metadata, status }: ReconcileFunction, next: Manifest): LeftBehind | undefined {
  const served = status?.serving && { ...finalizingOf(status.serving.manifest), generation: metadata.generation };
  const all = [...(status?.leftBehind ?? []), ...(served ? [served] : [])].filter((each) => !answersFor(next, each));
  const distinct = [...new Map(all.map((each) => [canonical(finalizingOf(each)), each])).values()];
  return distinct.length > 0 ? distinct.slice(-LEFT_BEHIND_LIMIT) : undefined;
}

/** One function's condition `Stranded`: whether objects hold a finalizer that its revision will not remove. */
export class StrandedCondition {
  readonly #client: KubeClient;
  /** Looked at first, which spares a list of the whole kind. */
  #holder: Holder | undefined;

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** Also gives the finalizers that are still worth watching. */
  async read(
    leftBehind: LeftBehind,
    serving: Manifest,
    generation: number | undefined,
  ): Promise<{ leftBehind?: LeftBehind; condition?: Said }> {
    const unseen: LeftBehind = [];
    for (const [index, left] of leftBehind.entries()) {
      try {
        const known = this.#holder && (await firstStranded(this.#client, left, serving, this.#holder));
        this.#holder = known ?? (await firstStranded(this.#client, left, serving));
      } catch (error) {
        if (!isApiError(error, 403)) throw error;
        // The right to look went with the revision. The doubt is on show until the next change of spec.
        if (left.generation === generation) unseen.push(left);
        continue;
      }
      if (!this.#holder) continue;
      const message = `Objects ${describeStranded(left, this.#holder)}`;
      return {
        leftBehind: [...unseen, ...leftBehind.slice(index)],
        condition: { type: 'Stranded', status: 'True', reason: 'FinalizerLeft', message },
      };
    }
    if (!unseen[0]) return {};
    const { for: primary, finalizer } = unseen[0];
    const where = primary.namespaces ? ` in ${primary.namespaces.join(', ')}` : '';
    const message = `Objects of the kind ${primary.kind}${where} may hold the finalizer ${finalizer}, which the revision in service will not remove. The platform may no longer list them. Look for it, and remove it by hand.`;
    return { leftBehind: unseen, condition: { type: 'Stranded', status: 'Unknown', reason: 'FinalizerLeft', message } };
  }
}
