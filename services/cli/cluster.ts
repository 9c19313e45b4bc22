import { messageOf, UserError } from '../../lib/base/errors.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import { connect } from '../../lib/kube/connect.ts';
import type { KubeClient, KubeObject } from '../../lib/kube/types.ts';
import type { Logger } from '../../lib/base/log.ts';
import type { Telemetry } from '../../lib/telemetry/telemetry.ts';
import type { ClusterFlags } from './flags.ts';

/** A client for the cluster that the flags name, once its API server has answered and accepted the credentials. */
export async function openCluster(
  flags: ClusterFlags,
  using: { log?: Logger; telemetry?: Telemetry } = {},
): Promise<KubeClient> {
  const client = await connect({ kubeconfig: flags.kubeconfig, context: flags.context, env: process.env, ...using });
  try {
    await client.request({ method: 'GET', path: '/api', timeoutMs: 15_000 });
  } catch (error) {
    if (isApiError(error, 403)) return client;
    await client.close();
    const { server, context } = client.cluster;
    const place = `the API server at ${server}${context ? ` (context "${context}")` : ''}`;
    throw new UserError(
      isApiError(error, 401)
        ? `The credentials were refused by ${place}. Log in again, or choose others with --kubeconfig or --context.`
        : `Cannot reach ${place}: ${messageOf(error).replace(/\.$/, '')}. Check that the cluster is up, or choose another with --kubeconfig or --context.`,
    );
  }
  return client;
}

/** The UID of kube-system, which lasts as long as the cluster does. */
export async function clusterIdentity(client: KubeClient, log: Logger): Promise<string | undefined> {
  try {
    return (await client.request<KubeObject>({ method: 'GET', path: '/api/v1/namespaces/kube-system' })).metadata.uid;
  } catch (error) {
    if (!isApiError(error, 403) && !isApiError(error, 404)) {
      throw new UserError(`Cannot read the kube-system namespace: ${messageOf(error)}. Check that the cluster is up.`);
    }
    log.warn(
      'cannot check that the state in Redis belongs to this cluster. Grant: { apiGroups: [""], resources: ["namespaces"], resourceNames: ["kube-system"], verbs: ["get"] }',
    );
    return undefined;
  }
}
