import { expect, test } from 'vitest';
import { answerOf, type Revision } from './answer.ts';
import {
  checkChildren,
  checkChildrenAway,
  checkConvergence,
  checkNewDefaults,
  checkOneAtATime,
  checkReadYourWrites,
  checkSettled,
  checkVerdict,
  type Snapshot,
} from './checker.ts';
import type { Family } from './families.ts';
import { planRounds, type Fault, type Policy } from './plan.ts';
import { runsOf, type Line, type Seen, type Step } from './records.ts';
import { checkTriggers, type Heard } from './triggers.ts';

type Timed = [at: number, Step];

function run(id: string, replica: number, start: number, end: number, ...steps: Timed[]): Line[] {
  const all: Timed[] = [
    [start, { type: 'start', handler: 'reconcile', uid: 'u', generation: 1 }],
    ...steps,
    [end, { type: 'end' }],
  ];
  return all.map(([at, step]) => ({ at, run: id, key: 'plain/a', replica, ...step }));
}

const access = (type: 'read' | 'write', sentAt: number, seen: Seen, at = sentAt + 1): Timed => [
  at,
  { type, object: 'child', sentAt, seen },
];
const version = (version: number): Seen => ({ uid: 'c', version });
const fault = (kind: Fault['kind'], replica?: number, start = 100, end = 4000): Fault => ({
  kind,
  replica,
  start,
  end,
});

test('a verdict may not stay healthy for long while edits wait and no key runs', () => {
  const samples = (...states: string[]) => states.map((state, index) => ({ at: index * 4000, state }));
  const healthy = samples('healthy', 'healthy', 'healthy', 'healthy');
  expect(checkVerdict(healthy, [])).toMatchObject([{ guarantee: 'verdict' }]);
  expect(checkVerdict(healthy, runsOf(run('a', 0, 5000, 5100)))).toEqual([]);
  expect(checkVerdict(samples('healthy', 'healthy', 'stuck', 'healthy'), [])).toEqual([]);
});

test.each([
  ['a long freeze of its replica', fault('freeze-replica', 0), 0],
  ['a flush of Redis', fault('flush-redis', undefined, 100, 110), 0],
  ['a freeze much shorter than the lease', fault('freeze-replica', 0, 100, 300), 1],
  ['a freeze of a third replica', fault('freeze-replica', 2), 1],
  ['a flush after the overlap began', fault('flush-redis', undefined, 3500, 3510), 1],
  ['SIGTERM', fault('stop-replica', 0), 1],
  ['a wipe of NATS', fault('wipe-nats'), 1],
])('an overlap is excused only by what could cost a lock: %s', (_, cause, count) => {
  const runs = runsOf([...run('a', 0, 0, 5000), ...run('b', 1, 3000, 3100)]);
  expect(checkOneAtATime(runs, [cause]).violations).toHaveLength(count);
});

test('no fault excuses a write that is accepted from a run which has lost its lock', () => {
  const first = run('a', 0, 0, 5000, access('write', 4500, version(3)));
  const second = run('b', 1, 3000, 3100, access('read', 3050, version(2)));
  expect(checkOneAtATime(runsOf([...first, ...second]), [fault('freeze-replica', 0)]).violations).toHaveLength(1);
});

test.each([
  ['the version written', version(5), Infinity, 0],
  ['an older version', version(4), Infinity, 1],
  ['absence', {}, Infinity, 1],
  ["absence after somebody else's delete", {}, 50, 0],
])('after a write and then a flush, a read of %s', (_, seen, deletedAt, count) => {
  const lines = [
    ...run('a', 0, 0, 20, access('write', 10, version(5))),
    ...run('b', 1, 200, 220, access('read', 210, seen)),
  ];
  const verdict = checkReadYourWrites(runsOf(lines), [fault('flush-redis')], new Map([['c', deletedAt]]));
  expect(verdict.violations).toHaveLength(count);
});

test.each([
  ['its primary was deleted', 'u', 50, 0],
  ['its primary was deleted, but only later', 'u', 500, 1],
  ['another primary was deleted', 'other', 50, 1],
])('a written child may be absent only once the garbage collector could take it: %s', (_, uid, deletedAt, count) => {
  const lines = [
    ...run('a', 0, 0, 20, access('write', 10, version(5))),
    ...run('b', 1, 200, 220, access('read', 210, {})),
  ];
  expect(checkReadYourWrites(runsOf(lines), [], new Map([[uid, deletedAt]])).violations).toHaveLength(count);
});

