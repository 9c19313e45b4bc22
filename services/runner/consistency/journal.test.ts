import { expect, test } from 'vitest';
import { UNKNOWN_VERSION } from '../../../lib/store/key-state.ts';
import { wokenByItself } from '../pacing.ts';
import { Journal } from './journal.ts';

const event = (version: string) => ({ reason: 'changed', at: 0, version }) as const;
const calm = { failures: 0, lastWritten: {}, history: [] };
const journalOf = (before = {}) => new Journal({ ...calm, ...before }, 'Widget');
const kind = (groupKind: string, apiVersion = 'v1'): any => ({ groupKind, info: { apiVersion } });
const at = (resourceVersion: string): any => ({ object: { metadata: { resourceVersion } } });

test("a kind's last write is unknown for as long as any write of it has no answer", () => {
  const journal = journalOf({ lastWritten: { Secret: '3' } });
  const send = () => journal.add({ kind: kind('ConfigMap'), version: UNKNOWN_VERSION });
  const [first, second] = [send(), send()];
  first.version = '12';
  expect(journal.toState().lastWritten).toEqual({ Secret: '3', ConfigMap: UNKNOWN_VERSION });
  second.version = '11';
  expect(journal.toState().lastWritten).toEqual({ Secret: '3', ConfigMap: '12' });
});

test('a refused write leaves no version, and a skipped one leaves the version that excused it', () => {
  const journal = journalOf({ lastWritten: { Secret: '30' } });
  journal.add({ kind: kind('ConfigMap'), version: undefined });
  for (const each of ['Service', 'Secret']) journal.add({ kind: kind(each), version: '7' });
  expect(journal.toState().lastWritten).toEqual({ Secret: '30', Service: '7' });
});

test('of two answers that cross, the newer stays', () => {
  const journal = journalOf();
  journal.saw('a', at('10'));
  journal.saw('a', at('9'));
  expect(journal.object('a')).toEqual(at('10'));
});

test('an answer counts only if it is known to hold every write of its object', () => {
  const journal = journalOf();
  const write = journal.add({ version: UNKNOWN_VERSION });
  journal.writing('a', write);
  journal.saw('a', at('10'));
  expect(journal.object('a')).toBe(UNKNOWN_VERSION);
  write.version = '11';
  expect(journal.object('a')).toBe(UNKNOWN_VERSION);
  journal.saw('a', at('11'));
  expect(journal.object('a')).toEqual(at('11'));
});

test('the objects that were written can be named only while each has a name, in the version that is read', () => {
  const journal = journalOf();
  for (const version of ['1', '2']) journal.add({ kind: kind('Pod'), place: { name: 'a' }, version });
  const generated = journal.add({ kind: kind('Pod'), version: UNKNOWN_VERSION });
  expect(journal.places(kind('Pod'))).toBeUndefined();
  generated.version = undefined;
  expect(journal.places(kind('Pod'))).toEqual([{ name: 'a' }]);
  expect(journal.places(kind('Pod', 'v2'))).toBeUndefined();
});

test("a pruned kind's last apply outlives a delete, but not an apply that has no answer", () => {
  const journal = journalOf({ applied: { Pod: '3', Secret: '4' } });
  journal.applying(kind('Pod')).version = '8';
  journal.add({ kind: kind('Pod'), version: UNKNOWN_VERSION });
  journal.applying(kind('Secret'));
  expect(journal.toState().applied).toEqual({ Pod: '8' });
});

test.each([
  ['nothing', 'Service', {}, true],
  ['another object', 'ConfigMap', { name: 'ns/b' }, true],
  ['another namespace', 'ConfigMap', { namespace: 'n' }, true],
  ['that object', 'ConfigMap', { name: 'ns/a', namespace: 'ns' }, false],
  ['its namespace', 'ConfigMap', { namespace: 'ns' }, false],
  ['every namespace', 'ConfigMap', {}, false],
])('the event of an apply wakes its key only if a read could see the object: %s', (_, groupKind, read, spared) => {
  const journal = journalOf();
  journal.add({ kind: kind('ConfigMap'), place: { namespace: 'ns', name: 'a' }, event: '7', unread: true });
  journal.read(groupKind, read);
  expect(journal.spared).toEqual(spared ? ['7 ns/a'] : []);
});

test('a write that names no object, or is in another version, may have changed any object of its kind', () => {
  const journal = journalOf();
  journal.add({ kind: kind('Pod'), place: { name: 'a' }, version: '5' });
  expect([journal.writtenUnnamed(kind('Pod')), journal.writtenUnnamed(kind('Pod', 'v2'))]).toEqual([undefined, '5']);
  journal.add({ kind: kind('Pod'), version: UNKNOWN_VERSION });
  expect([journal.writtenUnnamed(kind('Pod')), journal.writtenUnnamed(kind('Job'))]).toEqual([
    UNKNOWN_VERSION,
    undefined,
  ]);
});

test("a key has woken itself only if every cause is one of its own writes, the last run's included", () => {
  const journal = journalOf();
  journal.add({ event: '8' });
  const state = { ...calm, ...journal.toState(['7']) };
  expect(wokenByItself([event('7'), event('8')], state)).toBe(true);
  for (const causes of [[], [event('8'), event('9')], [{ reason: 'timer', at: 0 } as const]]) {
    expect(wokenByItself(causes, state)).toBe(false);
  }
});

test('the versions that a key remembers have a bound', () => {
  const journal = journalOf();
  for (let version = 0; version < 1000; version++) journal.add({ event: String(version) });
  const { ownVersions } = journal.toState(['old']);
  expect([ownVersions?.length, ownVersions?.at(-1)]).toEqual([32, '999']);
});
