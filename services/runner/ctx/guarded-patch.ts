import { isRecord } from '../../../lib/base/json.ts';
import { ApiError, isApiError } from '../../../lib/kube/api-error.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import type { Evidence } from '../../../lib/ownership/rule.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import type { Address } from '../address.ts';
import { received } from '../consistency/live.ts';
import { write } from '../consistency/write.ts';
import type { Call } from '../run.ts';

const ATTEMPTS = 8;

export interface Guard {
  uid: string;
  /** The object as last seen. Without it, it is fetched. */
  stored?: Stored;
  type?: 'merge' | 'strategic';
  subresource?: string;
  /** What the patch is meant to set, where it also repeats others' values. */
  fields?: unknown;
  /** The field manager, if it is not the function's usual one. */
  manager?: string;
}

export function replaced({ info, key, name }: Address, cause?: unknown): ApiError {
  const message = `${info.kind} ${key} was deleted and made again since it was read, so the write was not made`;
  return new ApiError({ status: 'Failure', code: 409, reason: 'Conflict', message, details: { name } }, { cause });
}

export function notFound({ info, key, name }: Address): ApiError {
  const message = `${info.kind} ${key} not found`;
  return new ApiError({ status: 'Failure', code: 404, reason: 'NotFound', message, details: { name } });
}

/**
 * Patches an object only as it was seen, and looks again if it has moved on. The guard is the resourceVersion, because
 * a custom resource's /status ignores a UID in the patch. `build` returns nothing to leave the object alone.
 */
export async function guardedPatch(
  call: Call,
  address: Address,
  { uid, stored, type = 'merge', subresource, fields, manager }: Guard,
  build: (object: KubeObject, stored: Evidence) => Record<string, unknown> | undefined,
): Promise<Stored> {
  const { run, traceparent } = call;
  for (let attempt = 1; ; attempt++, stored = undefined) {
    if (stored?.object.metadata.uid !== uid) {
      const path = resourcePath(address.info, {
        ...address,
        subresource: subresource === 'status' ? undefined : subresource,
      });
      const raw = await run.request<KubeObject>({ method: 'GET', path }, traceparent);
      stored = raw.kind === address.info.kind ? received(run, address.info, raw) : { object: raw };
      if (raw.metadata.uid !== uid) throw replaced(address);
    }
    const change = build(stored.object, stored);
    if (!change) return stored;
    const wanted = { type, subresource, body: change, ...(manager && { manager }) };
    const patch = { ...wanted, wanted, fields: fields ?? change, before: stored, onlyAt: stored };
    try {
      return await write(call, address, { verb: 'patch', ...patch });
    } catch (error) {
      // A version that the function has named itself is not ours to move on.
      const named = isRecord(change.metadata) && change.metadata.resourceVersion !== undefined;
      if (!isApiError(error, 409) || attempt === ATTEMPTS || named) throw error;
    }
  }
}
