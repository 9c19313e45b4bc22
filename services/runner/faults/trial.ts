// One trial of `checkFaults`, as the runner lives it: real turns, with a client that can cut them.
import type { ApiRequest, KubeClient, ResourceInfo } from '../../../lib/kube/types.ts';
import type { Finish } from '../../../lib/store/key-runs.ts';
import { hasSucceeded } from '../../../lib/store/key-state.ts';
import type { TakenKey } from '../../../lib/store/queue.ts';
import { labelOf, type Cut, type KeyReport, type Report, type Write } from '../../../lib/testing/faults/protocol.ts';
import type { FunctionScope } from '../scope.ts';
import { takeTurn } from '../turn.ts';
import { objectIn, writeOf } from './writes.ts';

/** After this many runs that have changed something in one step, a key counts as never ceasing to write. */
const MOST_WRITING_RUNS = 60;
const CUT = 'checkFaults has cut this run';

export interface TrialKey extends KeyReport {
  scope: FunctionScope;
  /** A turn was kept from it. */
  owed?: boolean;
  writingRuns: number;
}

interface Turn {
  key: TrialKey;
  finalizing: boolean;
  crashed: boolean;
  lastChange?: string;
  requests: Promise<unknown>[];
}

export class Trial {
  readonly keys = new Map<string, TrialKey>();
  holdsKeys = false;
  readonly #namespace: string;
  readonly #kill: (functionName: string) => void;
  readonly #turns = new Set<Turn>();
  readonly #kinds = new Set<ResourceInfo>();
  /** By UID: the last version that an answer or a primary has shown. */
  readonly #versions = new Map<string, string | undefined>();
  readonly #writes: Write[] = [];
  #turnCount = 0;
  #cut: Cut | undefined;
  #matches = 0;
  #wasCut = false;

  constructor(namespace: string, kill: (functionName: string) => void) {
    this.#namespace = namespace;
    this.#kill = kill;
  }

  step(cut: Cut | undefined): void {
    [this.#cut, this.#matches] = [cut, 0];
    for (const key of this.keys.values()) key.writingRuns = 0;
  }

  report(): Report {
    const keys = [...this.keys.values()].map(({ scope, owed, writingRuns, ...report }) => report);
    return { writes: this.#writes.splice(0), keys, turns: this.#turnCount, cut: this.#wasCut };
  }

  /** Gives nothing after a cut, so that the key is recovered as after a crash of its runner. */
  async turn(scope: FunctionScope, taken: TakenKey, held: () => boolean): Promise<Finish | undefined> {
    const { functionName, key: name } = taken.lock;
    const id = `${functionName} ${name}`;
    // The timer of a key from before the check has nothing to do with the trial.
    if (!this.keys.has(id) && taken.causes.length === 0) return takeTurn(scope, taken, held);
    const key = this.keys.get(id) ?? { scope, function: functionName, key: name, hasTimer: false, writingRuns: 0 };
    this.keys.set(id, key);
    const object = taken.primary?.entries[0]?.object;
    key.primary = object && { apiVersion: object.apiVersion, kind: object.kind, uid: object.metadata.uid };
    key.owed = !taken.interrupted && (this.holdsKeys || (key.endless !== undefined && object !== undefined));
    if (key.owed) return { state: taken.state, ahead: [] };

    this.#turnCount++;
    const turn: Turn = { key, finalizing: !!object?.metadata.deletionTimestamp, crashed: false, requests: [] };
    // Nothing is put off: neither by `debounce`, nor for a hot loop, which the count of writing runs ends.
    const own = { client: this.#clientFor(turn), manifest: { ...scope.manifest, debounceMs: 0 } };
    const state = taken.state && { ...taken.state, streak: undefined, fight: undefined };
    this.#turns.add(turn);
    try {
      const inTurn = Object.assign(Object.create(scope) as FunctionScope, own);
      const finish = await takeTurn(inTurn, { ...taken, state }, () => !turn.crashed && held());
      await Promise.allSettled(turn.requests);
      if (turn.crashed) return undefined;
      if (finish.state) noteEnd(turn, finish);
      else this.keys.delete(id);
      // The check fires the timer, when it likes.
      return { ...finish, delayMs: undefined };
    } finally {
      this.#turns.delete(turn);
    }
  }

  #clientFor(turn: Turn): KubeClient {
    const { client } = turn.key.scope;
    return {
      cluster: client.cluster,
      request: <T>(request: ApiRequest) => {
        const answer = this.#send(turn, request) as Promise<T>;
        turn.requests.push(answer);
        return answer;
      },
      resolve: (resource, signal) => client.resolve(resource, signal).then((info) => (this.#kinds.add(info), info)),
      stream: (request) => client.stream(request),
      forget: (resource) => client.forget(resource),
      withToken: (token) => client.withToken(token),
      close: () => client.close(),
    };
  }

  async #send(turn: Turn, request: ApiRequest): Promise<unknown> {
    const { client } = turn.key.scope;
    if (turn.crashed) throw new Error(CUT);
    const meant = writeOf(request, this.#kinds, this.#namespace);
    if (!meant) return client.request(request);
    const cut = this.#cut;
    const when = cut && labelOf(meant, cut.stableNames) === cut.label && ++this.#matches === cut.occurrence && cut.when;
    if (when === 'before') this.#crash(turn);
    const write: Write = { ...meant, finalizing: turn.finalizing, changed: false };
    try {
      // A write that has left is waited for, so that a trial does not depend on which of two arrives first.
      const answer = await client.request({ ...request, signal: undefined });
      const { version, ...object } = objectIn(answer) ?? {};
      if ('uid' in object) {
        write.object = object as Write['object'];
        const { uid } = write.object!;
        write.changed = !this.#versions.has(uid) || this.#versions.get(uid) !== version;
        this.#versions.set(uid, version);
      }
      if (write.changed) turn.lastChange = labelOf(meant);
      return answer;
    } finally {
      this.#writes.push(write);
      if (when === 'after') this.#crash(turn);
    }
  }

  /** The process is killed before it hears anything, as a function could catch an error. */
  #crash({ key }: Turn): never {
    this.#kill(key.function);
    for (const turn of this.#turns) if (turn.key.function === key.function) turn.crashed = true;
    key.scope.responses.clear();
    this.#wasCut = true;
    if (this.#cut?.thenHold) this.holdsKeys = true;
    throw new Error(CUT);
  }
}

function noteEnd({ key, lastChange }: Turn, { state, delayMs }: Finish): void {
  const last = state!.putOff ? undefined : state!.history[0];
  key.hasTimer = delayMs !== undefined;
  key.waitingFor = last?.notReady ?? last?.waitingFor?.join(', ');
  key.error = state!.putOff?.why === 'interrupted' ? CUT : last && !hasSucceeded(last) ? last.error : undefined;
  key.cleaningUp =
    last?.handler === 'finalize' && hasSucceeded(last) && (last.outcome === 'requeue' || !!last.notReady);
  key.terminal = last?.outcome === 'terminal';
  if (lastChange && ++key.writingRuns >= MOST_WRITING_RUNS) key.endless = lastChange;
}
