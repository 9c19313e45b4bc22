import { isRecord } from '../../lib/base/json.ts';
import { within } from '../../lib/base/within.ts';
import { ignoring } from '../../lib/deployment/requests.ts';
import type { RunnableFunction } from '../../lib/function-host/runnable.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import { forFunction } from '../../lib/kube/normalize.ts';
import { isSecret, resourcePath } from '../../lib/kube/paths.ts';
import type { KubeClient, KubeList, KubeObject, Recorded, ResourceInfo } from '../../lib/kube/types.ts';
import { bindingsOf, seesAll, sourceFor, type Binding } from '../../lib/manifest/bindings.ts';
import { namespaceOfChildren } from '../../lib/manifest/children.ts';
import { reaches, type Manifest } from '../../lib/manifest/manifest.ts';
import { expectOptions, expectText, wrong } from '../../lib/manifest/expect.ts';
import { matchesLabels, parseLabelSelector } from '../../lib/manifest/selector.ts';
import { ALL_TAG, childTags, indexTag, labelTag } from '../../lib/manifest/tags.ts';
import { compileView, type View } from '../../lib/manifest/view.ts';
import { recordOf } from '../../lib/ownership/record.ts';
import { belongsTo } from '../../lib/ownership/rule.ts';
import type { KeyRuns, Query } from '../../lib/store/key-runs.ts';
import { nameOf } from '../../lib/store/names.ts';

/** A read goes to the API server if the store has not answered by then, so that Redis cannot stop the cluster's writes. */
const STORE_WAIT_MS = 300;

export interface CacheParts {
  store: Pick<KeyRuns, 'lookUp'>;
  storeIsUp(): boolean;
}

/** The request that a read is made for. */
export interface ReadScope {
  namespace?: string;
  /** The object that is being admitted. */
  subject: KubeObject;
  timeoutMs: number;
}

/** `inScope` has all of the declaration's selectors, also those that a watch leaves to the API server. */
type Declared = Binding & { inScope: View };

const optionalText = (value: unknown, what: string): string | undefined =>
  value == null ? undefined : expectText(value, what, 'a string, and not empty', (text) => text !== '');

/** `ctx.get` and `ctx.list` for admission: from the cache where it can answer, and else live, as the function. */
export class Reads {
  readonly #parts: CacheParts;
  readonly #client: KubeClient;
  readonly #manifest: Manifest;
  readonly #declared: Declared[];

  static async create(parts: CacheParts, { manifest, client }: RunnableFunction): Promise<Reads> {
    const declared = bindingsOf(manifest).map(async (binding) => {
      const { labelSelector, fieldSelector } = binding.declaration;
      return { ...binding, inScope: await compileView({ ...binding.view, labelSelector, fieldSelector }) };
    });
    return new Reads(parts, client, manifest, await Promise.all(declared));
  }

  private constructor(parts: CacheParts, client: KubeClient, manifest: Manifest, declared: Declared[]) {
    this.#manifest = manifest;
    this.#parts = parts;
    this.#client = client;
    // An object that two declarations cover is handed over whole if either says so, and from a cache if either has one.
    const rank = ({ declaration, sources }: Declared): number =>
      (declaration.metadataOnly ? 2 : 0) + +(sources.length === 0);
    this.#declared = declared.toSorted((a, b) => rank(a) - rank(b));
  }

