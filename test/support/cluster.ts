import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, request } from 'undici';
import {
  startControlPlane,
  type ControlPlane,
  type ControlPlaneOptions,
} from '../../lib/control-plane/control-plane.ts';
import { writeKubeconfig } from '../../lib/control-plane/kubeconfig.ts';
import { ensurePrograms } from '../../infra/toolchain/programs.ts';

/** A control plane with an administrator's client that shares no code with the platform's own. */
export interface Cluster extends ControlPlane {
  /** The parsed answer. A refusal throws with the HTTP status as `code`. PATCH is a merge patch by default. */
  api(method: string, path: string, body?: unknown, contentType?: string): Promise<any>;
  /** The object, or undefined on 404. */
  get(path: string): Promise<any>;
  /** Runs kubectl against this cluster and gives its stdout. */
  kubectl(args: string[], stdin?: string): Promise<string>;
  /** Creates a fresh namespace and gives its name. */
  namespace(): Promise<string>;
  /** Writes a kubeconfig for another address or user and gives its path. */
  kubeconfigFor(access: { server?: string; token?: string; namespace?: string }): Promise<string>;
}

const suffix = (): string => randomBytes(4).toString('hex');

/** Fewer garbage collections save a fifth of a Go program's CPU, for about 100 MB more. One thread saves another sixth. */
export const THRIFTY_GO = { GOGC: '400', GOMAXPROCS: '1' };
/** Fewer heartbeats halve what an idle etcd costs, for a start that waits half a second longer. */
const QUIET_ETCD = { ETCD_HEARTBEAT_INTERVAL: '200', ETCD_ELECTION_TIMEOUT: '1000' };

let programs: Promise<{ kubectl: string }> | undefined;

export function kubectlOf({ dir, kubeconfig }: Pick<ControlPlane, 'dir' | 'kubeconfig'>): Cluster['kubectl'] {
  return async (args, stdin) => {
    const { kubectl } = await (programs ??= ensurePrograms(['kubectl']));
    // HOME and KUBECONFIG are ours, so the user's own cluster, cache and preferences are out of reach.
    const env = { ...THRIFTY_GO, PATH: process.env.PATH, HOME: dir, KUBECONFIG: kubeconfig };
    return new Promise((resolve, reject) => {
      const child = execFile(kubectl, args, { env, maxBuffer: 256 * 2 ** 20 }, (error, stdout) =>
        error ? reject(error) : resolve(stdout),
      );
      // A kubectl that exits without reading its input says why through its exit code.
      child.stdin!.on('error', () => {}).end(stdin);
    });
  };
}

export async function startCluster(options: ControlPlaneOptions = {}): Promise<Cluster> {
  const plane = await startControlPlane({ serverEnv: { ...THRIFTY_GO, ...QUIET_ETCD }, ...options });
  const ca = await readFile(plane.caFile);
  const connect = (): Agent => new Agent({ connect: { ca, timeout: 60_000 }, connections: 32, allowH2: false });
  let dispatcher = connect();

  const send: Cluster['api'] = async (method, path, body, contentType) => {
    const response = await request(plane.url + path, {
      dispatcher,
      method,
      headers: {
        authorization: `Bearer ${plane.token}`,
        'user-agent': 'test-admin',
        'content-type': contentType ?? (method === 'PATCH' ? 'application/merge-patch+json' : 'application/json'),
      },
      body: body === undefined || typeof body === 'string' ? body : JSON.stringify(body),
    });
    const text = await response.body.text();
    const answer = text && String(response.headers['content-type']).includes('json') ? JSON.parse(text) : text;
    if (response.statusCode < 400) return answer;
    const message = `${method} ${path}: ${response.statusCode} ${answer.message ?? text}`;
    throw Object.assign(new Error(message), { code: response.statusCode, status: answer });
  };

  /** After its start, or an edit of a CRD, the API server fills its cache anew, and asks every client to come back. */
  const api: Cluster['api'] = async (...request) => {
    for (const deadline = Date.now() + 10_000; ; await sleep(20)) {
      try {
        return await send(...request);
      } catch (error: any) {
        if (error.code !== 429 || !error.message.includes('(re)initializing') || Date.now() > deadline) throw error;
      }
    }
  };

  return {
    ...plane,
    api,
    get: (path) => api('GET', path).catch((error) => (error.code === 404 ? undefined : Promise.reject(error))),
    kubectl: kubectlOf(plane),

    async namespace() {
      const name = `test-${suffix()}`;
      await api('POST', '/api/v1/namespaces', { metadata: { name } });
      return name;
    },

    async kubeconfigFor({ server = plane.url, token = plane.token, namespace } = {}) {
      const path = join(plane.dir, `kubeconfig-${suffix()}`);
      await writeKubeconfig(path, { server, token, ca, namespace });
      return path;
    },

    async killApiServer() {
      await plane.killApiServer();
      const stale = dispatcher;
      dispatcher = connect();
      await stale.destroy();
    },

    async stop() {
      await dispatcher.destroy();
      await plane.stop();
    },
  };
}
