import { parseDuration } from '../base/duration.ts';
import { isRecord } from '../base/json.ts';
import { hiddenTopic } from '../manifest/topics.ts';
import type { ForeignSpan } from '../telemetry/foreign-span.ts';
import type { MetricReport } from '../telemetry/metric-report.ts';
import { Redactor } from './redactor.ts';
import type { FromChild, ToChild } from './protocol.ts';
import { isTokenReply } from './token-reply.ts';
import { EVERY_VARIABLE } from './variables-read.ts';

/** A process can hold a value long after the run that read it, so values are kept until there are this many characters. */
const REMEMBERED_CHARS = 16 * 1024 * 1024;

type CallMessage = Extract<FromChild, { type: 'call' }>;

const isKind = (value: unknown, kind: string): value is Record<string, unknown> =>
  isRecord(value) && value.kind === kind && value.apiVersion === 'v1';

/** Learns the Secrets that go into one function process, and takes their values out of all that the process reports. */
export class Redaction {
  readonly #redactor = new Redactor(REMEMBERED_CHARS);

  /** `secrets` are those behind the process's environment. */
  constructor(secrets: unknown[] = []) {
    for (const secret of secrets) this.#redactor.keep(secret);
  }

  readonly text = (text: string): string => this.#redactor.text(text);

  toChild(message: ToChild): void {
    const given = message.type === 'run' ? message.object : message.type === 'reply' ? message.value : undefined;
    const before = message.type === 'run' ? message.admission?.oldObject : undefined;
    if (isKind(before, 'Secret')) this.#redactor.learn(before);
    if (isTokenReply(given)) this.#redactor.learn(given);
    if (isKind(given, 'SecretList')) for (const item of [given.items].flat()) this.#redactor.learn(item);
    for (const each of Array.isArray(given) ? given : [given]) if (isKind(each, 'Secret')) this.#redactor.learn(each);
  }

  /** There is no default case, so that a new type of message does not compile until it has one. */
  fromChild(message: FromChild): FromChild {
    switch (message.type) {
      case 'log':
        return { ...this.#texts(message, 'message'), fields: this.#redactor.fields(message.fields) };
      case 'unloadable':
        return this.#texts(message, 'message', 'stack', 'at');
      case 'dying':
        return this.#texts(message, 'message', 'stack');
      case 'ended': {
        const { outcome } = message;
        if (outcome.type === 'failed') return { ...message, outcome: this.#texts(outcome, 'message', 'stack') };
        if (outcome.verdict) {
          return { ...message, outcome: { ...outcome, verdict: this.#texts(outcome.verdict, 'denial', 'warnings') } };
        }
        // A delay that makes no sense is quoted in the run's error. One that does may well come from a Secret.
        const quoted = typeof outcome.requeueAfter === 'string' && !isDuration(outcome.requeueAfter);
        const clean = outcome.waitingFor === undefined ? outcome : this.#texts(outcome, 'waitingFor');
        return { ...message, outcome: quoted ? this.#texts(clean, 'requeueAfter') : clean };
      }
      case 'spans':
        return { ...message, spans: message.spans.map((span) => this.#span(span)) };
      case 'metrics':
        return { ...message, report: this.#metrics(message.report) };
      case 'variables':
        // Names are stored, and a function may look up any text.
        return { ...message, names: message.names.map((name) => (this.text(name) === name ? name : EVERY_VARIABLE)) };
      case 'call':
        return this.#call(message);
      case 'described':
      case 'ready':
      case 'aborted':
      case 'dropped':
      case 'pong':
        return message;
    }
  }

  /** A call is the function's work and stays as it is, but for what is reported of it or stored by the platform. */
  #call(message: CallMessage): CallMessage {
    const [first, second, third] = message.args;
    if ((message.method === 'recordEvent' || message.method === 'setCondition') && isRecord(first)) {
      return { ...message, args: message.args.with(0, this.#texts(first, 'message')) };
    }
    if (/^(set|patch)Status$/.test(message.method) && isRecord(first) && Array.isArray(first.conditions)) {
      const conditions = first.conditions.map((each: unknown) =>
        isRecord(each) ? this.#texts(each, 'message') : each,
      );
      return { ...message, args: message.args.with(0, { ...first, conditions }) };
    }
    if (message.method === 'dependOn' && typeof first === 'string' && this.#redactor.finds(first)) {
      return { ...message, args: [hiddenTopic(first)] };
    }
    // A write that fails has no answer to learn from.
    if (isKind(first, 'Secret'))
      for (const body of [second, third]) if (typeof body === 'object') this.#redactor.learn(body);
    if (message.method === 'request' && isRecord(third) && typeof second === 'string' && /\/secrets\b/.test(second)) {
      this.#redactor.learn(third.body);
    }
    return message;
  }

  #span(span: ForeignSpan): ForeignSpan {
    const named = <T extends { name: string; attributes: object }>(each: T): T => ({
      ...this.#texts(each, 'name'),
      attributes: this.#redactor.fields(each.attributes),
    });
    const status = this.#texts(span.status, 'message');
    return { ...named(this.#texts(span, 'scope')), status, events: span.events.map(named) };
  }

  #metrics({ metrics, dropped }: MetricReport): MetricReport {
    return {
      metrics: metrics.map((metric) => ({
        ...this.#texts(metric, 'name', 'description'),
        points: metric.points.map((point) => this.#texts(point, 'labels')),
      })),
      dropped: dropped && this.#texts(dropped, 'problem'),
    };
  }

  /** Only the named fields: the rest is the platform's own, and a Secret may hold a word such as "failed". */
  #texts<T extends object>(record: T, ...names: (keyof T)[]): T {
    const clean = { ...record };
    for (const name of names) if (name in record) clean[name] = this.#redactor.fields(record[name]);
    return clean;
  }
}

function isDuration(text: string): boolean {
  try {
    parseDuration(text, 'requeueAfter');
    return true;
  } catch {
    return false;
  }
}