const REVISION: Revision = { number: 2, defaults: ['port'] };

const MARK = 'evenkeel.dev/owner';
const markFor = (uid: string): object => ({ [MARK]: JSON.stringify({ uid }) });

/** The Item `a`, its Input and its children, with nothing left to do. */
function converged(): Snapshot {
  const input = { metadata: { name: 'i', uid: 'i', labels: { group: 'g' } }, spec: { value: 1, port: '80' } };
  const metadata = { name: 'a', uid: 'u', generation: 3, resourceVersion: '7' };
  const item = { metadata, spec: { value: 2, input: 'i', group: 'g', port: '80' } };
  const answer = answerOf(REVISION, item, input, [input]);
  const conditions = [{ type: 'Ready', message: answer, observedGeneration: 3 }];
  const child = (name: string): object => ({
    metadata: { name: `a-${name}`, uid: name, annotations: { answer }, ownerReferences: [{ uid: 'u' }] },
  });
  return {
    items: [{ ...item, status: { plain: answer, guarded: answer, observedGeneration: 3, conditions } }],
    inputs: [input],
    children: [child('plain'), child('guarded')],
    away: [
      { metadata: { name: 'a-copy', uid: 'copy', annotations: { answer, ...markFor('u') } } },
      { metadata: { name: 'a-part-1', uid: 'part', annotations: markFor('u') } },
    ],
  };
}

const familyOf = (policy: Policy | undefined): Family => ({
  name: 'a',
  children: { plain: 'plain', guarded: 'guarded' },
  copy: 'copy',
  deleted: policy && { policy },
});

type Spoil = (snapshot: Snapshot) => unknown;

test.each<[string, Spoil, RegExp]>([
  ['a default that the Item has gained', ({ items }) => (items[0].spec.added = 'new'), /wanted .*added=new/],
  ['a default of an Input that has changed', ({ inputs }) => (inputs[0].spec.port = '81'), /wanted .*port=81/],
  ['a status write that was dropped', ({ items }) => delete items[0].status.guarded, /status has undefined/],
  ['an old observedGeneration', ({ items }) => items[0].status.observedGeneration--, /has observed 2/],
  ['an old generation in the condition', ({ items }) => items[0].status.conditions[0].observedGeneration--, /at 2$/],
  ['an old condition', ({ items }) => (items[0].status.conditions[0].message = 'old'), /Ready has old/],
  [
    'a deletion that does not end',
    ({ items }) => Object.assign(items[0].metadata, { deletionTimestamp: 'then', finalizers: ['foregroundDeletion'] }),
    /still terminating, held by foregroundDeletion/,
  ],
])('convergence fails on %s', (_, spoil, detail) => {
  const snapshot = converged();
  expect(checkConvergence(snapshot, [], REVISION)).toEqual([]);
  spoil(snapshot);
  expect(checkConvergence(snapshot, [], REVISION)[0]?.detail).toMatch(detail);
});

test('convergence fails on what an earlier revision wrote', () => {
  expect(checkConvergence(converged(), [], { ...REVISION, number: 3 })).not.toEqual([]);
});

test('an Item that is right but still being written has not settled', () => {
  const after = converged();
  expect(checkSettled(converged(), after)).toEqual([]);
  after.items[0].metadata.resourceVersion = '8';
  expect(checkSettled(converged(), after)).toHaveLength(1);
});

const lose: Spoil = ({ children }) => children.shift();
const remake: Spoil = ({ children }) => (children[0].metadata.uid = 'again');
const disown: Spoil = ({ children }) => delete children[0].metadata.ownerReferences;
const nameDeadOwner: Spoil = ({ children }) => (children[0].metadata.ownerReferences = [{ uid: 'u' }]);
const leaveChild: Spoil = ({ children }) => children.push({ metadata: { name: 'a-plain', uid: 'plain' } });

test.each<[string, Policy | undefined, Spoil, RegExp]>([
  ["a living primary's child is gone", undefined, lose, /should survive .* is gone/],
  ["a living primary's child was made again", undefined, remake, /made again/],
  ["a living primary's child has no owner", undefined, disown, /no owner/],
  ['an orphan is gone', 'Orphan', lose, /should survive .* is gone/],
  ['an orphan was made again', 'Orphan', remake, /made again/],
  ['an orphan names its dead owner', 'Orphan', nameDeadOwner, /dead owner u/],
  ['a child outlives a background deletion', 'Background', leaveChild, /outlived/],
  ['a child outlives a foreground deletion', 'Foreground', leaveChild, /outlived/],
])('the check of children fails when %s', (_, policy, spoil, detail) => {
  const family = familyOf(policy);
  const snapshot = converged();
  if (policy) {
    snapshot.items = [];
    for (const { metadata } of snapshot.children) delete metadata.ownerReferences;
    if (policy !== 'Orphan') snapshot.children = [];
  }
  expect(checkChildren(snapshot, [family])).toEqual([]);
  spoil(snapshot);
  expect(checkChildren(snapshot, [family])).toEqual([
    { guarantee: 'children', key: 'plain/a', detail: expect.stringMatching(detail) },
  ]);
});

