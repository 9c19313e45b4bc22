import { ApiError, defineFunction, TerminalError, type Context, type FunctionDefinition } from 'evenkeel';
import { Namespace, type ConfigMap, type Secret } from 'evenkeel/kinds';

/** On a source: a label selector for namespaces. */
const TO = 'replicator.evenkeel.dev/to';
/** On a namespace: its objects may be sources. Without it, any tenant could plant objects in any namespace. */
const TRUSTED = 'replicator.evenkeel.dev/trusted';
/** On a source: the namespaces where another object has its name. */
const SKIPPED = 'replicator.evenkeel.dev/skipped';
/** The control plane acts on Secrets of these types, so a copy in another namespace could be a way into the cluster. */
const NEVER_COPIED = ['bootstrap.kubernetes.io/token', 'kubernetes.io/service-account-token'];

type Kind = typeof Secret | typeof ConfigMap;
type Item = Pick<ConfigMap, 'metadata' | 'data' | 'binaryData' | 'immutable'> & Pick<Secret, 'type'>;

export function replicator(kind: Kind): FunctionDefinition {
  const name = `replicator-${kind.plural}`;
  // The platform puts the first on every source. An earlier release of this example used the second.
  const ours = [`children.evenkeel.dev/${name}`, `evenkeel.dev/${name}`];
  const held = `has(object.metadata.finalizers) && object.metadata.finalizers.exists(f, f in ${JSON.stringify(ours)})`;

  return defineFunction({
    name,
    // A source that has opted out stays in scope until its copies are gone.
    for: { resource: kind, where: `'${TO}' in object.metadata.annotations || (${held})` },
    // With `anywhere`, copies in other namespaces are the source's children, and are deleted with it.
    owns: [{ resource: kind, anywhere: true }],
    reads: [{ resource: Namespace, metadataOnly: true, changed: ['labels'] }],

    async reconcile(source: Item, ctx) {
      const { namespace: home, annotations = {}, finalizers = [], resourceVersion } = source.metadata;
      const labelSelector = annotations[TO]?.trim();
      if (!labelSelector) {
        // This run has applied nothing, so every copy goes.
        await ctx.prune();
        if (TO in annotations) throw new TerminalError(`${TO} is empty. Give a label selector, such as team=web.`);
        const others = finalizers.filter((each) => !ours.includes(each));
        const metadata = { resourceVersion, finalizers: others, annotations: { [SKIPPED]: null } };
        return void (await ctx.patch(kind, source, { metadata }));
      }
      if (NEVER_COPIED.includes(source.type ?? '')) throw new TerminalError(`A ${source.type} is never copied.`);
      if ((await ctx.get(Namespace, home!))?.metadata.labels?.[TRUSTED] !== 'true') {
        await ctx.prune();
        throw new TerminalError(`Nothing is copied out of ${home} until that namespace has the label ${TRUSTED}=true.`);
      }

      const chosen = await ctx.list(Namespace, { labelSelector }).catch(async (error: Error) => {
        await ctx.recordEvent({ type: 'Warning', reason: 'CannotSelect', message: `${TO}: ${error.message}` });
        throw error;
      });
      const targets = new Set(chosen.flatMap(({ metadata }) => (metadata.deletionTimestamp ? [] : metadata.name)));
      targets.delete(home!);

      // One namespace that refuses, over a quota perhaps, must not hold up the rest.
      const taken: string[] = [];
      const errors: string[] = [];
      const copyTo = (namespace: string): Promise<void> =>
        copy(kind, source, namespace, ctx).catch((error: Error) => {
          if (error instanceof ApiError && error.reason === 'NotOwned') taken.push(namespace);
          else errors.push(`${namespace}: ${error.message}`);
        });

      // `prune` throws once a write has failed, so it comes before the new namespaces, where the name may be taken.
      const unwanted: Item[] = [];
      for (const old of await ctx.list(kind, { owned: true })) {
        const namespace = old.metadata.namespace!;
        if (targets.delete(namespace)) await copyTo(namespace);
        else if (namespace !== home) unwanted.push(old);
      }
      if (taken.length + errors.length === 0) await ctx.prune();
      // A copy that cannot be updated must not keep a Secret in a namespace that has lost the right to it.
      else for (const old of unwanted) await ctx.delete(kind, old);
      for (const namespace of targets) await copyTo(namespace);

      const skipped = taken.sort().join(',');
      if (skipped && skipped !== annotations[SKIPPED]) {
        const message = `Not copied to ${skipped}, where another ${kind.kind} has this name`;
        await ctx.recordEvent({ type: 'Warning', reason: 'NameTaken', message });
      }
      await ctx.patch(kind, source, { metadata: { annotations: { [SKIPPED]: skipped || null } } });
      if (errors.length > 0) throw new Error(errors.join('; '));
    },
  });
}

/** Throws `NotOwned` if the namespace has another object of the source's name. */
async function copy(kind: Kind, source: Item, namespace: string, ctx: Context<Kind>): Promise<void> {
  const { type, immutable, data, binaryData } = source;
  const metadata = { name: source.metadata.name, namespace };
  // `recreate` is for a copy that is immutable, or of another type.
  const made: Item = await ctx.apply(kind, { metadata, type, immutable, data, binaryData }, { recreate: true });

  // An apply leaves what others have added, and a copy is to have nothing more than its source.
  const added = (['data', 'binaryData'] as const).flatMap((field) =>
    Object.keys(made[field] ?? {})
      .filter((key) => !Object.hasOwn(source[field] ?? {}, key))
      .map((key) => ({ op: 'remove' as const, path: `/${field}/${key}` })),
  );
  // The deletion wakes this key, and that run makes the copy anew.
  if (made.immutable && (!immutable || added.length > 0)) await ctx.delete(kind, made);
  else if (added.length > 0) await ctx.patch(kind, made, added, { type: 'json' });
}
