import { messageOf } from '../../lib/base/errors.ts';
import type { Logger } from '../../lib/base/log.ts';
import { conditionOf, needsAttention, type ReconcileFunction } from '../../lib/deployment/format.ts';
import { API_VERSION, GROUP, KIND, NAMESPACE } from '../../lib/deployment/names.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import type { KubeClient } from '../../lib/kube/types.ts';

/** The server takes 1,024 bytes, and a character has at most three. */
const NOTE_CHARACTERS = 340;

/** Records an Event for each condition that has come to need attention. It never rejects. */
export async function announce(
  { client, log, instance }: { client: KubeClient; log: Logger; instance: string },
  before: ReconcileFunction,
  after: ReconcileFunction,
): Promise<void> {
  const { name, uid } = after.metadata;
  for (const { type, status, reason, message } of after.status?.conditions?.filter(needsAttention) ?? []) {
    const earlier = conditionOf(before, type);
    if (earlier?.status === status && earlier.reason === reason) continue;
    // The lifecycle logs each change of Ready itself.
    if (type !== 'Ready') log.warn({ condition: type }, '%s', message);
    const body = {
      metadata: { generateName: `${name}-` },
      eventTime: new Date().toISOString().replace('Z', '000Z'),
      type: 'Warning',
      reason: type === 'Ready' ? reason : type,
      note: message.slice(0, NOTE_CHARACTERS).toWellFormed(),
      action: 'Deploy',
      regarding: { apiVersion: API_VERSION, kind: KIND, name, namespace: NAMESPACE, uid },
      reportingController: `${GROUP}/deployer`,
      reportingInstance: instance.slice(-128),
    };
    await client
      .request({ method: 'POST', path: `/apis/events.k8s.io/v1/namespaces/${NAMESPACE}/events`, body })
      .catch((error: unknown) => {
        const fix = isApiError(error, 403) ? '. Upgrade the Helm chart, or run `evenkeel install --rbac`' : '';
        log.warn({ reason: body.reason, error: messageOf(error) }, `could not record an Event${fix}`);
      });
  }
}
