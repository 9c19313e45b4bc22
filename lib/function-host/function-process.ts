import { systemClock } from '../base/clock.ts';
import { formatDuration } from '../base/duration.ts';
import { messageOf } from '../base/errors.ts';
import type { MetricSink } from '../telemetry/metric-report.ts';
import { containerMemory, type ContainerMemory, type Tenant } from './container-memory.ts';
import { inMib, LOG_CHARS_PER_SECOND, LOG_LINES_PER_SECOND } from './limits.ts';
import type { HostOptions, HostTimings } from './options.ts';
import type { CallError, FromChild } from './protocol.ts';
import { Redaction } from './redaction.ts';
import { Subprocess, type SubprocessListener } from './subprocess.ts';
import type { Invocation, Outcome } from './types.ts';

/** An idle process is checked on every tenth tick only. */
const IDLE_TICKS = 10;

export interface PendingInvocation {
  readonly id: number;
  readonly invocation: Invocation;
  readonly outcome: Promise<Outcome>;
  settle(outcome: Outcome): void;
  process?: FunctionProcess;
  cancelTimeout?: () => void;
  /** Set at its timeout: how long the process has since failed to answer. */
  overdueMs?: number;
}

export interface ProcessEvents {
  /** Its last run has an outcome. */
  idle(): void;
  failedToStart(outcome: Outcome): void;
  variableRead(name: string): void;
  gone(): void;
}

