import { FAN_OUT_ABOVE } from '../queue/queue.ts';
import { toJson } from '../base/deep-json.ts';
import { CAUSE_LIMIT, type Finish, type Query } from './key-runs.ts';
import { WAKE_LIMIT, type Commit, type Lease } from './source-cache.ts';

/**
 * A tag or view tag as the scripts take it: they separate fields with NUL, and their JSON parser refuses half a
 * surrogate pair. Two that become one only wake too many.
 */
const plain = (text: string): string => text.toWellFormed().replaceAll('\0', '\ufffd');

export function commitArguments(lease: Lease, commit: Commit): string[] {
  const { term, handed = [], changes = [], signals = [], settle, state = {} } = commit;
  const step = {
    term,
    causeLimit: CAUSE_LIMIT,
    wakeLimit: WAKE_LIMIT,
    fanOutAbove: FAN_OUT_ABOVE,
    state: Object.entries(state).flatMap(([field, value]) => [field, JSON.stringify(value)]),
    handed: handed.map(({ functionName, key }) => `${functionName}\0${key}`),
    tag: changes.flatMap(({ name, tag }) => tag.map((each) => `${plain(each)}\0${name}`)),
    untag: changes.flatMap(({ name, untag }) => untag.map((each) => `${plain(each)}\0${name}`)),
    signals: signals.map(({ cause, lane, keys, viewTags, owners }) => ({
      cause: JSON.stringify(cause),
      version: cause.version ?? '',
      lane,
      viewTags: viewTags.map(plain),
      owners: owners?.map(plain),
      members: keys.map((each) => each.join('\0')),
    })),
    settle: settle && { views: settle.views, cause: JSON.stringify(settle.cause) },
  };
  const args = [lease.source, lease.token, JSON.stringify(step)];
  for (const { name, digest, stored } of changes) {
    args.push(name, digest ? JSON.stringify(digest) : '', stored ? toJson(stored) : '');
  }
  return args;
}

/** This and the next give what follows the lock's own arguments. */
export function readArguments({ source, view, find, viewTags, writing = '' }: Query): string[] {
  const by =
    'name' in find
      ? ['name', find.name, '']
      : ['tag', [find.tag, find.orTag ?? []].flat().map(plain).join('\0'), find.namespace ? `${find.namespace}/` : ''];
  return [writing, source, view, ...by, ...viewTags.map(plain)];
}

export function finishArguments({ state, floor, keep, ahead, failure }: Finish): string[] {
  const rest = {
    floor,
    ahead,
    causeLimit: CAUSE_LIMIT,
    keep: keep?.map(({ source, viewTag }) => `${source}\0${plain(viewTag)}`),
  };
  return [state, failure, rest].map((each) => (each ? JSON.stringify(each) : ''));
}
