import { isApiError } from '../../lib/kube/api-error.ts';
import { isSecret } from '../../lib/kube/paths.ts';
import type { ResourceInfo, ResourceRef } from '../../lib/kube/types.ts';
import { kindOf, sourceFor } from '../../lib/manifest/plan.ts';
import { nameOf } from '../../lib/store/store.ts';
import { objectId, type Declared, type Run } from './run.ts';

/** A declared kind, as a run uses it. */
export interface Kind {
  info: ResourceInfo;
  /** Its key in the write marks. */
  mark: string;
  /** The declaration that sees most of the kind comes first. */
  declared: [Declared, ...Declared[]];
}

export interface Target extends Kind {
  namespace?: string;
  name: string;
  /** Its name in the store. */
  key: string;
  id: string;
}

export const hasSelector = ({ declaration }: Declared): boolean =>
  !!(declaration.labelSelector || declaration.fieldSelector);
export const seesAll = (declared: Declared): boolean => !hasSelector(declared) && !declared.declaration.where;
/** The cache holds no Secret's data, so a function that wants it gets it live. */
export const needsData = ({ declaration }: Declared): boolean => isSecret(declaration) && !declaration.metadataOnly;

const narrowness = (each: Declared): number =>
  (seesAll(each) ? 0 : 4) + (each.declaration.metadataOnly ? 2 : 0) + (each.role === 'reads' ? 0 : 1);

export async function kindFor(run: Run, resource: ResourceRef): Promise<Kind> {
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
    return { info: await scope.client.resolve(resource), mark: kindOf(resource), declared: [first, ...others] };
  } catch (error) {
    if (isApiError(error, 404)) {
      // The key runs again when the kind is installed and its source has synced.
      for (const { id } of first.sources) run.sawAhead(id, (await scope.store.load(id, [])).state.stamp);
    }
    throw error;
  }
}

export function targetIn(run: Run, kind: Kind, name: string, given: string | undefined): Target {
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
export const watching = ({ declared, namespace }: Target): Declared | undefined =>
  declared.find((each) => sourceFor(each, namespace));

/** The declarations that watch this namespace. It throws when there are none. */
export function covering({ info, declared }: Kind, namespace: string | undefined): Declared[] {
  const found = declared.filter((each) => sourceFor(each, namespace));
  if (found.length > 0) return found;
  const namespaces = [...(declared[0].declaration.namespaces ?? []), namespace].map((each) => `'${each}'`).join(', ');
  throw new Error(
    `${info.kind} is not declared for the namespace "${namespace}". Declare it as \`{ resource: ${info.kind}, namespaces: [${namespaces}] }\`.`,
  );
}
