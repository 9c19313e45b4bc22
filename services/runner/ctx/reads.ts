import type { KubeObject } from '../../../lib/kube/types.ts';
import type { Source } from '../../../lib/manifest/manifest.ts';
import { sourceFor } from '../../../lib/manifest/plan.ts';
import { matchesLabels, parseLabelSelector } from '../../../lib/manifest/selector.ts';
import { EVERY, indexTag, labelTag, nameTag, ownerTag, relabelTopic, topic } from '../../../lib/manifest/tags.ts';
import { UNSURE } from '../../../lib/store/key-state.ts';
import { nameOf, reached } from '../../../lib/store/store.ts';
import { admitted, freshest, readCache } from '../consistency/read.ts';
import { later } from '../consistency/read-your-writes.ts';
import { earlierMark, listLive, metadataOf } from '../consistency/live.ts';
import type { Call, Declared } from '../run.ts';
import { covering, hasSelector, needsData, seesAll, targetIn, type Kind, type Target } from '../address.ts';

export interface ListOptions {
  namespace?: string;
  labelSelector?: string;
  index?: [string, unknown];
  owned?: boolean;
}

/** Up to this many Secrets are fetched one by one; more are listed. */
const FEW_SECRETS = 8;

/** An object as a declaration hands it to the function. */
export function handed({ declaration }: Declared, object: KubeObject): KubeObject {
  return declaration.metadataOnly ? metadataOf(object) : object;
}

/** An object that two declarations cover is handed over whole if either says so. */
function wholeFirst(candidates: Declared[]): Declared[] {
  return candidates.toSorted((a, b) => +!!a.declaration.metadataOnly - +!!b.declaration.metadataOnly);
}

export async function get(call: Call, target: Target, live: boolean): Promise<KubeObject | undefined> {
  const candidates = wholeFirst(covering(target, target.namespace));
  for (const declared of candidates) {
    const source = sourceFor(declared, target.namespace)!;
    const topics = [topic(declared.view.id, nameTag(target.key))];
    const from = {
      declared,
      source,
      answer: await readCache(call, declared, source, { find: { name: target.key }, topics }),
    };
    let found = await freshest(call, target, from, live);
    if (found.inside && needsData(declared) && !found.whole) found = await freshest(call, target, from, true);
    if (found.stored && found.inside) return handed(declared, found.stored.object);
    if (seesAll(declared)) return undefined;

    if (declared === candidates.findLast(hasSelector) && !candidates.some(seesAll)) {
      // The watch is blind to what its selector leaves out, so only the server can say that the object is absent.
      const { stored } = await freshest(call, target, from, true);
      call.run.sawAhead(source.id, from.answer.stamp);
      if (stored && admitted(declared, stored.object, false)) return handed(declared, stored.object);
    }
  }
  return undefined;
}

export async function list(call: Call, kind: Kind, options: ListOptions): Promise<KubeObject[]> {
  const namespace = kind.info.namespaced ? options.namespace : undefined;
  const found = new Map<string, KubeObject>();
  for (const declared of wholeFirst(listedFrom(kind, { ...options, namespace }))) {
    const everywhere = kind.info.namespaced && namespace === undefined;
    for (const source of everywhere ? declared.sources : [sourceFor(declared, namespace)!]) {
      for (const object of await listSource(call, kind, declared, source, { ...options, namespace })) {
        const name = nameOf(object.metadata);
        if (!found.has(name)) found.set(name, handed(declared, object));
      }
    }
    if (seesAll(declared) && (!everywhere || !declared.declaration.namespaces)) break;
  }
  return [...found.keys()].sort().map((name) => found.get(name)!);
}

function listedFrom(kind: Kind, { namespace, index, owned }: ListOptions): Declared[] {
  const candidates = covering(kind, namespace);
  if (!index) return owned ? candidates.toSorted((a, b) => +(b.role === 'owns') - +(a.role === 'owns')) : candidates;
  const indexed = candidates.filter(({ declaration }) => Object.hasOwn(declaration.indexes ?? {}, index[0]));
  if (indexed.length > 0) return indexed;
  throw new Error(
    `${kind.info.kind} has no index ${JSON.stringify(index[0])}. Declare it as \`{ resource: ${kind.info.kind}, indexes: { ${index[0]}: 'spec.some.path' } }\`.`,
  );
}

async function listSource(
  call: Call,
  kind: Kind,
  declared: Declared,
  source: Source,
  options: ListOptions,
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
    (!indexed || declared.judge.indexTags(object).includes(indexed));

  const label = labels.find(({ operator, values }) => operator === 'in' && values.length === 1);
  const tag = owner ? ownerTag(owner.uid) : (indexed ?? (label ? labelTag(label.key, label.values[0]!) : EVERY));
  const topics = [topic(view, tag, namespace)];
  if (labels.length > 0) topics.push(relabelTopic(view, tag, namespace));
  if (owner && indexed) topics.push(topic(view, indexed, namespace));
  const answer = await readCache(call, declared, source, { find: { tag, namespace }, topics });

  const mark = later(await earlierMark(call, kind), run.ledger.mark(kind.mark));
  const members = answer.entries.filter(({ digest }) => view in digest.views).map(({ object }) => object);
  if (mark === undefined || (mark !== UNSURE && reached(answer.checkpoint, mark))) {
    const cached = members.filter(matches);
    if (!needsData(declared)) return cached;
    if (cached.length <= FEW_SECRETS) {
      const fetched = cached.map(({ metadata }) => {
        const entries = answer.entries.filter(({ digest }) => digest.uid === metadata.uid);
        const target = targetIn(run, kind, metadata.name, metadata.namespace);
        return freshest(call, target, { declared, source, answer: { ...answer, entries } }, true);
      });
      return (await Promise.all(fetched))
        .flatMap(({ stored, inside }) => (stored && inside ? stored.object : []))
        .filter(matches);
    }
  }

  const { objects, resourceVersion } = await listLive(call, kind, source, { ...options, namespace });
  run.sawAhead(source.id, answer.stamp, resourceVersion);
  const inside = new Set(members.map(({ metadata }) => metadata.uid));
  return objects.filter((object) => {
    return (
      declared.judge.selects(object) && admitted(declared, object, inside.has(object.metadata.uid)) && matches(object)
    );
  });
}
