import type { KubeObject } from '../../../lib/kube/types.ts';
import type { Source } from '../../../lib/manifest/manifest.ts';
import { matchesLabels, parseLabelSelector } from '../../../lib/manifest/selector.ts';
import { ALL_TAG, indexTag, labelTag, ownerTag, relabelViewTag, viewTag } from '../../../lib/manifest/tags.ts';
import { addressIn, type DeclaredKind } from '../address.ts';
import { admitted, needsData, type CompiledDeclaration } from '../declared.ts';
import type { Call } from '../run.ts';
import { listLive, writtenEarlier } from './live.ts';
import { cacheHolds, later } from './read-your-writes.ts';
import { freshest, readCache } from './read.ts';

export interface ListFilter {
  namespace?: string;
  labelSelector?: string;
  index?: [string, unknown];
  owned?: boolean;
}

/** Up to this many Secrets are fetched one by one; more are listed. */
const FEW_SECRETS = 8;

/** The objects of one source that match. The key runs again when one of them changes, or the set does. */
export async function list(
  call: Call,
  kind: DeclaredKind,
  declared: CompiledDeclaration,
  source: Source,
  options: ListFilter,
): Promise<KubeObject[]> {
  const { run } = call;
  const view = declared.view.id;
  const owner = options.owned ? run.object.metadata : undefined;
  const namespace = options.namespace ?? (kind.info.namespaced ? owner?.namespace : undefined);
  const labels = parseLabelSelector(options.labelSelector ?? '');
  const indexed = options.index && indexTag(view, ...options.index);
  const matches = (object: KubeObject): boolean =>
    matchesLabels(labels, object.metadata.labels) &&
    (!owner || !!object.metadata.ownerReferences?.some(({ uid }) => uid === owner.uid)) &&
    (!indexed || declared.compiled.indexTags(object).includes(indexed));

  const label = labels.find(({ operator, values }) => operator === 'in' && values.length === 1);
  const tag = owner ? ownerTag(owner.uid) : (indexed ?? (label ? labelTag(label.key, label.values[0]!) : ALL_TAG));
  const viewTags = [viewTag(view, tag, namespace)];
  if (labels.length > 0) viewTags.push(relabelViewTag(view, tag, namespace));
  if (owner && indexed) viewTags.push(viewTag(view, indexed, namespace));
  const answer = await readCache(call, declared, source, { find: { tag, namespace }, viewTags });

  const written = later(await writtenEarlier(call, kind), run.known.written(kind.groupKind));
  const members = answer.entries.filter(({ digest }) => view in digest.views).map(({ object }) => object);
  if (cacheHolds(answer.checkpoint, written)) {
    const cached = members.filter(matches);
    if (!needsData(declared)) return cached;
    if (cached.length <= FEW_SECRETS) {
      const fetched = cached.map(({ metadata }) => {
        const entries = answer.entries.filter(({ digest }) => digest.uid === metadata.uid);
        const address = addressIn(run, kind, metadata.name, metadata.namespace);
        return freshest(call, address, { declared, source, answer: { ...answer, entries } }, true);
      });
      return (await Promise.all(fetched))
        .flatMap(({ stored, inside }) => (stored && inside ? stored.object : []))
        .filter(matches);
    }
  }

  const { objects, resourceVersion } = await listLive(call, kind, source, { ...options, namespace });
  run.dependencies.readAhead(source.id, answer.stamp, resourceVersion);
  const inside = new Set(members.map(({ metadata }) => metadata.uid));
  return objects.filter((object) => {
    return (
      declared.compiled.selects(object) &&
      admitted(declared, object, inside.has(object.metadata.uid)) &&
      matches(object)
    );
  });
}
