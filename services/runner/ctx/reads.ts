import type { KubeObject } from '../../../lib/kube/types.ts';
import { seesAll, sourceFor } from '../../../lib/manifest/bindings.ts';
import { namespaceOfChildren } from '../../../lib/manifest/children.ts';
import { nameOf } from '../../../lib/store/names.ts';
import { covering, type DeclaredKind, type Address } from '../address.ts';
import { list as listSource, type ListFilter } from '../consistency/list.ts';
import { read } from '../consistency/read.ts';
import { handed, type CompiledDeclaration } from '../declared.ts';
import type { Call } from '../run.ts';

/** `ctx.get` and `ctx.list`: which of the function's declarations to read a kind through. */

/** An object that two declarations cover is handed over whole if either says so. */
function wholeFirst(candidates: CompiledDeclaration[]): CompiledDeclaration[] {
  return candidates.toSorted((a, b) => +!!a.declaration.metadataOnly - +!!b.declaration.metadataOnly);
}

export async function get(call: Call, address: Address, live: boolean): Promise<KubeObject | undefined> {
  const found = await read(call, address, wholeFirst(covering(address, address.namespace)), live);
  return found && handed(found.declared, found.object);
}

export async function list(call: Call, kind: DeclaredKind, options: ListFilter): Promise<KubeObject[]> {
  let namespace = kind.info.namespaced ? options.namespace : undefined;
  const candidates = wholeFirst(listedFrom(kind, { ...options, namespace }));
  // Only the sources that can hold the answer are read, so that trouble in another namespace does not fail this key.
  const { manifest } = call.run.scope;
  if (options.owned && kind.info.namespaced) namespace ??= namespaceOfChildren(manifest, kind.info, call.run.object);
  const everywhere = kind.info.namespaced && namespace === undefined;
  const found = new Map<string, KubeObject>();
  for (const declared of candidates) {
    const sources = everywhere ? declared.sources : [sourceFor(declared, namespace) ?? []].flat();
    if (sources.length === 0) continue;
    for (const source of sources) {
      for (const object of await listSource(call, kind, declared, source, { ...options, namespace })) {
        const name = nameOf(object.metadata);
        if (!found.has(name)) found.set(name, handed(declared, object));
      }
    }
    if (seesAll(declared) && (!everywhere || !declared.declaration.namespaces)) break;
  }
  return [...found.keys()].sort().map((name) => found.get(name)!);
}

function listedFrom(kind: DeclaredKind, { namespace, index, owned }: ListFilter): CompiledDeclaration[] {
  const candidates = covering(kind, namespace);
  if (!index) return owned ? candidates.toSorted((a, b) => +(b.role === 'owns') - +(a.role === 'owns')) : candidates;
  const indexed = candidates.filter(({ declaration }) => Object.hasOwn(declaration.indexes ?? {}, index[0]));
  if (indexed.length > 0) return indexed;
  throw new Error(
    `${kind.info.kind} has no index ${JSON.stringify(index[0])}. Declare it as \`{ resource: ${kind.info.kind}, indexes: { ${index[0]}: 'spec.some.path' } }\`.`,
  );
}
