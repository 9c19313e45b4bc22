import { digest } from '../../../lib/base/json.ts';
import { isBuiltIn } from '../../../lib/kube/built-in.ts';
import { isSecret } from '../../../lib/kube/paths.ts';
import type { Stored } from '../../../lib/store/store.ts';
import { applyChangesNothing, holdsBigInt, mergeChangesNothing, pruned, touchedPart } from './no-change.ts';
import type { Run } from '../run.ts';
import type { Write } from './write.ts';
import type { Target } from '../address.ts';

type Repeatable = Pick<Write, 'type' | 'subresource'> & { body: Record<string, unknown> };

/** Decides whether a write can be skipped, and learns from its result when comparing values is not enough. */
export class Repeat {
  readonly #run: Run;
  readonly #target: Target;
  readonly #write: Repeatable;

  constructor(run: Run, target: Target, write: Repeatable) {
    this.#run = run;
    this.#target = target;
    this.#write = write;
  }

  changesNothing(stored: Stored): boolean {
    if (this.#holds(stored)) return true;
    const { before, renewed } = this.#run.settled;
    const key = this.#key();
    const known = renewed[key] ?? before[key];
    if (known === undefined || known !== touchedPart(this.#write.body, stored, this.#run.manager)) return false;
    renewed[key] = known;
    return true;
  }

  /** To the function a skipped write is a write, so its key must never again read behind the state that excused it. */
  needless(stored: Stored): boolean {
    if (!this.changesNothing(stored)) return false;
    this.#run.ledger.skipped(this.#target.mark, stored.object.metadata.resourceVersion);
    return true;
  }

  sent(result: Stored): Stored {
    const { type, body } = this.#write;
    const { info } = this.#target;
    // Not even a digest of a Secret's data is stored.
    if (isSecret(info) || this.#holds(result)) return result;
    // The cache rounds such a number, so it could not show that somebody has changed the last digits.
    if (holdsBigInt(body)) return result;
    // A pruned field is sent again, since its CRD may gain it. In an apply the server refuses such a field.
    if (type !== 'apply' && pruned(body, result.object, isBuiltIn(info))) return result;
    this.#run.settled.renewed[this.#key()] = touchedPart(body, result, this.#run.manager);
    return result;
  }

  #holds(stored: Stored): boolean {
    const { type, body } = this.#write;
    return type === 'apply'
      ? applyChangesNothing(body, stored, this.#run.manager)
      : mergeChangesNothing(body, stored.object);
  }

  #key(): string {
    return digest([this.#target.id, this.#write]);
  }
}
