import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { messageOf, UserError } from '../base/errors.ts';
import { PageSize } from '../base/page-size.ts';
import { loadScript } from '../redis/script.ts';
import type { RedisServer } from '../redis/server.ts';
import type { Cause, KeyState } from './key-state.ts';
import { commitArguments, finishArguments, readArguments } from './redis-arguments.ts';
import {
  pairs,
  parse,
  toAnswer,
  toCauses,
  toEntry,
  toState,
  toWakes,
  type AnswerReply,
  type Text,
} from './redis-replies.ts';
import type { ReplicaReport } from './report.ts';
import { LOG_LIFETIME_MS, LOG_LIMIT, type LogLine, type StoredLogLine } from './run-logs.ts';
import type { KeyCounts, KeyDetails } from './inspection.ts';
import {
  CAUSE_LIMIT,
  type Begin,
  type Begun,
  type CacheRead,
  type Dependency,
  type Failure,
  type Finish,
  type Lock,
  type Query,
} from './key-runs.ts';
import { RATE_MEMORY_MS, RETURN_MARGIN_MS, type ClockMarks } from './outside.ts';
import type { Page } from './pages.ts';
import type { ActiveFunction, Replica, Roster } from './registry.ts';
import type { CachedObject, Commit, Digest, Lease, Scanned, SourceState, Stored, Wake } from './source-cache.ts';
import { STORE_FORMAT, type StateStore } from './store.ts';
import { Superseded } from './superseded.ts';

const script = (...names: string[]): ReturnType<typeof loadScript> =>
  loadScript(...['prelude', ...names].map((name) => new URL(`./lua/${name}.lua`, import.meta.url)));

const scripts = {
  heartbeat: script('heartbeat'),
  register: script('register'),
  acquire: script('acquire'),
  release: script('release'),
  load: script('load'),
  commit: script('commit'),
  addCause: script('add-cause'),
  appendLogs: script('append-logs'),
  begin: script('keys', 'begin'),
  read: script('keys', 'read'),
  spare: script('keys', 'spare'),
  finish: script('keys', 'finish'),
  drop: script('keys', 'drop'),
  dependOn: script('keys', 'depend-on'),
  dependents: script('dependents'),
  reserveTurn: script('keys', 'reserve-turn'),
  returnTurns: script('return-turns'),
  claimClock: script('claim-clock'),
  releaseClock: script('release-clock'),
};

const PAGE = 500;

/** The shared store. lua/prelude.lua has its key layout. */
export class RedisStore implements StateStore {
  readonly #server: RedisServer;
  readonly #root: string;
  readonly #cluster: string;
  #last = { epoch: '', beat: 0 };
  /** The run id of the server behind this connection, once a heartbeat on it has ruled out a rewind. */
  #verified: string | undefined;
  #connection = 0;
  /** They share a write with the next script, which is at the latest the end of their run. */
  readonly #spares: string[][] = [];

  /** `cluster` identifies the Kubernetes cluster. Without it, the store's own is not checked. */
  constructor(server: RedisServer, cluster: string | undefined) {
    this.#server = server;
    this.#root = `{${server.prefix}:store}`;
    this.#cluster = cluster ?? '';
    server.commands.on('close', () => {
      this.#verified = undefined;
      this.#connection++;
    });
  }

