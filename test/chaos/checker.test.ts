import { expect, test } from 'vitest';
import { checkOneAtATime, checkReadYourWrites } from './checker.ts';
import { planRounds, type Fault } from './plan.ts';
import { runsOf, type Line, type Seen, type Step } from './records.ts';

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

test('a seed always plans the same faults, and another seed others', () => {
  expect(planRounds(7, 20_000, 'nats')).toEqual(planRounds(7, 20_000, 'nats'));
  expect(planRounds(7, 20_000, 'nats')).not.toEqual(planRounds(8, 20_000, 'nats'));
});
