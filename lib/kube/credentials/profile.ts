import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { dirname, join, resolve } from 'node:path';
// A private path that loads none of the rest, so package.json pins the package.
import { newClusters, type Cluster } from '@kubernetes/client-node/dist/config_types.js';
import { UserError } from '../../base/errors.ts';
import { isLoopback, proxyFor } from '../http/proxy-choice.ts';
import { isTrue, textOf } from './document.ts';
import { loadKubeconfig, type KubeconfigEntry, type Kubeconfig } from './kubeconfig.ts';

export interface ProfileOptions {
  kubeconfig?: string;
  context?: string;
  env: NodeJS.ProcessEnv;
  /** Where a pod's credentials are mounted. */
  serviceAccountDir?: string;
}

/** The chosen kubeconfig context, or the pod's own service account, with its cluster and user looked up. */
export interface Profile {
  context?: string;
  namespace: string;
  server: URL;
  proxy?: URL;
  cluster: Cluster;
  clusterEntry: KubeconfigEntry;
  user?: KubeconfigEntry;
}

const SERVICE_ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';

export async function loadProfile(options: ProfileOptions): Promise<Profile> {
  const config = await loadKubeconfig(options.kubeconfig, options.env);
  const name = options.context || config.currentContext;
  if (name) return fromContext(config, name, options.env);
  const pod = options.kubeconfig ? undefined : fromPod(options);
  if (pod) return pod;
  if (config.files.length === 0) throw notFound(config);
  throw new UserError(
    `The kubeconfig ${config.files.join(', ')} has no current context. Choose one with --context. ${known(config, 'context')}`,
  );
}

/** A path in a kubeconfig is relative to the file that holds it. */
export function pathIn(entry: KubeconfigEntry, path: string): string {
  return resolve(dirname(entry.file), path);
}

function fromContext(config: Kubeconfig, name: string, env: NodeJS.ProcessEnv): Profile {
  if (config.files.length === 0) throw notFound(config);
  const find = (section: 'cluster' | 'user' | 'context', wanted = ''): KubeconfigEntry => {
    const entry = config[section].get(wanted);
    if (entry) return entry;
    const fix = section === 'context' ? 'Choose one with --context.' : `Correct the context ${JSON.stringify(name)}.`;
    throw new UserError(
      `The kubeconfig ${config.files.join(', ')} has no ${section} ${JSON.stringify(wanted)}. ${fix} ${known(config, section)}`,
    );
  };
  const { fields } = find('context', name);
  const location = locate(find('cluster', textOf(fields.cluster)), env);
  const userName = textOf(fields.user);
  let user: KubeconfigEntry | undefined;
  if (userName && location.server.protocol === 'https:') user = find('user', userName);
  // Credentials never cross a network in the clear.
  else if (userName && isLoopback(location.server) && !location.proxy) user = config.user.get(userName);
  return { ...location, context: name, namespace: textOf(fields.namespace) ?? 'default', user };
}

function fromPod({ env, serviceAccountDir: dir = SERVICE_ACCOUNT_DIR }: ProfileOptions): Profile | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port) return undefined;
  const file = join(dir, 'token');
  if (!existsSync(file)) {
    throw new UserError(
      `This pod has no service account token at ${file}. Set automountServiceAccountToken: true, or pass --kubeconfig.`,
    );
  }
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const namespaceFile = join(dir, 'namespace');
  return {
    ...locate({ name: 'in-cluster', file, fields: { server, 'certificate-authority': 'ca.crt' } }, env),
    namespace:
      env.POD_NAMESPACE || (existsSync(namespaceFile) && readFileSync(namespaceFile, 'utf8').trim()) || 'default',
    user: { name: 'service account', file, fields: { tokenFile: file } },
  };
}

function locate(
  entry: KubeconfigEntry,
  env: NodeJS.ProcessEnv,
): Pick<Profile, 'server' | 'proxy' | 'cluster' | 'clusterEntry'> {
  const invalid = (problem: string): UserError =>
    new UserError(`The cluster ${JSON.stringify(entry.name)} in ${entry.file} ${problem}.`);
  const fields = Object.fromEntries(Object.entries(entry.fields).map(([key, value]) => [key, textOf(value)]));
  const insecure = isTrue(entry.fields['insecure-skip-tls-verify']);
  const [cluster] = newClusters([{ name: entry.name, cluster: { ...fields, 'insecure-skip-tls-verify': insecure } }], {
    onInvalidEntry: 'filter',
  });
  if (!cluster) throw invalid('has no server. Add one, such as "server: https://HOST:6443"');
  const hasAuthority = Boolean(cluster.caData ?? cluster.caFile);
  if (insecure && hasAuthority)
    throw invalid('has both insecure-skip-tls-verify and a certificate authority. Remove one');
  const scheme = cluster.server.includes('://') ? '' : hasAuthority || insecure ? 'https://' : 'http://';
  const server = URL.parse(scheme + cluster.server);
  if (!server || !/^https?:$/.test(server.protocol)) {
    throw invalid('has a server that is not a URL. Write it as https://HOST:PORT');
  }
  return { server, proxy: proxyFor(server, cluster.proxyUrl, env), cluster, clusterEntry: entry };
}

function notFound({ searched }: Kubeconfig): UserError {
  const where = searched.length > 0 ? ` at ${searched.join(', ')}` : '';
  return new UserError(
    `No kubeconfig was found${where}. Pass --kubeconfig or set KUBECONFIG, or try "evenkeel dev" for a throwaway cluster.`,
  );
}

function known(config: Kubeconfig, section: 'cluster' | 'user' | 'context'): string {
  const names = [...config[section].keys()];
  if (names.length === 0) return `It has no ${section}s.`;
  return `Its ${section}s: ${names.slice(0, 20).join(', ')}${names.length > 20 ? ', …' : ''}.`;
}
