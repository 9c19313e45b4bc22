import { hash, randomUUID } from 'node:crypto';
import { PageSize } from '../../base/page-size.ts';
import { sourceIdsOf } from '../../manifest/bindings.ts';
import { isOwnershipTag } from '../../manifest/tags.ts';
import type { RedisServer } from '../../redis/server.ts';
import { withPasses, type KeyCounts, type KeyDetails } from '../inspection.ts';
import type { CacheRead, Failure, Finish, Lock, Query } from '../key-runs.ts';
import type { Cause, KeyState } from '../key-state.ts';
import { RATE_MEMORY_MS, RETURN_MARGIN_MS, type NoteChange, type Turn } from '../outside.ts';
import type { Page } from '../pages.ts';
import { ordersOf, type KnownLocks, type Signal, type Take, type Taken, type Wake } from '../queue.ts';
import type { ActiveFunction, Replica, Roster } from '../registry.ts';
import type { Denial, ReplicaReport } from '../report.ts';
import { DENIALS_LIMIT, LOG_LIFETIME_MS, LOG_LIMIT, type LogLine, type StoredLogLine } from '../run-logs.ts';
import type { Commit, Committed, Digest, Lease, Loaded, Scanned, SourceState } from '../source-cache.ts';
import type { StateStore } from '../store.ts';
import { commitArguments, finishCall, orderArgument, queryArgument, readCall } from './arguments.ts';
import { Exchanges } from './exchanges.ts';
import { pairs, parse, toAnswer, toEntry, toState, toTaken } from './replies.ts';
import type { AnswerReply, FunctionRecord, KeyRecord, TakeReply, Text } from './replies.ts';
import { Session, type Look } from './session.ts';

const PAGE = 500;
/** A function's own record is in the sentinel of `keys`. */
const OWN_RECORD: Look = ['HGET', 'keys', Buffer.from([255])];
const STATE: Look = ['HGETALL', 'state'];
const ofSource = (source: string): string => `:s:${source}`;
const ofFunction = (name: string): string => `:f:${name}`;
/** A limit may be named after an API key. SHA-1 is the one hash that the migration's Lua has too. */
const limitId = (name: string): string => hash('sha1', name);

/** The shared store. */
export class RedisStore implements StateStore {
  readonly #session: Session;
  readonly #signal: Signal;
  readonly #exchanges = new Exchanges((args) => this.#runOnKeys('exchange', args));

  /** `cluster` identifies the Kubernetes cluster. Without it, the store's own is not checked. */
  constructor(server: RedisServer, cluster: string | undefined, signal: Signal = () => {}) {
    this.#session = new Session(server, cluster);
    this.#signal = signal;
  }

  heartbeat(replica: Replica, report: ReplicaReport, ttlMs: number): Promise<Roster> {
    return this.#session.heartbeat(replica, report, ttlMs);
  }

  async leave(replica: string): Promise<void> {
    // The next heartbeat of any replica clears away what has lapsed.
    await this.#session.redis.zadd(`${this.#session.root}:expiry`, 'XX', 0, replica);
  }

  async reports(): Promise<(Replica & { report: ReplicaReport })[]> {
    const [reports] = await this.#session.look<[string[]]>('', ['HGETALL', 'reports']);
    return pairs(reports).map(([, text]) => parse<Replica & { report: ReplicaReport }>(text)!);
  }

  async registry(): Promise<{ version: string; functions: ActiveFunction[] }> {
    // The version is read first: if the registry changes in between, the next heartbeat shows it.
    const version = await this.#session.redis.hget(this.#session.root, 'version');
    const [functions] = await this.#session.look<[string[]]>('', ['HGETALL', 'registry']);
    return { version: version ?? '', functions: pairs(functions).map(([, text]) => parse<ActiveFunction>(text)!) };
  }