  async heartbeat(replica: Replica, report: ReplicaReport, ttlMs: number): Promise<Roster> {
    const redis = this.#server.commands;
    const connection = this.#connection;
    const runId = this.#verified ?? /run_id:(\w+)/.exec(await redis.info('server'))?.[1] ?? 'unknown';
    const identity = [STORE_FORMAT, this.#cluster, runId, randomUUID(), this.#last.epoch, this.#last.beat];
    const args = [...identity, replica.id, JSON.stringify(replica), JSON.stringify(report), ttlMs];
    type Reply = [string, string, number, string, string[], number];
    const [verdict, epoch, beat, version, replicas, now] = (await scripts.heartbeat(
      redis,
      [this.#root],
      args,
    )) as Reply;
    if (verdict !== 'ok') {
      this.#verified = undefined;
      throw this.#refusal(verdict, epoch);
    }
    if (connection === this.#connection) this.#verified = runId;
    this.#last = { epoch, beat };
    return { epoch, version, now, replicas: replicas.map((each) => JSON.parse(each) as Replica) };
  }

  async leave(replica: string): Promise<void> {
    // The next heartbeat of any replica clears away what has lapsed.
    await this.#redis.zadd(`${this.#root}:expiry`, 'XX', 0, replica);
  }

  async reports(): Promise<(Replica & { report: ReplicaReport })[]> {
    const [replicas, reports] = await Promise.all([
      this.#redis.hvals(`${this.#root}:replicas`),
      this.#redis.hgetall(`${this.#root}:reports`),
    ]);
    return replicas.flatMap((text) => {
      const replica = JSON.parse(text) as Replica;
      const report = parse<ReplicaReport>(reports[replica.id]);
      return report ? { ...replica, report } : [];
    });
  }

  async registry(): Promise<{ version: string; functions: ActiveFunction[] }> {
    // The version is read first: if the registry changes in between, the next heartbeat shows it.
    const [version, functions] = await Promise.all([
      this.#redis.hget(this.#root, 'version'),
      this.#redis.hvals(`${this.#root}:registry`),
    ]);
    return { version: version ?? '', functions: functions.map((each) => JSON.parse(each) as ActiveFunction) };
  }

  async register(version: string, name: string, active: ActiveFunction | undefined): Promise<boolean> {
    const entry = active ? [JSON.stringify(active), active.activation] : ['', ''];
    return (await this.#run('register', [version, randomUUID(), name, ...entry])) === 1;
  }

  async acquire({ role, source, token }: Lease, replica: string): Promise<SourceState | undefined> {
    const reply = await this.#run('acquire', [role, source, token, replica]);
    return reply ? toState(pairs(reply)) : undefined;
  }

  async release(role: Lease['role'], source: string, replica: string): Promise<void> {
    await this.#run('release', [role, source, replica]);
  }

  async load(source: string, names: string[]): ReturnType<StateStore['load']> {
    const [state, digests] = await this.#run<[string[], Text[]]>('load', [source, ...names]);
    return { state: toState(pairs(state)), digests: digests.map((each) => parse<Digest>(each)) };
  }

  async scan(source: string, cursor: string | undefined, objects: boolean): Promise<Page<Scanned>> {
    // Objects may be large, so their cursor also carries how many to ask for next.
    const size = new PageSize();
    const [position, count = objects ? size.limit : PAGE] = cursor?.split(' ') ?? [];
    const page = await this.#scan(this.#ofSource(source, 'digests'), position, Number(count));
    const names = page.items.map(([name]) => name);
    const stored =
      objects && names.length > 0 ? await this.#redis.hmget(this.#ofSource(source, 'objects'), ...names) : [];
    const items = page.items.map(([name, digest], index) => ({
      name,
      digest: JSON.parse(digest) as Digest,
      object: parse<Stored>(stored[index])?.object,
    }));
    const bytes = stored.reduce((sum, text) => sum + (text?.length ?? 0), 0);
    size.got(stored.length, bytes);
    return { items, cursor: objects && page.cursor !== undefined ? `${page.cursor} ${size.limit}` : page.cursor };
  }

  async commit(lease: Lease, commit: Commit, onSent?: () => void): Promise<Wake[] | undefined> {
    const reply = await this.#run('commit', commitArguments(lease, commit), onSent);
    return reply ? toWakes(reply) : undefined;
  }

  async begin(lock: Lock, { activation, primary, owns }: Begin): Promise<Begun> {
    const args = [
      activation,
      primary?.source ?? '',
      primary?.view ?? '',
      ...owns.flatMap((o) => [o.source, o.viewTag]),
    ];
    type Reply = [Text, string[], Text, number, Text, AnswerReply | null];
    const [state, floor, causes, interrupted, unsure, answer] = await this.#runFor<Reply>(lock, 'begin', args);
    return {
      state: parse<KeyState>(state),
      floor: Object.fromEntries(pairs(floor)),
      causes: toCauses(causes),
      interrupted: interrupted === 1,
      unsure: unsure ? unsure.split('\n').filter(Boolean) : [],
      primary: answer ? toAnswer(answer) : undefined,
    };
  }

  async read(lock: Lock, query: Query): Promise<CacheRead> {
    return toAnswer(await this.#runFor<AnswerReply>(lock, 'read', readArguments(query)));
  }

  async lookUp(query: Pick<Query, 'source' | 'view' | 'find'>): Promise<CacheRead> {
    const noKey = ['', '', ''];
    return toAnswer(await this.#run<AnswerReply>('read', [...noKey, ...readArguments({ ...query, viewTags: [] })]));
  }

  async announceWrite(lock: Lock, kind: string): Promise<void> {
    await this.#runFor(lock, 'read', [kind, '']);
  }

  async spare({ functionName, key, token }: Lock, source: string, resourceVersion: string): Promise<void> {
    this.#spares.push([functionName, key, token, source, resourceVersion]);
  }

  async finish(lock: Lock, finish: Finish): Promise<boolean> {
    return (await this.#runFor(lock, 'finish', finishArguments(finish))) === 1;
  }

  async addCause(functionName: string, keys: string[], cause: Cause): Promise<void> {
    await this.#run('addCause', [functionName, JSON.stringify(cause), CAUSE_LIMIT, ...keys]);
  }

  async keys(functionName: string, cursor: string | undefined): Promise<Page<string>> {
    const page = await this.#scan(this.#ofFunction(functionName, 'states'), cursor);
    return { ...page, items: page.items.map(([key]) => key) };
  }

  async inspect(functionName: string, key: string): Promise<KeyDetails> {
    const field = (part: string): Promise<Text> => this.#redis.hget(this.#ofFunction(functionName, part), key);
    const [state, lock, causes, reads] = await Promise.all([
      field('states'),
      field('locks'),
      field('causes'),
      this.#redis.zrangebylex(this.#ofFunction(functionName, 'reads'), `[${key}\0`, `(${key}\x01`),
    ]);
    const dependencies = reads.flatMap((read) => {
      const [source = '', viewTag] = read.slice(key.length + 1).split('\0');
      return viewTag ? { source, viewTag } : [];
    });
    const waitMs = lock === null ? 0 : await this.#redis.pttl(`${this.#root}:waits:${lock}`);
    const turnInMs = waitMs > 0 ? waitMs : undefined;
    return { state: parse<KeyState>(state), running: lock !== null, turnInMs, causes: toCauses(causes), dependencies };
  }

  async peek(source: string, name: string): Promise<CachedObject | undefined> {
    const field = (part: string): Promise<Text> => this.#redis.hget(this.#ofSource(source, part), name);
    return toEntry(...(await Promise.all([field('digests'), field('objects')])));
  }

  async summary(source: string): Promise<{ state: SourceState; objects: number }> {
    const count = this.#redis.hlen(this.#ofSource(source, 'digests'));
    const [{ state }, objects] = await Promise.all([this.load(source, []), count]);
    return { state, objects };
  }

  async failing(functionName: string, limit: number): ReturnType<StateStore['failing']> {
    const hash = this.#ofFunction(functionName, 'failing');
    const [count, page] = await Promise.all([this.#redis.hlen(hash), this.failures(functionName, undefined)]);
    return { count, keys: page.items.slice(0, limit) };
  }

  async failures(functionName: string, cursor: string | undefined): ReturnType<StateStore['failures']> {
    const page = await this.#scan(this.#ofFunction(functionName, 'failing'), cursor);
    return { ...page, items: page.items.map(([key, text]) => ({ key, ...(JSON.parse(text) as Failure) })) };
  }

  async keyCounts(functionName: string): Promise<KeyCounts> {
    const count = (part: string): Promise<number> => this.#redis.hlen(this.#ofFunction(functionName, part));
    const [all, failing] = await Promise.all([count('states'), count('failing')]);
    return { all, failing };
  }

  async appendLogs(functionName: string, lines: LogLine[]): Promise<void> {
    await this.#run('appendLogs', [
      functionName,
      LOG_LIMIT,
      LOG_LIFETIME_MS,
      ...lines.map((line) => JSON.stringify(line)),
    ]);
  }

  async logs(functionName: string, after?: string): Promise<StoredLogLine[]> {
    const entries = await this.#redis.xrange(this.#ofFunction(functionName, 'logs'), after ? `(${after}` : '-', '+');
    return entries.map(([id, [, line]]) => ({ id, ...(JSON.parse(line!) as LogLine) }));
  }

  async dependOn(lock: Lock, { source, viewTag }: Dependency): Promise<void> {
    await this.#runFor(lock, 'dependOn', [source, viewTag]);
  }

  async dependents(functionName: string, { source, viewTag }: Dependency): Promise<string[]> {
    return this.#run('dependents', [functionName, source, viewTag]);
  }

  async reserveTurn(lock: Lock, name: string, intervalMs: number): Promise<number> {
    return (await this.#runFor<number>(lock, 'reserveTurn', [name, `${intervalMs}`, `${RATE_MEMORY_MS}`])) / 1000;
  }

  async returnTurns({ token }: Lock, name: string): Promise<void> {
    await this.#run('returnTurns', [token, name, `${RETURN_MARGIN_MS}`]);
  }

  async claimClock(functionName: string, activation: string, replica: string): ReturnType<StateStore['claimClock']> {
    const reply = await this.#run<[string] | null>('claimClock', [functionName, activation, replica]);
    return reply ? { marks: parse<ClockMarks>(reply[0]) } : undefined;
  }

  async releaseClock(functionName: string, replica: string, marks?: ClockMarks): Promise<void> {
    await this.#run('releaseClock', [functionName, replica, marks ? JSON.stringify(marks) : '']);
  }

  async holdings(): Promise<{ sources: string[]; functions: string[] }> {
    const members = (set: string): Promise<string[]> => this.#redis.smembers(`${this.#root}:${set}`);
    const [sources, functions] = await Promise.all([members('sources'), members('functions')]);
    return { sources, functions };
  }

  async dropSource(version: string, source: string): Promise<boolean> {
    return (await this.#run('drop', [version, 'source', source])) === 1;
  }

  async dropFunction(version: string, functionName: string): Promise<boolean> {
    for (;;) {
      const reply = await this.#run('drop', [version, 'function', functionName]);
      if (reply !== 2) return reply === 1;
    }
  }

  get #redis(): Redis {
    if (this.#verified === undefined) throw new Error(`Redis at ${this.#server.address} is not available`);
    return this.#server.commands;
  }

  #ofSource(source: string, part: string): string {
    return `${this.#root}:s:${source}:${part}`;
  }

  #ofFunction(name: string, part: string): string {
    return `${this.#root}:f:${name}:${part}`;
  }

  async #run<T>(name: keyof typeof scripts, args: (string | number)[], onSent?: () => void): Promise<T> {
    try {
      for (const spare of this.#spares.splice(0)) scripts.spare(this.#redis, [this.#root], spare).catch(() => {});
      return (await scripts[name](this.#redis, [this.#root], args, onSent)) as T;
    } catch (error) {
      throw messageOf(error).startsWith('SUPERSEDED') ? new Superseded(`superseded at ${name}`) : error;
    }
  }

  #runFor<T>(lock: Lock, name: keyof typeof scripts, args: string[]): Promise<T> {
    return this.#run(name, [lock.functionName, lock.key, lock.token, ...args]);
  }

  async #scan(hash: string, cursor: string | undefined, count = PAGE): Promise<Page<[string, string]>> {
    const [next, fields] = await this.#redis.hscan(hash, cursor ?? '0', 'COUNT', count);
    return { items: pairs(fields), cursor: next === '0' ? undefined : next };
  }

  #refusal(verdict: string, found: string): UserError {
    const place = `Redis at ${this.#server.address} holds, under the prefix "${this.#server.prefix}",`;
    return new UserError(
      verdict === 'format'
        ? `${place} state in format ${found}, and this release reads format ${STORE_FORMAT}. Upgrade Evenkeel, or choose another --prefix.`
        : `${place} the state of another cluster (its kube-system UID is ${found}; this one's is ${this.#cluster}). Check the kubeconfig and --context, or choose another --prefix.`,
    );
  }
}