/** The runs in one process. Each gets exactly one outcome, whatever the process does. */
export class FunctionProcess {
  readonly #options: HostOptions;
  readonly #timings: HostTimings;
  readonly #events: ProcessEvents;
  readonly #subprocess: Subprocess;
  readonly #metrics: MetricSink | undefined;
  readonly #container: ContainerMemory;
  readonly #tenant: Tenant = {
    residentMb: () => this.#subprocess.residentMb(),
    busy: () => this.#runs.size > 0,
    kill: (cause) => this.#subprocess.kill(cause),
  };
  readonly #runs = new Map<number, PendingInvocation>();
  /** Runs that were aborted or timed out, but whose handler has not returned. */
  readonly #abandoned = new Map<number, Invocation>();
  /** Runs that have called `ctx.once`, and whose handler has not returned. They may yet have a result to store. */
  readonly #stepping = new Set<number>();
  /** Set while a stop waits for those. */
  #cancelWait: (() => void) | undefined;
  readonly #hasRuns = (): boolean => this.#runs.size + this.#abandoned.size > 0;
  readonly #wantedAt = performance.now();
  readonly #watchdog: NodeJS.Timeout;
  #ready = false;
  #loadFailure: Outcome | undefined;
  #ticks = 0;
  /** How long a ping has gone unanswered. */
  #silentMs: number | undefined;

  constructor(options: HostOptions, timings: HostTimings, urgent: boolean, events: ProcessEvents) {
    this.#options = options;
    this.#timings = timings;
    this.#events = events;
    const { name, bundle, env, secrets, memoryMb, log, dryRun, debugPort, starts } = options;
    this.#container = options.container ?? containerMemory;
    this.#metrics = options.openMetrics?.(name, bundle.digest);
    const metrics = this.#metrics !== undefined;
    const listener: SubprocessListener = {
      onMessage: (message) => this.#receive(message),
      onOutput: (stream, line) => log[stream === 'stdout' ? 'info' : 'warn']({ function: name, stream }, line),
      onDropped: (lines) => this.#onDropped(lines),
      onGone: (cause) => this.#onGone(cause),
    };
    this.#subprocess =
      options.loaded?.take(listener) ??
      new Subprocess({ env, redaction: new Redaction(secrets), memoryMb, starts, urgent }, listener);
    this.#subprocess.load(bundle, { name, dryRun, debugPort, metrics });
    this.#watchdog = setInterval(() => this.#tick(), timings.tickMs);
  }

  get alive(): boolean {
    return this.#subprocess.alive && !this.#cancelWait;
  }

  get running(): number {
    return this.#runs.size;
  }

  get abandoned(): number {
    return this.#abandoned.size;
  }

  add(run: PendingInvocation): void {
    run.process = this;
    this.#runs.set(run.id, run);
    if (this.#ready) this.#begin(run);
  }

  abort(run: PendingInvocation, reason: string): void {
    if (!this.#runs.has(run.id)) return;
    if (this.#ready && run.overdueMs === undefined) {
      this.#abandoned.set(run.id, run.invocation);
      this.#subprocess.send({ type: 'abort', run: run.id, reason, timedOut: false });
    }
    this.#finish(run, { type: 'aborted' });
  }

  kill(cause: string): void {
    this.#subprocess.kill(cause);
  }

  stop(): Promise<void> {
    for (const run of this.#runs.values()) this.abort(run, 'the function is stopping');
    const { stopMs, lateResultMs } = this.#timings;
    const stop = (): void => this.#subprocess.stop(stopMs);
    if (this.#stepping.size === 0) stop();
    else if (this.alive) this.#cancelWait = systemClock.after(lateResultMs, stop);
    return this.#subprocess.gone;
  }

  #begin(run: PendingInvocation): void {
    const { handler, object, admission, conversion, delivery, attempt, traceparent } = run.invocation;
    run.invocation.onBegin?.(this.#subprocess.redact);
    if (handler === 'reconcile' || handler === 'finalize') this.#subprocess.endWithLease(this.#hasRuns);
    try {
      this.#subprocess.send({
        type: 'run',
        run: run.id,
        handler,
        object,
        admission,
        conversion,
        delivery,
        attempt,
        traceparent,
      });
    } catch (error) {
      return this.#finish(run, failure(`The run could not be sent to the function's process: ${messageOf(error)}`));
    }
    if (this.#options.debugPort === undefined) this.#timeOut(run, run.invocation.timeoutMs, 0);
  }

  /** `granted` is the excused time that `afterMs` already makes up for. */
  #timeOut(run: PendingInvocation, afterMs: number, granted: number): void {
    const { timeoutMs, excusedMs } = run.invocation;
    run.cancelTimeout = systemClock.after(afterMs, () => {
      const excused = excusedMs?.() ?? 0;
      if (excused > granted) return this.#timeOut(run, excused - granted, excused);
      // The outcome waits for the answer, which tells a run that hangs from a process that is blocked.
      run.overdueMs = 0;
      this.#abandoned.set(run.id, run.invocation);
      const reason = `it timed out after ${formatDuration(timeoutMs)}`;
      this.#subprocess.send({ type: 'abort', run: run.id, reason, timedOut: true });
    });
  }

  #finish(run: PendingInvocation, outcome: Outcome): void {
    this.#runs.delete(run.id);
    run.cancelTimeout?.();
    run.settle(outcome);
    if (this.#runs.size === 0) this.#events.idle();
  }

  #receive(message: FromChild): void {
    const { name, log, telemetry, onSpans } = this.#options;
    const run = 'run' in message ? this.#runs.get(message.run!) : undefined;
    switch (message.type) {
      case 'call':
        // If not even an error can be sent back, the handler would wait for ever.
        return void this.#call(run, message).catch((error: unknown) =>
          this.#subprocess.kill(`was killed, because a ctx call could not be answered: ${messageOf(error)}`),
        );
      case 'ended':
        this.#abandoned.delete(message.run);
        if (run) this.#finish(run, run.overdueMs === undefined ? message.outcome : { type: 'timeout' });
        if (this.#stepping.delete(message.run) && this.#cancelWait) void this.stop();
        return;
      case 'aborted':
        if (run) this.#finish(run, { type: 'timeout' });
        return;
      case 'log':
        return this.#report(() => {
          if (run) run.invocation.log(message.level, message.message, message.fields);
          else log[message.level]({ fields: message.fields, function: name }, message.message);
        });
      case 'dropped':
        return this.#onDropped(message.lines);
      case 'pong':
        this.#silentMs = undefined;
        return;
      case 'variables':
        return message.names.forEach((variable) => this.#events.variableRead(variable));
      case 'spans':
        return this.#report(() => onSpans?.(message.spans));
      case 'metrics':
        return this.#report(() => this.#metrics?.take(message.report));
      case 'ready':
        if (!this.alive) return;
        this.#ready = true;
        telemetry.coldStart(name, performance.now() - this.#wantedAt);
        return this.#runs.forEach((waiting) => this.#begin(waiting));
      case 'unloadable':
        this.#loadFailure = failure(`Function ${name} failed to load: ${message.message}`, message.stack);
        return this.#subprocess.kill('failed to load');
      case 'dying':
        return log.error({ function: name, stack: message.stack }, `Uncaught exception: ${message.message}`);
    }
  }

  #onDropped(lines: number): void {
    const { name, log, telemetry } = this.#options;
    const limit = `${LOG_LINES_PER_SECOND} lines or ${inMib(LOG_CHARS_PER_SECOND)} a second`;
    telemetry.logLinesDropped(name, lines);
    this.#options.onDropped?.(lines);
    log.warn({ function: name, dropped: lines }, `The function logs over ${limit}; the rest are dropped`);
  }

  /** The logger and the exporter are given what the function chose. If they choke on it, only the report is lost. */
  #report(pass: () => void): void {
    try {
      pass();
    } catch (error) {
      const { name, log } = this.#options;
      log.warn({ function: name, error: messageOf(error) }, 'A log line, span or metric of the function was dropped');
    }
  }

  async #call(run: PendingInvocation | undefined, request: Extract<FromChild, { type: 'call' }>): Promise<void> {
    const { call, method, args, traceparent } = request;
    try {
      const going = run?.overdueMs === undefined ? run?.invocation : undefined;
      const invocation = going ?? (method === 'endStep' ? this.#abandoned.get(request.run) : undefined);
      if (!invocation) throw new Error(`ctx.${method} was refused: the run has ended.`);
      if (method === 'once') this.#stepping.add(request.run);
      const value = await invocation.call(method, args, traceparent ?? invocation.traceparent);
      this.#subprocess.send({ type: 'reply', call, value });
    } catch (error) {
      this.#subprocess.send({ type: 'reply', call, error: toCallError(error) });
    }
  }

  /** Silence is counted in ticks, not by the clock, so that a pause of this process is not blamed on the other. */
  #tick(): void {
    const { tickMs, loadMs, answerMs, blockedMs } = this.#timings;
    const subprocess = this.#subprocess;
    if (subprocess.waiting) return;
    this.#ticks++;
    if (this.#silentMs !== undefined) this.#silentMs += tickMs;
    if (!this.#hasRuns() && this.#ticks % IDLE_TICKS !== 0) return;
    subprocess.enforceMemoryCap();
    if (subprocess.alive) this.#container.check(this.#tenant);
    // A process that stands at a breakpoint answers nothing.
    if (!subprocess.alive || this.#options.debugPort !== undefined) return;
    if (!this.#ready) {
      if (this.#ticks * tickMs > loadMs) subprocess.kill(`was killed after ${formatDuration(loadMs)}`);
      return;
    }
    for (const run of this.#runs.values()) {
      if (run.overdueMs === undefined || (run.overdueMs += tickMs) <= answerMs) continue;
      const timeout = formatDuration(run.invocation.timeoutMs);
      return subprocess.kill(
        `was killed: its event loop was blocked past the timeout of ${timeout} (an endless loop?)`,
      );
    }
    if (this.#silentMs === undefined) {
      this.#silentMs = 0;
      subprocess.send({ type: 'ping' });
    } else if (this.#silentMs > blockedMs && !this.#holdsOneRun()) {
      // A run that holds up no other may compute for as long as its timeout allows.
      subprocess.kill(`was killed: its event loop was blocked for ${formatDuration(blockedMs)} (an endless loop?)`);
    }
  }

  #holdsOneRun(): boolean {
    return this.#runs.size === 1 && [...this.#abandoned.keys()].every((id) => this.#runs.has(id));
  }

  #onGone(cause: string): void {
    const { name, log } = this.#options;
    clearInterval(this.#watchdog);
    this.#cancelWait?.();
    this.#container.leave(this.#tenant);
    this.#metrics?.close();
    const message = `The process of function ${name} ${cause}`;
    let outcome: Outcome = { type: 'crashed', message, alone: this.#holdsOneRun() };
    if (this.#runs.size === 0) {
      log[cause === 'was stopped' ? 'debug' : 'warn']({ function: name }, message);
    } else if (!this.#ready) {
      // No run had begun, so no key is a suspect.
      outcome = this.#loadFailure ?? failure(`Function ${name} failed to load: its process ${cause}`);
      this.#events.failedToStart(outcome);
    }
    this.#events.gone();
    for (const run of this.#runs.values()) this.#finish(run, outcome);
  }
}

function failure(message: string, stack?: string): Outcome {
  return { type: 'failed', message, stack, terminal: false };
}

function toCallError(error: unknown): CallError {
  const name = error instanceof Error ? error.name : 'Error';
  if (name !== 'ApiError') return { name, message: messageOf(error) };
  const { status, retryAfterMs } = error as CallError;
  return { name, message: messageOf(error), status, retryAfterMs };
}
