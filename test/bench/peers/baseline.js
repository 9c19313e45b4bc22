// The Widget job as a careful author writes it on @kubernetes/client-node: baseline.js KUBECONFIG PORT
import { createServer } from 'node:http';
import * as k8s from '@kubernetes/client-node';
import { Agent } from 'undici';
import { childOf, CONCURRENCY, MANAGER, statusOf } from './job.js';
import { KeyedQueue } from './keyed-queue.js';

/** As shipped, the library makes a dispatcher, and so a TLS connection, for every call. */
class PooledConfig extends k8s.KubeConfig {
  #agent;

  createDispatcher(cluster, options) {
    return (this.#agent ??= new Agent({
      connect: this.createDispatcherOptions(cluster, options).connect,
      allowH2: false,
    }));
  }
}

const config = new PooledConfig();
config.loadFromFile(process.argv[2]);
const core = config.makeApiClient(k8s.CoreV1Api);
const custom = config.makeApiClient(k8s.CustomObjectsApi);
const WIDGETS = { group: 'example.com', version: 'v1', plural: 'widgets' };
const APPLY = k8s.setHeaderOptions('Content-Type', k8s.PatchStrategy.ServerSideApply);
const MERGE = k8s.setHeaderOptions('Content-Type', k8s.PatchStrategy.MergePatch);

const queue = new KeyedQueue();
const keyOf = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;

/** An informer that restarts after errors, and whose reads see this program's writes, so that none is sent twice. */
function cache(path, list, onEvent) {
  const informer = k8s.makeInformer(config, path, list);
  const written = new Map();
  const version = (object) => Number(object?.metadata.resourceVersion ?? 0);
  for (const verb of ['add', 'update', 'delete']) {
    informer.on(verb, (object) => {
      const key = keyOf(object);
      if (version(written.get(key)) <= version(object)) written.delete(key);
      onEvent(key, object, verb === 'delete');
    });
  }
  informer.on('error', (error) => {
    console.error(error);
    setTimeout(() => informer.start(), 1000);
  });
  const cached = (key) => informer.get(...key.split('/').reverse());
  return {
    start: () => informer.start(),
    get: (key) => written.get(key) ?? cached(key),
    wrote: (key, object) => version(object) > version(cached(key)) && written.set(key, object),
  };
}

const generations = new Map();
let dropped = 0;
const widgets = cache(
  '/apis/example.com/v1/widgets',
  () => custom.listCustomObjectForAllNamespaces({ ...WIDGETS, resourcePlural: WIDGETS.plural }),
  (key, { metadata }, deleted) => {
    if (deleted) return generations.delete(key);
    const known = generations.get(key);
    if (known?.uid === metadata.uid && known.generation === metadata.generation) return dropped++;
    generations.set(key, { uid: metadata.uid, generation: metadata.generation });
    queue.add(key);
  },
);
const children = cache(
  '/api/v1/configmaps',
  () => core.listConfigMapForAllNamespaces(),
  (_, { metadata }) => {
    const owner = metadata.ownerReferences?.find(({ controller }) => controller);
    if (owner?.kind === 'Widget') queue.add(`${metadata.namespace}/${owner.name}`);
  },
);

async function reconcile(key) {
  const widget = widgets.get(key);
  if (!widget) return;
  const { name, namespace, uid, generation } = widget.metadata;
  const target = { name, namespace, fieldManager: MANAGER };
  const child = children.get(key);
  if (child?.data?.message !== widget.spec.message || child.metadata.ownerReferences?.[0]?.uid !== uid) {
    children.wrote(key, await core.patchNamespacedConfigMap({ ...target, force: true, body: childOf(widget) }, APPLY));
  }
  if (widget.status?.observedGeneration !== generation) {
    const request = { ...WIDGETS, ...target, body: statusOf(widget) };
    widgets.wrote(key, await custom.patchNamespacedCustomObjectStatus(request, MERGE));
  }
}

createServer((_, response) =>
  response.end(
    `controller_runtime_reconcile_total ${queue.runs}\ncontroller_runtime_active_workers ${queue.active.size}\n` +
      `workqueue_depth ${queue.depth}\nevenkeel_events_dropped_total ${dropped}\n`,
  ),
).listen(Number(process.argv[3]), '127.0.0.1');

await Promise.all([widgets.start(), children.start()]);
queue.start(reconcile, CONCURRENCY);
console.log('{"msg":"ready"}');
