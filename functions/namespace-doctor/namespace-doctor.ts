import { ApiError, defineFunction, type Context, type Metadata } from 'evenkeel';
import { APIService, Namespace } from 'evenkeel/kinds';

type Ctx = Context<typeof Namespace, typeof APIService>;
type Finding = [reason: string, message: string];

const STUCK_AFTER_SECONDS = Number(process.env.STUCK_AFTER_SECONDS || 60);
if (!(STUCK_AFTER_SECONDS >= 0)) throw new Error('Set STUCK_AFTER_SECONDS to a number of seconds, such as 60.');

/** How many objects of one resource are named. */
const SHOWN = 5;
const METADATA = 'as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
const AS_JSON = { accept: `application/json;${METADATA},application/json` };
/** What the namespace controller asks for. An API that claims protobuf and cannot encode it fails only this. */
const AS_CONTROLLER = { accept: `application/vnd.kubernetes.protobuf;${METADATA},${AS_JSON.accept}` };

export default defineFunction({
  name: 'namespace-doctor',
  for: { resource: Namespace, where: 'has(object.metadata.deletionTimestamp)' },
  reads: [{ resource: APIService, changed: ['status.conditions'] }],
  // Any kind may be what is left, and RBAC cannot grant metadata alone.
  permissions: [{ apiGroups: ['*'], resources: ['*'], verbs: ['list'] }],
  concurrency: 2,
  timeout: '5m',
  async reconcile(namespace, ctx) {
    const { uid, deletionTimestamp } = namespace.metadata;
    const early = Date.parse(deletionTimestamp!) + STUCK_AFTER_SECONDS * 1000 - Date.now();
    if (early > 0) return { requeueAfter: `${Math.ceil(early)}ms` };

    const path = `/apis/events.k8s.io/v1/namespaces/default/events?fieldSelector=regarding.uid=${uid}`;
    const { items: recorded } = await ctx.request<{ items: { note?: string }[] }>('GET', path);
    for await (const [reason, text] of examine(namespace, ctx)) {
      const message = text.slice(0, 1000);
      // Each finding is told once, and again when its Event has expired.
      if (!recorded.some(({ note }) => note === message)) await ctx.recordEvent({ type: 'Warning', reason, message });
    }
    return { requeueAfter: '5m' }; // what `request` reads is not watched
  },
});

async function* examine({ metadata, spec }: Namespace, ctx: Ctx): AsyncGenerator<Finding> {
  const own = [...(metadata.finalizers ?? []), ...(spec?.finalizers ?? [])].filter((each) => each !== 'kubernetes');
  if (own.length > 0) yield ['FinalizersRemain', `The namespace itself has the finalizers ${own.join(', ')}`];

  const seen = new Set<string>();
  for (const api of await ctx.list(APIService)) {
    const { group, version, service } = api.spec ?? {};
    const apiVersion = group ? `${group}/${version}` : `${version}`;
    const down = api.status?.conditions?.find(({ type, status }) => type === 'Available' && status !== 'True');
    if (down) {
      const fix = `Repair Service ${service?.namespace}/${service?.name}, or delete APIService ${api.metadata.name}`;
      yield ['APIUnavailable', `The API ${apiVersion} is down (${down.reason}: ${down.message}). ${fix}`];
      continue;
    }

    const root = `${group ? '/apis' : '/api'}/${apiVersion}`;
    type Discovery = { resources?: { name: string; namespaced: boolean; verbs?: string[] }[] };
    const discovery = await ctx.request<Discovery>('GET', root).catch(refusal);
    if (discovery instanceof ApiError) {
      yield ['APIUnavailable', `The API ${apiVersion} does not answer discovery: ${discovery.message}`];
      continue;
    }
    for (const { name, namespaced, verbs = [] } of discovery.resources ?? []) {
      const resource = group ? `${name}.${group}` : name;
      if (!namespaced || !verbs.includes('list') || !verbs.includes('delete') || seen.has(resource)) continue;
      seen.add(resource);
      yield* remaining(resource, apiVersion, `${root}/namespaces/${metadata.name}/${name}`, ctx);
    }
  }
}

async function* remaining(resource: string, apiVersion: string, path: string, ctx: Ctx): AsyncGenerator<Finding> {
  type List = { metadata: { continue?: string }; items: { metadata: Metadata }[] | null };
  const probe = await ctx.request('GET', `${path}?limit=1`, { headers: AS_CONTROLLER }).catch(refusal);
  const list = await ctx.request<List>('GET', `${path}?limit=500`, { headers: AS_JSON }).catch(refusal);
  const failure = [list, probe].find((answer) => answer instanceof ApiError);
  if (failure?.code === 406) {
    yield ['APICannotEncode', `The API ${apiVersion} cannot encode its list of ${resource}: ${failure.message}`];
  } else if (failure) yield ['APIFailing', `The API ${apiVersion} fails to list ${resource}: ${failure.message}`];
  if (list instanceof ApiError || !list.items?.length) return;

  const objects = list.items.map(({ metadata }) => metadata).sort((a, b) => +!a.finalizers - +!b.finalizers);
  const named = objects
    .slice(0, SHOWN)
    .map(
      ({ name, finalizers }) => `${name} (${finalizers ? `finalizers: ${finalizers.join(', ')}` : 'no finalizers'})`,
    );
  const count = `${objects.length}${list.metadata.continue ? ' or more' : ''}`;
  yield ['ObjectsRemain', `${count} ${resource} left: ${named.join('; ')}${objects.length > SHOWN ? '; ...' : ''}`];
}

/** The server's refusal is a finding. No answer at all is this run's own failure. */
function refusal(error: unknown): ApiError {
  if (error instanceof ApiError && error.code >= 400 && error.code !== 401 && error.code !== 429) return error;
  throw error;
}
