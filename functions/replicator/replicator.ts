import { isDeepStrictEqual } from 'node:util';
import { defineFunction, TerminalError, type Context, type FunctionDefinition } from 'evenkeel';
import { Namespace, type ConfigMap, type Secret } from 'evenkeel/kinds';

/** On a source: a label selector for namespaces. */
const TO = 'replicator.evenkeel.dev/to';
/** On a namespace: its objects may be sources. Without it, any tenant could plant objects in any namespace. */
const TRUSTED = 'replicator.evenkeel.dev/trusted';
/** On a source: the namespaces where another object has its name. */
const SKIPPED = 'replicator.evenkeel.dev/skipped';
/** The label that makes an object a copy. Its value is the source's namespace. */
const FROM = 'replicator.evenkeel.dev/from';
/** The control plane acts on Secrets of these types, so a copy in another namespace could be a way into the cluster. */
const NEVER_COPIED = ['bootstrap.kubernetes.io/token', 'kubernetes.io/service-account-token'];

type Kind = typeof Secret | typeof ConfigMap;
type Item = Pick<ConfigMap, 'metadata' | 'data' | 'binaryData' | 'immutable'> & Pick<Secret, 'type'>;

export function replicator(kind: Kind): FunctionDefinition {
  const name = `replicator-${kind.plural}`;
  const finalizer = `evenkeel.dev/${name}`;
  const held = `has(object.metadata.finalizers) && '${finalizer}' in object.metadata.finalizers`;

  return defineFunction({
    name,
    // A source that has opted out stays in scope until its copies are gone.
    for: { resource: kind, where: `'${TO}' in object.metadata.annotations || (${held})` },
    reads: [
      { resource: kind, indexes: { name: 'metadata.name' } },
      { resource: Namespace, metadataOnly: true, changed: ['labels'] },
    ],
    permissions: [{ apiGroups: [''], resources: [kind.plural], verbs: ['create', 'patch', 'delete'] }],

    async reconcile(source: Item, ctx) {
      const { namespace: home, annotations = {}, finalizers = [], resourceVersion } = source.metadata;
      const labelSelector = annotations[TO]?.trim();
      if (!labelSelector) {
        await prune(kind, source, [], ctx);
        if (TO in annotations) throw new TerminalError(`${TO} is empty. Give a label selector, such as team=web.`);
        const others = finalizers.filter((each) => each !== finalizer);
        const metadata = { resourceVersion, finalizers: others, annotations: { [SKIPPED]: null } };
        return void (await ctx.patch(kind, source, { metadata }));
      }
      if (NEVER_COPIED.includes(source.type ?? '')) throw new TerminalError(`A ${source.type} is never copied.`);
      if ((await ctx.get(Namespace, home!))?.metadata.labels?.[TRUSTED] !== 'true') {
        await prune(kind, source, [], ctx);
        throw new TerminalError(`Nothing is copied out of ${home} until that namespace has the label ${TRUSTED}=true.`);
      }

      const chosen = await ctx.list(Namespace, { labelSelector }).catch(async (error: Error) => {
        await ctx.recordEvent({ type: 'Warning', reason: 'CannotSelect', message: `${TO}: ${error.message}` });
        throw error;
      });
      const targets = chosen.flatMap(({ metadata }) => (metadata.deletionTimestamp ? [] : metadata.name));
      await prune(kind, source, targets, ctx);

      // One namespace that refuses, over a quota perhaps, must not hold up the rest.
      const taken: string[] = [];
      const errors: string[] = [];
      for (const namespace of targets.filter((each) => each !== home)) {
        try {
          const found = await ctx.get(kind, source.metadata.name, { namespace });
          if (found && found.metadata.labels?.[FROM] !== home) taken.push(namespace);
          else await copy(kind, source, namespace, found, ctx);
        } catch (error) {
          errors.push(`${namespace}: ${(error as Error).message}`);
        }
      }

      const skipped = taken.join(',');
      if (skipped && skipped !== annotations[SKIPPED]) {
        const message = `Not copied to ${skipped}, where another ${kind.kind} has this name`;
        await ctx.recordEvent({ type: 'Warning', reason: 'NameTaken', message });
      }
      await ctx.patch(kind, source, { metadata: { annotations: { [SKIPPED]: skipped || null } } });
      if (errors.length > 0) throw new Error(errors.join('; '));
    },

    finalize: (source, ctx) => prune(kind, source, [], ctx),
  });
}

/** Each write fails unless the namespace still holds what was read, so a stranger that slips in is safe. */
async function copy(kind: Kind, source: Item, namespace: string, old: Item | undefined, ctx: Context<Kind>) {
  const { type, immutable, data, binaryData } = source;
  if (!old) {
    const metadata = { name: source.metadata.name, namespace, labels: { [FROM]: source.metadata.namespace! } };
    return ctx.create(kind, { metadata, type, immutable, data, binaryData });
  }
  const content = (item: Item) => [item.type, !!item.immutable, item.data, item.binaryData];
  if (isDeepStrictEqual(content(old), content(source))) return;
  // These cannot be edited. The deletion wakes this key, and that run creates the copy anew.
  if (old.immutable || old.type !== type) return ctx.delete(kind, old);

  const replace = (before = {}, after?: Record<string, string>) =>
    after ? { ...Object.fromEntries(Object.keys(before).map((key) => [key, null])), ...after } : null;
  return ctx.patch(kind, old, {
    metadata: { resourceVersion: old.metadata.resourceVersion },
    immutable,
    data: replace(old.data, data),
    ...((old.binaryData ?? binaryData) && { binaryData: replace(old.binaryData, binaryData) }),
  });
}

/** Deletes the source's copies, but for those in `keep`. */
async function prune(kind: Kind, { metadata }: Item, keep: string[], ctx: Context<Kind>): Promise<void> {
  const labelSelector = `${FROM}=${metadata.namespace}`;
  for (const old of await ctx.list(kind, { index: ['name', metadata.name], labelSelector })) {
    if (old.metadata.uid !== metadata.uid && !keep.includes(old.metadata.namespace!)) await ctx.delete(kind, old);
  }
}