const addPart =
  (annotations?: object): Spoil =>
  ({ away }) =>
    away.push({ metadata: { name: 'a-part-0', annotations } });

test.each<[string, Policy | undefined, Spoil, RegExp]>([
  ['a copy is out of date', undefined, ({ away }) => (away[0].metadata.annotations.answer = 'old'), /copy has old/],
  ['a copy has no owner', undefined, ({ away }) => delete away[0].metadata.annotations[MARK], /it has a-part-1$/],
  ['a copy was made again', undefined, ({ away }) => (away[0].metadata.uid = 'again'), /made again/],
  ['a part is missing', undefined, ({ away }) => away.pop(), /it has a-copy$/],
  ['an earlier part was not pruned', undefined, addPart(markFor('u')), /it has a-copy and a-part-0 and a-part-1$/],
  ['an earlier Item of the name has left a part', undefined, addPart(markFor('earlier')), /dead owner earlier/],
  ['an orphan is gone', 'Orphan', ({ away }) => away.shift(), /should survive, and is gone/],
  ['an orphan was made again', 'Orphan', ({ away }) => (away[0].metadata.uid = 'again'), /made again/],
  ['an orphan names its dead owner', 'Orphan', addPart(markFor('u')), /dead owner u/],
  ['a child outlives a background deletion', 'Background', addPart(markFor('u')), /outlived/],
  ['a foreground deletion lets go of a child', 'Foreground', addPart(), /outlived/],
])('the check of children in another namespace fails when %s', (_, policy, spoil, detail) => {
  const snapshot = converged();
  if (policy) {
    snapshot.items = [];
    for (const { metadata } of snapshot.away) delete metadata.annotations[MARK];
    if (policy !== 'Orphan') snapshot.away = [];
  }
  const check = () => checkChildrenAway(snapshot, [familyOf(policy)], REVISION);
  expect(check()).toEqual([]);
  spoil(snapshot);
  expect(check()).toEqual([{ guarantee: 'children', key: 'guarded/a', detail: expect.stringMatching(detail) }]);
});

test('a part that an earlier Item of the name has orphaned need not be pruned', () => {
  const snapshot = converged();
  addPart()(snapshot);
  expect(checkChildrenAway(snapshot, [], REVISION)).toEqual([]);
});

test.each(['items', 'inputs'] as const)('a run on %s that lack its new default is found, even if repaired', (kind) => {
  const snapshot = converged();
  const answer = (at: number): Timed => [
    at,
    { type: 'answer', answer: answerOf(REVISION, snapshot.items[0], snapshot.inputs[0], []) },
  ];
  const repair = run('b', 0, 20, 30, answer(25));
  delete snapshot[kind][0].spec.port;
  expect(checkNewDefaults(runsOf([...run('a', 0, 0, 10, answer(5)), ...repair]))).toEqual([
    { guarantee: 'new-defaults', key: 'plain/a', detail: expect.stringMatching(/^run a .*port=undefined/) },
  ]);
});

test('a seed always plans the same faults, and another seed others', () => {
  expect(planRounds(7, 20_000, 'nats')).toEqual(planRounds(7, 20_000, 'nats'));
  expect(planRounds(7, 20_000, 'nats')).not.toEqual(planRounds(8, 20_000, 'nats'));
});

test('a trigger that got a 202 needs a run that read its value and ended', () => {
  const accepted = [{ name: 'a', value: 2, duringRun: true }];
  const check = (...heard: Heard[]) => checkTriggers(accepted, heard).map(({ detail }) => detail);
  const short: Heard[] = [
    { name: 'a', value: 1, type: 'end' },
    { name: 'a', value: 2, type: 'read' },
    { name: 'b', value: 2, type: 'end' },
  ];
  expect(check(...short)).toEqual(['the trigger for value 2 got a 202 during a run, and no run followed']);
  expect(check(...short, { name: 'a', value: 2, type: 'end' })).toEqual([]);
});
