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
  // The server reads it as YAML, which takes some characters only as escapes.
  const body = JSON.stringify(object).replace(/[\x7f-\x9f]/g, (each) => `\\u00${each.charCodeAt(0).toString(16)}`);
  await cluster.api('PATCH', path, body, 'application/apply-patch+yaml');
  return `${namespace}/${name}`;
}
