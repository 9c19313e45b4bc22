import { isApiError } from '../../../lib/kube/api-error.ts';
import type { KubeObject } from '../../../lib/kube/types.ts';
import { lettingGo, markOf } from '../../../lib/ownership/links.ts';
import type { Fate } from '../../../lib/ownership/rule.ts';
import type { Stored } from '../../../lib/store/source-cache.ts';
import type { Address } from '../address.ts';
import { getLive } from '../consistency/live.ts';
import { write } from '../consistency/write.ts';
import type { Call } from '../run.ts';
import { sendDelete } from './writes.ts';

/** Gets rid of a child that is no longer wanted: for `ctx.prune`, and when its primary is deleted. */

const ATTEMPTS = 8;

export interface Leftover {
  address: Address;
  stored: Stored;
}

/**
 * Acts on the object only as it was judged. If it has changed since, it is judged again. Gives what was done, with the
 * API server's answer.
 */
export async function disposeOf(
  call: Call,
  { address, stored: found }: Leftover,
  judge: (stored: Stored) => Fate | undefined,
): Promise<{ fate: Fate; answer: KubeObject } | undefined> {
  const { uid } = found.object.metadata;
  let stored: Stored | undefined = found;
  for (let attempt = 1; stored?.object.metadata.uid === uid; attempt++) {
    const fate = judge(stored);
    if (!fate) break;
    try {
      const body = fate === 'let-go' && lettingGo(markOf(stored.object)!);
      const { object: answer } = await (body
        ? write(call, address, { verb: 'patch', type: 'merge', body, onlyAt: stored })
        : sendDelete(call, address, stored, 'background'));
      call.run.count(fate === 'delete' ? 'deleted' : 'released');
      return { fate, answer };
    } catch (error) {
      if (isApiError(error, 404)) break;
      if (!isApiError(error, 409) || attempt === ATTEMPTS) throw error;
      stored = await getLive(call, address);
    }
  }
  return undefined;
}
