/**
 * What `ctx.once`, `ctx.recall` and `ctx.forget` do next. There is no I/O here: runs and `runOnce` store what it gives.
 *
 *     not-done ─the intent is stored─▶ begun ─a result, from `create`, `find` or a person─▶ done
 *        ▲                               │                                                   │
 *        └─ a TerminalError, a miss ─────┘                                                   │
 *        │  after the grace, or a person                                                     │
 *        └─ `forget`, which also changes the token ──────────────────────────────────────────┘
 */
import { fromJson, toJson } from '../base/deep-json.ts';
import { formatDuration } from '../base/duration.ts';
import { digest, own } from '../base/json.ts';
import { shellWord } from '../base/shell-word.ts';
import { groupOf } from '../kube/paths.ts';
import type { KubeObject } from '../kube/types.ts';
import {
  hasRoomForResult,
  isSameStep,
  MAX_RESULT_BYTES,
  mergeSteps,
  settleAnnotation,
  StepsRefused,
  type Step,
  type StepId,
  type StepOwner,
} from './step-record.ts';

/** The value of a settling annotation for a call that has had no effect. Any other is the result, as JSON. */
const NOT_DONE = 'not-done';

/** One attempt at a step. */
export interface Attempt extends StepId {
  token: string;
  at: number;
}

/** A call of `ctx.once`, which `creates`, or of `ctx.recall`. */
export interface StepRequest extends StepId {
  creates: boolean;
  /** Whether the call has a `find`. */
  finds: boolean;
  repeatable: boolean;
  graceMs: number;
  /** Present when it asks again, after `find` has missed this attempt. */
  missed?: Pick<Attempt, 'token' | 'at'>;
}

/** What the function's process is to do. A result is JSON text, and is absent if there is none. */
export type Next = { do: 'return'; result?: string } | { do: 'find' | 'create'; attempt: Attempt };

/** How an attempt has ended. */
export interface StepEnd extends Attempt {
  outcome: 'created' | 'found' | 'refused';
  result?: string;
}

export interface Situation {
  primary: KubeObject;
  fn: StepOwner;
  steps: Step[];
}

export interface Decision {
  /** To be stored before anything else is done. */
  steps: Step[];
  /** The annotation with which a person has settled the step. */
  settled?: string;
  next: Next | { do: 'wait'; ms: number; message: string } | { do: 'stop'; message: string };
}

/** Some providers take only a UUID. */
function tokenFrom(...parts: unknown[]): string {
  return digest(parts, 30).replace(/(.{8})(.{4})(.{3})(.{3})(.{12})/, '$1-$2-4$3-8$4-$5');
}

/** A step that has no record. Its token can be derived again, should the record be lost later. */
function unrecorded({ primary, fn }: Situation, { name, key }: StepId): Step {
  return {
    name,
    key,
    state: 'not-done',
    token: tokenFrom(primary.metadata.uid, fn.name, name, key),
    at: 0,
    version: 0,
  };
}

function moved({ name, key, token, at, version }: Step, to: Pick<Step, 'state'> & Partial<Step>): Step {
  return { name, key, token, at, ...to, version: version + 1 };
}

const called = ({ name }: StepId): string => `The step ${JSON.stringify(name)} of ctx.once`;

function howToSettle({ apiVersion, kind, metadata: { name, namespace } }: KubeObject, step: Step): string {
  const type = [kind.toLowerCase(), groupOf(apiVersion)].filter(Boolean).join('.');
  const command = `kubectl annotate --overwrite ${type} ${shellWord(name)}${namespace ? ` -n ${namespace}` : ''}`;
  return `Look in the other system. If it happened, run \`${command} ${settleAnnotation(step)}='RESULT'\` with its result as JSON. If it did not, give ${NOT_DONE} as the value.`;
}

/** Throws unless the text can be stored as the step's result. */
export function expectResultFits(id: StepId, text = ''): void {
  const bytes = Buffer.byteLength(text);
  if (bytes <= MAX_RESULT_BYTES) return;
  throw new StepsRefused(
    `${called(id)} has happened, but its result was not stored: it has ${bytes} bytes, and the limit is ${MAX_RESULT_BYTES}. Return only what identifies the resource, such as { id }.`,
  );
}

function settledByPerson(primary: KubeObject, step: Step, text: string): Step {
  if (text.trim() === NOT_DONE) return moved(step, { state: 'not-done' });
  expectResultFits(step, text);
  try {
    return moved(step, { state: 'done', result: fromJson(text) });
  } catch {
    throw new StepsRefused(
      `${called(step)} was not settled, as the annotation's value is not JSON. A text needs double quotes, within the shell's single ones. ${howToSettle(primary, step)}`,
    );
  }
}

