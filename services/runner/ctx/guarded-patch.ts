import { isRecord } from '../../../lib/base/json.ts';
import { ApiError, isApiError } from '../../../lib/kube/api-error.ts';
import { resourcePath } from '../../../lib/kube/paths.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import type { Stored } from '../../../lib/store/store.ts';
import { received } from '../consistency/live.ts';
import { Repeat } from '../consistency/skipped-writes.ts';
import type { Call } from '../run.ts';
import { send } from '../consistency/write.ts';
import type { Target } from '../address.ts';

const ATTEMPTS = 8;

export interface Guard {
  uid: string;
  /** The object as last seen. Without it, it is fetched. */
  stored?: Stored;
  type?: 'merge' | 'strategic';
  subresource?: string;
  /** What the patch is meant to set, where it also repeats others' values. */
  fields?: unknown;
}

export function replaced({ info, key, name }: Target, cause?: unknown): ApiError {
  const message = `${info.kind} ${key} was deleted and made again since it was read, so the write was not made`;
  return new ApiError({ status: 'Failure', code: 409, reason: 'Conflict', message, details: { name } }, { cause });
}

/**
 * Patches an object only as it was seen, and looks again if it has moved on. The guard is the resourceVersion, because
 * a custom resource's /status ignores a UID in the patch. `build` returns nothing to leave the object alone.
 */
export async function guardedPatch(
  call: Call,
  target: Target,
  { uid, stored, type = 'merge', subresource, fields }: Guard,
  build: (object: KubeObject) => Record<string, unknown> | undefined,
): Promise<Stored> {
  const { run, traceparent } = call;
  for (let attempt = 1; ; attempt++, stored = undefined) {
    if (stored?.object.metadata.uid !== uid) {
      const path = resourcePath(target.info, {
        ...target,
        subresource: subresource === 'status' ? undefined : subresource,
      });
      const raw = await run.request<KubeObject>({ method: 'GET', path }, traceparent);
      stored = raw.kind === target.info.kind ? received(run, target.info, raw) : { object: raw };
      if (raw.metadata.uid !== uid) throw replaced(target);
    }
    const change = build(stored.object);
    if (!change) return stored;
    const repeat = new Repeat(run, target, { type, subresource, body: change });
    if (repeat.needless(stored)) return stored;
    const write = { type, subresource, body: change, fields: fields ?? change, before: stored, onlyAt: stored };
    try {
      return repeat.sent(await send(call, target, { verb: 'patch', ...write }));
    } catch (error) {
      // A version that the function has named itself is not ours to move on.
      const named = isRecord(change.metadata) && change.metadata.resourceVersion !== undefined;
      if (!isApiError(error, 409) || attempt === ATTEMPTS || named) throw error;
    }
  }
}