  call(method: string, args: unknown[], scope: ReadScope): Promise<unknown> {
    const orElse = (nothing: unknown) => (error: unknown) => {
      if (this.#mayBeMissing(args[0]) && isApiError(error, 404)) return nothing;
      throw error;
    };
    if (method === 'get') return this.#get(args, scope).catch(orElse(undefined));
    if (method === 'list') return this.#list(args, scope).catch(orElse([]));
    throw new Error(`ctx.${method} was refused: admission only reads.`);
  }

  #mayBeMissing(resource: unknown): boolean {
    const { apiVersion, kind } = isRecord(resource) ? resource : ({} as Record<string, unknown>);
    return this.#declared.every(
      ({ declaration }) => declaration.optional || declaration.kind !== kind || declaration.apiVersion !== apiVersion,
    );
  }

  async #get([resource, given, options]: unknown[], scope: ReadScope): Promise<KubeObject | undefined> {
    const name = expectText(given, "ctx.get's name", 'a string, and not empty', (text) => text !== '');
    const { namespace: asked, live } = expectOptions(options ?? {}, "ctx.get's options", ['namespace', 'live']);
    const { info, covering } = await this.#kind(resource);
    const namespace = info.namespaced ? (optionalText(asked, 'namespace') ?? scope.namespace) : undefined;
    const path = resourcePath(info, { namespace, name });
    for (const declared of covering(namespace)) {
      const cached = live ? undefined : await this.#cached(declared, namespace, { name: nameOf({ namespace, name }) });
      if (cached?.[0]) return cached[0].object;
      if (!cached) {
        const raw = await this.#client
          .request<KubeObject>({ method: 'GET', path, timeoutMs: scope.timeoutMs })
          .catch(ignoring(404));
        if (!raw) return undefined;
        if (declared.inScope.selects(raw) && passesWhere(declared, raw)) return handed(declared, raw);
      } else if (seesAll(declared)) return undefined;
    }
    return undefined;
  }

  async #list([resource, options]: unknown[], scope: ReadScope): Promise<KubeObject[]> {
    const given = expectOptions(options ?? {}, "ctx.list's options", ['namespace', 'labelSelector', 'index', 'owned']);
    const { index, owned } = given;
    if (index !== undefined && !(Array.isArray(index) && index.length === 2))
      throw wrong('index', index, '[name, value]');
    const labelSelector = expectText(given.labelSelector ?? '', 'labelSelector');
    const labels = parseLabelSelector(labelSelector);
    const label = labels.find(({ operator, values }) => operator === 'in' && values.length === 1);
    const { info, covering } = await this.#kind(resource);
    const asked =
      optionalText(given.namespace, 'namespace') ??
      (owned ? namespaceOfChildren(this.#manifest, info, scope.subject) : undefined);
    const namespace = info.namespaced ? asked : undefined;
    const candidates = covering(namespace).filter(
      ({ declaration }) => !index || Object.hasOwn(declaration.indexes ?? {}, String(index[0])),
    );
    if (candidates.length === 0) {
      throw new Error(
        `${info.kind} has no index ${JSON.stringify(index?.[0])}. Add it to the declaration's \`indexes\`.`,
      );
    }

    const found = new Map<string, KubeObject>();
    for (const declared of candidates) {
      const { declaration, view, inScope } = declared;
      const indexed = index && indexTag(view.id, String(index[0]), index[1]);
      const tags = owned
        ? childTags(scope.subject)
        : { tag: indexed ?? (label ? labelTag(label.key, label.values[0]!) : ALL_TAG) };
      const matches = (stored: Recorded): boolean =>
        matchesLabels(labels, stored.object.metadata.labels) &&
        (!owned || belongsTo({ fn: this.#manifest, primary: scope.subject }, stored)) &&
        (!indexed || inScope.indexTags(stored.object).includes(indexed));
      for (const place of namespace || !info.namespaced ? [namespace] : (declaration.namespaces ?? [undefined])) {
        const objects =
          (await this.#cached(declared, place, { ...tags, namespace: place })) ??
          (await this.#listLive(declared, resourcePath(info, { namespace: place }), labelSelector, scope));
        for (const { object } of objects.filter(matches)) {
          if (!found.has(nameOf(object.metadata))) found.set(nameOf(object.metadata), object);
        }
      }
      if (seesAll(declared) && (namespace || !declaration.namespaces)) break;
    }
    return [...found.keys()].sort().map((name) => found.get(name)!);
  }

  async #kind(resource: unknown): Promise<{ info: ResourceInfo; covering(namespace?: string): Declared[] }> {
    if (!isRecord(resource))
      throw wrong('The first argument', resource, "a resource, such as ConfigMap from 'evenkeel/kinds'");
    const { apiVersion, kind } = resource as Record<string, string>;
    const declared = this.#declared.filter(
      ({ declaration }) => declaration.kind === kind && declaration.apiVersion === apiVersion,
    );
    if (!declared[0])
      throw new Error(
        `The function does not declare ${kind} (${apiVersion}). Add \`reads: [${kind}]\` to its definition.`,
      );
    const covering = (namespace?: string): Declared[] => {
      const found = declared.filter(({ declaration }) => reaches(declaration, namespace));
      if (found.length > 0) return found;
      throw new Error(
        `${kind} is not declared for the namespace "${namespace}". Add it to the declaration's \`namespaces\`.`,
      );
    };
    return { info: await this.#client.resolve(declared[0].declaration), covering };
  }

  /** Nothing if the cache cannot say: it is away or not synced, the kind is not watched, or a Secret's data is wanted. */
  async #cached(
    declared: Declared,
    namespace: string | undefined,
    find: Query['find'],
  ): Promise<Recorded[] | undefined> {
    const { declaration, view } = declared;
    const source = sourceFor(declared, namespace);
    if (!source || !this.#parts.storeIsUp() || (isSecret(declaration) && !declaration.metadataOnly)) return undefined;
    const answer = await within(STORE_WAIT_MS, this.#parts.store.lookUp({ source: source.id, view: view.id, find }));
    if (!answer?.checkpoint) return undefined;
    return answer.entries.filter(({ digest }) => view.id in digest.views);
  }

  async #listLive(declared: Declared, path: string, asked: string, { timeoutMs }: ReadScope): Promise<Recorded[]> {
    const { fieldSelector } = declared.declaration;
    const labelSelector = [declared.declaration.labelSelector, asked.trim()].filter(Boolean).join(',') || undefined;
    const objects: Recorded[] = [];
    let next: string | undefined;
    do {
      const query = { labelSelector, fieldSelector, limit: '500', continue: next };
      const { items, metadata } = await this.#client.request<KubeList>({ method: 'GET', path, query, timeoutMs });
      const page = (items ?? []).map((raw) => ({
        ...recordOf(raw, declared.declaration),
        object: handed(declared, raw),
      }));
      objects.push(...page.filter(({ object }) => passesWhere(declared, object)));
      next = metadata.continue;
    } while (next);
    return objects;
  }
}

/** As for a new object in the cache, one that `where` cannot be evaluated on is left out. */
function passesWhere({ inScope }: Declared, object: KubeObject): boolean {
  try {
    return inScope.matchesWhere(object);
  } catch {
    return false;
  }
}

function handed({ declaration: { apiVersion, kind, metadataOnly = false } }: Declared, raw: KubeObject): KubeObject {
  return forFunction(raw, { apiVersion, kind, metadataOnly });
}