  async register(version: string, name: string, active: ActiveFunction | undefined): Promise<boolean> {
    const entry = active ? [JSON.stringify(active), active.activation, ...sourceIdsOf(active.manifest)] : ['', ''];
    return (await this.#runOnKeys('register', [version, randomUUID(), name, ...entry])) === 1;
  }

  async holdings(): Promise<{ sources: string[]; functions: string[] }> {
    const [all = []] = await this.#session.look<[string[]]>('', ['HKEYS', 'holdings']);
    const named = (prefix: string): string[] => all.flatMap((each) => (each.startsWith(prefix) ? each.slice(3) : []));
    return { sources: named(ofSource('')), functions: named(ofFunction('')) };
  }

  async drop(version: string, kind: 'source' | 'function', name: string): Promise<boolean> {
    for (;;) {
      const reply = await this.#session.run('drop', [version, kind === 'source' ? ofSource(name) : ofFunction(name)]);
      if (reply !== 2) return reply === 1;
    }
  }

  async acquire({ role, source, token }: Lease, replica: string): Promise<SourceState | undefined> {
    const reply = await this.#session.run<string[] | null>('acquire', [role, source, token, replica]);
    return reply ? toState(reply) : undefined;
  }

  async release(role: Lease['role'], source: string, replica: string): Promise<void> {
    await this.#session.run('release', [role, source, replica]);
  }

  async startOver({ role, source, token }: Lease): Promise<void> {
    await this.#session.run('startOver', [role, source, token, randomUUID()]);
  }

  async load(source: string, names: string[], objects = false): Promise<Loaded> {
    const parts = names.length === 0 ? [] : objects ? ['digests', 'objects'] : ['digests'];
    const looks: Look[] = [STATE, ...parts.map((part): Look => ['HMGET', part, ...names])];
    const [state, texts, stored] = await this.#session.look<[string[], Text[], Text[]]>(ofSource(source), ...looks);
    const digests = names.map((_, at) => parse<Digest>(texts?.[at]));
    const entries = objects ? digests.map((digest, at) => digest && toEntry(digest, stored![at]!)) : undefined;
    return { state: toState(state), digests, entries };
  }

  async scan(source: string, cursor: string | undefined, objects: boolean): Promise<Page<Scanned>> {
    // Objects may be large, so their cursor also carries how many to ask for next.
    const size = new PageSize();
    const [position, count = objects ? size.limit : PAGE] = cursor?.split(' ') ?? [];
    const page = await this.#scan(ofSource(source), 'digests', position, Number(count));
    const names = objects ? page.items.map(([name]) => name) : [];
    const [stored = []] =
      names.length > 0 ? await this.#session.look<[Text[]]>(ofSource(source), ['HMGET', 'objects', ...names]) : [];
    const items = page.items.map(([name, digest], at) => ({ name, ...toEntry(parse(digest)!, stored[at] ?? '{}') }));
    const bytes = stored.reduce((sum, text) => sum + (text?.length ?? 0), 0);
    size.got(stored.length, bytes);
    return { items, cursor: objects && page.cursor !== undefined ? `${page.cursor} ${size.limit}` : page.cursor };
  }

  async commit(lease: Lease, commit: Commit): Promise<Committed | undefined> {
    const reply = await this.#runOnKeys<[number, string] | null>('commit', commitArguments(lease, commit));
    return reply ? { more: reply[0] === 1, woken: JSON.parse(reply[1]) as Committed['woken'] } : undefined;
  }

  wake(functionName: string, wakes: Wake[]): Promise<number> {
    return this.#runOnKeys('wake', [functionName, JSON.stringify(ordersOf(functionName, wakes).map(orderArgument))]);
  }

  async take(take: Take): Promise<Taken> {
    return toTaken(take, await this.#exchanges.call<TakeReply>(take.functionName, { take }));
  }

  async recover(functionName: string, known: KnownLocks): Promise<void> {
    await this.#runOnKeys('recover', [functionName, JSON.stringify(known)]);
  }

  async depth(functionName: string): ReturnType<StateStore['depth']> {
    const [text] = await this.#session.look<[Text]>(ofFunction(functionName), OWN_RECORD);
    const { count = [0, 0, 0, 0, 0], passes = {}, restriction } = parse<FunctionRecord>(text) ?? {};
    const [fresh, fanOut, backlog, active, delayed] = count;
    const waiting = fresh + fanOut + backlog + Object.keys(passes).length;
    return { waiting, active, delayed, restricted: restriction?.paused === true || !!restriction?.sample };
  }

  async read(lock: Lock, query: Query): Promise<CacheRead> {
    // A primary's children are few. Any other list may be long.
    const how = 'name' in query.find || isOwnershipTag(query.find.tag) ? 'call' : 'alone';
    return toAnswer(await this.#exchanges[how]<AnswerReply>(lock.functionName, readCall(lock, query)));
  }

  async lookUp(query: Pick<Query, 'source' | 'view' | 'find'>): Promise<CacheRead> {
    return toAnswer(await this.#session.run<AnswerReply>('lookUp', [JSON.stringify(queryArgument(query))]));
  }

  async announce(lock: Lock, what: Partial<Query>): Promise<void> {
    await this.#exchanges.call(lock.functionName, readCall(lock, what));
  }

  async finish(lock: Lock, finish: Finish): Promise<void> {
    await this.#exchanges.call(lock.functionName, finishCall(lock, finish), JSON.stringify(finish.state));
  }

  async keys(functionName: string, cursor: string | undefined): Promise<Page<string>> {
    const page = await this.#scan(ofFunction(functionName), 'states', cursor);
    return { ...page, items: page.items.map(([key]) => key) };
  }

  async inspect(functionName: string, key: string): Promise<KeyDetails> {
    const [state, record, own, reads = []] = await this.#session.look<[Text, Text, Text, string[]]>(
      ofFunction(functionName),
      ['HGET', 'states', key],
      ['HGET', 'keys', key],
      OWN_RECORD,
      ['ZRANGEBYLEX', 'reads', `[${key}\0`, `(${key}\x01`],
    );
    const { lock, nextAt, causes = [] } = parse<KeyRecord>(record) ?? {};
    const { restriction: { sample } = {}, passes: stored = {} } = parse<FunctionRecord>(own) ?? {};
    const passes = Object.values(stored).map((pass) => ({ ...pass, cause: JSON.parse(pass.cause) as Cause }));
    const waitMs = lock ? await this.#session.redis.pttl(`${this.#session.root}:waits:${lock}`) : 0;
    return withPasses(passes, functionName, key, {
      state: parse<KeyState>(state),
      running: lock !== undefined,
      nextAt,
      outsideSample: sample !== undefined && !Object.values(sample).includes(key),
      turnInMs: waitMs > 0 ? waitMs : undefined,
      causes: causes.map(([, json]) => JSON.parse(json) as Cause),
      dependencies: reads.flatMap((read) => {
        const [source = '', viewTag = '', ...more] = read.slice(key.length + 1).split('\0');
        // With more, it is another key's, whose name goes on after a NUL.
        return more.length === 0 ? { source, viewTag } : [];
      }),
    });
  }

  async summary(source: string): Promise<{ state: SourceState; objects: number }> {
    const [state, size = 1] = await this.#session.look<[string[], number]>(ofSource(source), STATE, [
      'HLEN',
      'digests',
    ]);
    return { state: toState(state), objects: size - 1 };
  }

  async failures(functionName: string, cursor: string | undefined): ReturnType<StateStore['failures']> {
    const page = await this.#scan(ofFunction(functionName), 'failing', cursor);
    return { ...page, items: page.items.map(([key, text]) => ({ key, ...(JSON.parse(text) as Failure) })) };
  }

  async keyCounts(functionName: string): Promise<KeyCounts> {
    const looks: Look[] = ['states', 'failing'].map((part) => ['HLEN', part]);
    const [all = 1, failing = 1] = await this.#session.look<number[]>(ofFunction(functionName), ...looks);
    return { all: all - 1, failing: failing - 1 };
  }

  async appendLogs(functionName: string, lines: LogLine[]): Promise<void> {
    const texts = lines.map((line) => JSON.stringify(line));
    await this.#session.run('appendLogs', [functionName, 'logs', LOG_LIMIT, LOG_LIFETIME_MS, ...texts]);
  }

  async logs(functionName: string, after?: string): Promise<StoredLogLine[]> {
    const { redis, root } = this.#session;
    const entries = await redis.xrange(`${root}${ofFunction(functionName)}:logs`, after ? `(${after}` : '-', '+');
    return entries.map(([id, [, line]]) => ({ id, ...(JSON.parse(line!) as LogLine) }));
  }

  async appendDenials(functionName: string, denials: Denial[]): Promise<void> {
    const texts = denials.map((denial) => JSON.stringify(denial));
    await this.#session.run('appendLogs', [functionName, 'denials', DENIALS_LIMIT, LOG_LIFETIME_MS, ...texts]);
  }

  async denials(functionName: string): Promise<Denial[]> {
    const { redis, root } = this.#session;
    const entries = await redis.xrange(`${root}${ofFunction(functionName)}:denials`, '-', '+');
    return entries.map(([, [, denial]]) => JSON.parse(denial!) as Denial);
  }

  async reserveTurn({ functionName, key, token }: Lock, name: string, intervalMs: number): Promise<Turn> {
    const args = [functionName, key, token, limitId(name), intervalMs, RATE_MEMORY_MS];
    const [microseconds, slowedBy] = await this.#session.run<[number, string?]>('reserveTurn', args);
    return { waitMs: microseconds / 1000, slowedBy };
  }

  async returnTurns({ token }: Lock, name: string): Promise<void> {
    await this.#session.run('returnTurns', [token, limitId(name), RETURN_MARGIN_MS]);
  }

  async notes(functionName: string): Promise<Record<string, string>> {
    const [notes] = await this.#session.look<[string[]]>(ofFunction(functionName), ['HGETALL', 'notes']);
    return Object.fromEntries(pairs(notes));
  }

  async changeNote(functionName: string, activation: string, change: NoteChange): Promise<number | undefined> {
    const orders = ordersOf(functionName, change.wakes).map(orderArgument);
    const args = [functionName, JSON.stringify(orders), JSON.stringify({ ...change, wakes: undefined, activation })];
    return (await this.#runOnKeys<number | null>('wake', args)) ?? undefined;
  }

  /** For the scripts that end with `save`. */
  async #runOnKeys<T>(name: 'register' | 'commit' | 'wake' | 'exchange' | 'recover', args: string[]): Promise<T> {
    const [result, signals] = await this.#session.run<[T, string[]]>(name, args);
    for (const [replica, functionName] of pairs(signals)) this.#signal(replica, functionName);
    return result;
  }

  async #scan(holding: string, part: string, cursor = '0', count = PAGE): Promise<Page<[string, string]>> {
    const look: Look = ['HSCAN', part, cursor, 'COUNT', count];
    const [[next, fields] = ['0', []]] = await this.#session.look<[[string, string[]]]>(holding, look);
    return { items: pairs(fields), cursor: next === '0' ? undefined : next };
  }
}