/** With no `key`, `recall` means the latest value for which the step was begun. */
function stepFor({ steps }: Situation, request: StepRequest): Step | undefined {
  if (request.creates || request.key !== undefined) return steps.find((each) => isSameStep(each, request));
  const named = steps.filter(({ name }) => name === request.name);
  return named.findLast(({ state }) => state !== 'not-done') ?? named.at(-1);
}

export function decide(situation: Situation, request: StepRequest, now: number): Decision {
  const { primary, fn, steps } = situation;
  const { creates, finds, repeatable, graceMs } = request;
  const recorded = stepFor(situation, request);
  let step = recorded ?? unrecorded(situation, request);
  let settled: string | undefined;
  const then = (next: Decision['next']): Decision => ({
    steps: step.version > 0 ? mergeSteps([step], steps) : steps,
    settled,
    next,
  });
  const attempt = (): Attempt => ({ name: step.name, key: step.key, token: step.token, at: now });

  const byPerson = step.state === 'begun' ? own(primary.metadata.annotations, settleAnnotation(step)) : undefined;
  if (byPerson !== undefined) [settled, step] = [settleAnnotation(step), settledByPerson(primary, step, byPerson)];
  if (step.state === 'done') {
    return then({ do: 'return', result: step.result === undefined ? undefined : toJson(step.result) });
  }

  // With no record it looks too, since the record may have been lost.
  const missed = request.missed?.token === step.token ? request.missed : undefined;
  if (finds && !missed && (!recorded || step.state === 'begun')) return then({ do: 'find', attempt: attempt() });

  if (step.state === 'begun' && !repeatable) {
    const lost = `${called(step)} began at ${new Date(step.at).toISOString()} with the token ${step.token}, and its outcome is unknown.`;
    if (!missed) return then({ do: 'stop', message: `${lost} ${howToSettle(primary, step)}` });
    // The grace counts from the first miss, because only a later run knows that the lost call's run is over.
    if (step.missedAt === undefined) step = moved(step, { ...step, missedAt: now });
    const believedAt = step.missedAt! + graceMs;
    if (missed.at < believedAt) {
      const message = `${lost} \`find\` has not found it, and is believed if that lasts for ${formatDuration(graceMs)}.`;
      return then({ do: 'wait', ms: Math.max(0, believedAt - now), message });
    }
    step = moved(step, { state: 'not-done' });
  }
  if (!creates) {
    const nothing = then({ do: 'return' });
    const after = { ...situation, steps: nothing.steps };
    // The latest value has turned out to have made nothing, so `recall` now means the one before.
    const earlier = step.state === 'not-done' ? stepFor(after, request) : undefined;
    if (!earlier || earlier.state === 'not-done') return nothing;
    const decision = decide(after, request, now);
    return { ...decision, settled: settled ?? decision.settled };
  }

  // A repeat must not share its time, and so its settling annotation, with the call before.
  const at = Math.max(now, step.at + 1);
  step = moved(step, { state: 'begun', at, repeated: step.state === 'begun' || undefined });
  const decision = then({ do: 'create', attempt: { ...attempt(), at } });
  if (step.repeated || hasRoomForResult(primary, fn, decision.steps)) return decision;
  throw new StepsRefused(
    `${called(step)} was not begun, as the object's annotations have no room for its result. Call ctx.forget for steps and keys that will not come back, or remove other annotations.`,
  );
}

/** The steps once an attempt has ended. It counts only while the step still has that attempt's token. */
export function afterEnd(situation: Situation, end: StepEnd): Step[] {
  const { steps } = situation;
  const step = steps.find((each) => isSameStep(each, end)) ?? unrecorded(situation, end);
  if (step.token !== end.token || step.state === 'done') return steps;
  if (end.outcome !== 'refused') {
    const result = end.result === undefined ? undefined : fromJson(end.result);
    return mergeSteps([moved(step, { state: 'done', at: step.at || end.at, result })], steps);
  }
  // The refusal of a repeat says nothing of the call before it.
  const onlyCall = step.state === 'begun' && step.at === end.at && !step.repeated;
  return onlyCall ? mergeSteps([moved(step, { state: 'not-done' })], steps) : steps;
}

/** With no `key`, every value of the step. A provider that honours the old token would give the old result again. */
export function afterForget({ primary, steps }: Situation, { name, key }: StepId): Step[] {
  const forgotten = steps
    .filter((step) => step.name === name && (key === undefined || step.key === key) && step.state !== 'not-done')
    .map((step) => moved(step, { state: 'not-done', token: tokenFrom(primary.metadata.uid, step.token) }));
  return mergeSteps(forgotten, steps);
}
