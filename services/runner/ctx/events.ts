import { digest } from '../../../lib/base/json.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import type { Call } from './run.ts';
import { CONTENT_TYPES } from './send.ts';

export interface EventInput {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

/** The server's limit on a note, in bytes. */
const NOTE_BYTES = 1024;

function truncated(text: string): string {
  const bytes = Buffer.from(text);
  return bytes.length <= NOTE_BYTES
    ? text
    : `${new TextDecoder().decode(bytes.subarray(0, NOTE_BYTES - 3), { stream: true })}...`;
}

/** Records an Event on the primary. Its name comes from its content, so repeats fold into a series on any replica. */
export async function recordEvent({ run, traceparent }: Call, { type, reason, message }: EventInput): Promise<void> {
  const { apiVersion, kind, metadata } = run.object;
  const { name, namespace, uid } = metadata;
  const note = truncated(run.redactor.text(message));
  const stem =
    name
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '-')
      .slice(0, 200)
      .replace(/^-|-$/g, '') || 'object';
  const eventName = `${stem}.${digest([run.manager, uid, type, reason, note], 16)}`;
  const path = `/apis/events.k8s.io/v1/namespaces/${namespace ?? 'default'}/events`;
  const now = new Date().toISOString().replace('Z', '000Z');

  await run.locked((store, lock) => store.markWrite(lock, ''));
  try {
    const body = {
      metadata: { name: eventName },
      eventTime: now,
      type,
      reason,
      note,
      action: 'Reconcile',
      regarding: { apiVersion, kind, name, namespace, uid },
      reportingController: `evenkeel.dev/${run.scope.manifest.name}`,
      reportingInstance: run.scope.instance.slice(-128),
    };
    await run.request({ method: 'POST', path, body }, traceparent);
  } catch (error) {
    // A namespace that is being deleted takes no new Events, and that must not hold up a cleanup.
    if (isApiError(error, 403) && error.details?.causes?.some((cause) => cause.reason === 'NamespaceTerminating'))
      return;
    if (!isApiError(error, 409)) throw error;
    const { series } = await run.request<{ series?: { count: number } }>(
      { method: 'GET', path: `${path}/${eventName}` },
      traceparent,
    );
    const body = { series: { count: (series?.count ?? 1) + 1, lastObservedTime: now } };
    const headers = { 'content-type': CONTENT_TYPES.merge };
    await run.request({ method: 'PATCH', path: `${path}/${eventName}`, headers, body }, traceparent);
  }
}
