import { join } from 'node:path';
import type { Cluster } from './cluster.ts';
import { ROOT, startEvenkeel, type Instance } from './evenkeel.ts';

/** Starts test/e2e/fixtures/inspected.ts, confined to a namespace. */
export function startNotes(cluster: Cluster, namespace: string, flags: string[] = []): Promise<Instance> {
  const file = join(ROOT, 'test/e2e/fixtures/inspected.ts');
  const place = ['--kubeconfig', cluster.kubeconfig, '-n', namespace];
  return startEvenkeel(['run', file, '--install-crds', '--lease', '15s', ...place, ...flags]);
}

/** Makes or changes one of its objects, and gives the key. */
export async function applyNote(
  cluster: Cluster,
  namespace: string,
  name: string,
  { kind = 'Note', spec = {}, labels = {} }: { kind?: string; spec?: object; labels?: object } = {},
): Promise<string> {
  const apiVersion = 'test.example.com/v1';
  const path = `/apis/${apiVersion}/namespaces/${namespace}/${kind.toLowerCase()}s/${name}?fieldManager=test`;
  const object = { apiVersion, kind, metadata: { name, labels }, spec: kind === 'Note' ? { size: 1, ...spec } : spec };
  await cluster.api('PATCH', path, object, 'application/apply-patch+yaml');
  return `${namespace}/${name}`;
}
