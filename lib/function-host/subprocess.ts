import { spawn, type ChildProcess } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { extname, join } from 'node:path';
import type { Duplex } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { messageOf } from '../base/errors.ts';
import type { AssetFolder } from './asset-folder.ts';
import { Channel, toLine } from './channel.ts';
import { RUNTIME_MB } from './container-memory.ts';
import { MAX_RESULT_CHARS, RESULT_TOO_LARGE } from './limits.ts';
import { LineBudget } from './line-budget.ts';
import { isPastDeadline, killAtDeadline, killIfOrphaned } from './orphan-guard.ts';
import { readLines } from './output.ts';
import type { FromChild, ToChild } from './protocol.ts';
import type { Redaction } from './redaction.ts';
import { startGate, type StartGate } from './start-gate.ts';
import type { Bundle } from './types.ts';

const MAIN = fileURLToPath(new URL(`./child/main${extname(import.meta.url)}`, import.meta.url));
/** Left to itself, a busy process's young generation grows to over 100 MiB. And each of V8's threads keeps memory. */
const SMALL_PROCESS = ['--max-semi-space-size=1', '--v8-pool-size=1'];
const DRAIN_MS = 1000;
const HEAP_FULL = /^(FATAL ERROR:|# Fatal) .*(out of memory|OOM|invalid (size|array length))/im;

export interface SubprocessOptions {
  env: Record<string, string | undefined>;
  redaction: Redaction;
  memoryMb?: number;
  /** Default: the one that the whole replica shares. */
  starts?: StartGate;
  /** It starts ahead of others that wait for their turn. */
  urgent?: boolean;
}

type LoadRequest = Omit<Extract<ToChild, { type: 'load' }>, 'type' | 'code' | 'entry' | 'whereabouts'>;

export interface SubprocessListener {
  onMessage(message: FromChild): void;
  onOutput(stream: 'stdout' | 'stderr', line: string): void;
  /** It printed more than its share, and this many lines were dropped. */
  onDropped?(lines: number): void;
  /** Called once, after its last message. `cause` completes the sentence "The process …". */
  onGone(cause: string): void;
}

/**
 * One operating-system process for user code: its start, its pipes, its memory cap and why it ended.
 * All that leaves the process comes through here, and is redacted before any callback sees it.
 */
export class Subprocess {
  readonly gone: Promise<void>;
  readonly #redaction: Redaction;
  readonly #memoryMb: number | undefined;
  #listener: SubprocessListener;
  #child: ChildProcess | undefined;
  #channel: Channel<FromChild, ToChild> | undefined;
  /** What was sent while it waited for its turn to start. Absent from then on. */
  #unsent: string[] | undefined = [];
  readonly #leaveGate: () => void;
  readonly #end: (cause: string | Promise<string>) => void;
  #cause: string | undefined;
  #exited = false;
  #assets: Promise<AssetFolder> | undefined;

  constructor(options: SubprocessOptions, listener: SubprocessListener) {
    this.#listener = listener;
    this.#memoryMb = options.memoryMb;
    this.#redaction = options.redaction;
    const { promise: ended, resolve: end } = Promise.withResolvers<string>();
    this.#end = end;
    this.#leaveGate = (options.starts ?? startGate).enter(() => end(this.#live(options)), options.urgent);
    this.gone = ended
      .catch((error: unknown) => `could not be started: ${messageOf(error)}`)
      .then(async (cause) => {
        this.#exited = true;
        this.#leaveGate();
        if (this.#assets) (await this.#assets.catch(() => undefined))?.remove();
        this.#listener.onGone(cause);
      });
  }

  /** False as soon as its end is certain, which is before `onGone`. */
  get alive(): boolean {
    return !this.#exited && this.#cause === undefined;
  }

  /** Its turn to start has not come. That time counts against no limit. */
  get waiting(): boolean {
    return this.#unsent !== undefined;
  }

  get redact(): Redaction['text'] {
    return this.#redaction.text;
  }

  /** From now on, this listener hears of it in place of the last. */
  handTo(listener: SubprocessListener): this {
    this.#listener = listener;
    return this;
  }

  /**
   * Sends the bundle, once its assets are on disk. They stay there until the process has gone. A bundle with none sees
   * the files beside its entry if it is `inPlace`. A planned one is not, so that it misses what a deployed one would.
   */
  load({ code, entry, assets }: Bundle, request: LoadRequest, inPlace = entry !== undefined && !request.dryRun): void {
    const message = { type: 'load', code, entry, ...request } as const;
    if (!assets) return this.send({ ...message, whereabouts: inPlace ? undefined : {} });
    this.#assets ??= import('./asset-folder.ts').then(({ unpackAssets }) => unpackAssets(assets));
    this.#assets.then(
      ({ root }) => this.send({ ...message, whereabouts: { root, file: join(root, assets.entry) } }),
      (error: unknown) => {
        const message = `its assets cannot be written to the temporary folder: ${messageOf(error)}. Make room there, or set TMPDIR to a folder that can be written to`;
        this.#tell((listener) => listener.onMessage({ type: 'unloadable', message }));
      },
    );
  }

  /** Throws, and sends nothing, if it is a result that is too large. */
  send(message: ToChild): void {
    this.#redaction.toChild(message);
    const line = toLine(message);
    if (message.type === 'reply' && line.length > MAX_RESULT_CHARS) throw new Error(RESULT_TOO_LARGE);
    if (this.#unsent) this.#unsent.push(line);
    else this.#channel?.sendLine(line);
  }

  /** Says that it begins a key's run, which must not outlast the replica's Lease. */
  endWithLease(hasRuns: () => boolean): void {
    if (this.#child) killAtDeadline(this.#child.pid!, hasRuns);
  }

  kill(cause: string): void {
    this.#cause ??= cause;
    if (this.waiting) {
      this.#leaveGate();
      this.#end(this.#cause);
    } else if (!this.#exited) this.#child?.kill('SIGKILL');
  }

  /** SIGTERM now, and SIGKILL if that is not enough. */
  stop(graceMs: number): void {
    if (!this.alive) return;
    if (this.waiting) return this.kill('was stopped');
    this.#cause = 'was stopped';
    this.#channel?.flush();
    this.#child?.kill('SIGTERM');
    const timer = setTimeout(() => this.kill('was stopped'), graceMs);
    void this.gone.then(() => clearTimeout(timer));
  }

  /** V8 caps only the heap. This covers Buffers and native memory as well, where there is a /proc. */
  enforceMemoryCap(): void {
    if (this.#memoryMb === undefined || !this.alive) return;
    if (this.residentMb() > this.#memoryMb + RUNTIME_MB) this.kill(this.#outOfMemory());
  }

  /** Without mapped files, such as Node's own program, which processes share. 0 where there is no /proc. */
  residentMb(): number {
    try {
      const status = readFileSync(`/proc/${this.#child?.pid}/status`, 'latin1');
      return Number((/^RssAnon:\s*(\d+)/m.exec(status) ?? /^VmRSS:\s*(\d+)/m.exec(status))?.[1] ?? 0) / 1024;
    } catch {
      return 0;
    }
  }

  /** Nothing if it is JSON, but has not the shape of a message. */
  #redacted(raw: FromChild): FromChild | undefined {
    try {
      return this.#redaction.fromChild(raw);
    } catch {
      return undefined;
    }
  }

  /**
   * The listener is called from event handlers, where a throw would end the whole replica. This process ends instead,
   * which gives each of its runs an outcome.
   */
  #tell(pass: (listener: SubprocessListener) => void): void {
    try {
      pass(this.#listener);
    } catch (error) {
      this.kill(`was killed, because what it sent could not be handled: ${this.#redaction.text(messageOf(error))}`);
    }
  }

  #outOfMemory(): string {
    return `ran out of memory${this.#memoryMb === undefined ? '' : ` (its cap is ${this.#memoryMb} MiB)`}`;
  }

  async #live({ env, memoryMb }: SubprocessOptions): Promise<string> {
    const unsent = this.#unsent ?? [];
    this.#unsent = undefined;
    const flags = [...SMALL_PROCESS, ...(memoryMb === undefined ? [] : [`--max-old-space-size=${memoryMb}`])];
    // Detached, it is out of reach of a terminal's Ctrl-C, and leads a group that holds whatever it starts.
    const child = spawn(process.execPath, [...flags, MAIN], {
      env,
      detached: true,
      windowsHide: true,
      stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
    });
    const { pid } = child;
    if (pid === undefined) return new Promise((_, reject) => child.on('error', reject));
    child.on('error', () => {});
    this.#child = child;
    const release = killIfOrphaned(pid);

    let heapFull = false;
    const budget = new LineBudget((lines) => this.#tell((listener) => listener.onDropped?.(lines)));
    const onLine = (stream: 'stdout' | 'stderr') => (line: string) =>
      this.#tell((listener) => listener.onOutput(stream, line));
    readLines(child.stdout!, this.#redaction.text, budget, onLine('stdout'));
    readLines(child.stderr!, this.#redaction.text, budget, onLine('stderr'));
    child.stderr!.on('data', (text: string) => (heapFull ||= HEAP_FULL.test(text)));
    const onGarbage = (): void => this.kill('wrote to file descriptor 3, which belongs to the platform');
    this.#channel = new Channel<FromChild, ToChild>(
      child.stdio[3] as Duplex,
      (raw) => {
        const message = this.#redacted(raw);
        if (!message) return onGarbage();
        if (message.type === 'ready' || message.type === 'described') this.#leaveGate();
        if (message.type === 'dying') this.#cause ??= `died of an uncaught exception: ${message.message}`;
        this.#tell((listener) => listener.onMessage(message));
      },
      onGarbage,
    );
    for (const line of unsent) this.#channel.sendLine(line);

    let drain: NodeJS.Timeout | undefined;
    child.on('exit', () => {
      this.#exited = true;
      if (isPastDeadline(pid)) this.#cause ??= 'was killed, because the Lease was not renewed in time';
      killGroup(pid);
      release();
      // Something that left the group may still hold the pipes open.
      drain = setTimeout(() => child.stdio.forEach((stream) => stream?.destroy()), DRAIN_MS);
    });
    await new Promise((resolve) => child.on('close', resolve));
    clearTimeout(drain);
    budget.report();

    if (this.#cause) return this.#cause;
    if (heapFull) return this.#outOfMemory();
    if (child.signalCode === 'SIGKILL') return 'was killed by SIGKILL, perhaps because the machine ran out of memory';
    return child.signalCode ? `was killed by ${child.signalCode}` : `exited with code ${child.exitCode}`;
  }
}

function killGroup(pid: number): void {
  try {
    process.kill(-pid, 'SIGKILL');
  } catch {
    // It left nothing behind.
  }
}
