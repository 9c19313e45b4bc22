import { isApiError } from '../../lib/kube/api-error.ts';
import type { ResourceInfo, ResourceRef } from '../../lib/kube/types.ts';
import { kindOf, sourceFor } from '../../lib/manifest/bindings.ts';
import { nameOf } from '../../lib/store/names.ts';
import { seesAll, type CompiledDeclaration } from './declared.ts';
import type { Run } from './run.ts';

/** A declared kind, as a run uses it. */
export interface DeclaredKind {
  info: ResourceInfo;
  /** Its name whatever its version, as in `Deployment.apps`. */
  groupKind: string;
  /** The declaration that sees most of the kind comes first. */
  declared: [CompiledDeclaration, ...CompiledDeclaration[]];
}

/** One object of a declared kind, whether or not it exists. */
export interface Address extends DeclaredKind {
  namespace?: string;
  name: string;
  /** Its name in the store: `namespace/name`. */
  key: string;
  /** Tells it from objects of other kinds too. */
  id: string;
}

export const objectId = ({ apiVersion, kind }: ResourceRef, name: string): string => `${apiVersion} ${kind} ${name}`;

const narrowness = (each: CompiledDeclaration): number =>
  (seesAll(each) ? 0 : 4) + (each.declaration.metadataOnly ? 2 : 0) + (each.role === 'reads' ? 0 : 1);

export async function kindFor(run: Run, resource: ResourceRef): Promise<DeclaredKind> {
  const { apiVersion, kind } = resource;
  const { scope } = run;
  const [first, ...others] = scope.declared
    .filter(({ declaration }) => declaration.kind === kind && declaration.apiVersion === apiVersion)
    .sort((a, b) => narrowness(a) - narrowness(b));
  if (!first) {
    throw new Error(
      `Function "${scope.manifest.name}" does not declare ${kind} (${apiVersion}). Add \`reads: [${kind}]\` to its definition, or \`owns: [${kind}]\` if it makes them.`,
    );
  }
  try {
    return { info: await scope.client.resolve(resource), groupKind: kindOf(resource), declared: [first, ...others] };
  } catch (error) {
    run.noteFailure(error);
    if (isApiError(error, 404)) {
      // The key runs again when the kind is installed and its source has synced.
      for (const { id } of first.sources) run.dependencies.readAhead(id, (await scope.store.load(id, [])).state.stamp);
    }
    throw error;
  }
}

export function addressIn(run: Run, kind: DeclaredKind, name: string, given: string | undefined): Address {
  const namespace = kind.info.namespaced ? (given ?? run.object.metadata.namespace) : undefined;
  if (kind.info.namespaced && !namespace) {
    throw new Error(
      `${kind.info.kind} "${name}" needs a namespace, and the primary has none to lend. Give \`namespace\`.`,
    );
  }
  const key = nameOf({ namespace, name });
  return { ...kind, namespace, name, key, id: objectId(kind.info, key) };
}

/** The declaration whose cache is asked before a write to the object. */
export const watching = ({ declared, namespace }: Address): CompiledDeclaration | undefined =>
  declared.find((each) => sourceFor(each, namespace));

/** The declarations that watch this namespace. It throws when there are none. */
export function covering({ info, declared }: DeclaredKind, namespace: string | undefined): CompiledDeclaration[] {
  const found = declared.filter((each) => sourceFor(each, namespace));
  if (found.length > 0) return found;
  const namespaces = [...(declared[0].declaration.namespaces ?? []), namespace].map((each) => `'${each}'`).join(', ');
  throw new Error(
    `${info.kind} is not declared for the namespace "${namespace}". Declare it as \`{ resource: ${info.kind}, namespaces: [${namespaces}] }\`.`,
  );
}
