import { expect, test } from 'vitest';
import { CHARS_PER_CALL, SHARED_CALLS } from '../limits.ts';
import { CallGate } from './call-gate.ts';

/** Call `run * 1000 + n` is the run's nth. */
function gated() {
  const sent: number[] = [];
  const gate = new CallGate((line) => sent.push(parseInt(line)));
  const add = (run, count, chars = 10) => {
    for (let n = 0; n < count; n++) gate.add(run, run * 1000 + n, String(run * 1000 + n).padEnd(chars));
  };
  return { gate, sent, add };
}

test('a flood leaves a few at a time, in order, and all of it leaves', () => {
  const { gate, sent, add } = gated();
  add(1, 500);
  for (let answered = 0; answered < 500; answered++) {
    expect(sent.length - answered).toBe(Math.min(SHARED_CALLS + 1, 500 - answered));
    gate.answered(sent[answered]);
  }
  expect(sent).toEqual(Array.from({ length: 500 }, (_, n) => 1000 + n));
});

test("a run's single call does not wait behind another's flood, and two floods take turns", () => {
  const { gate, sent, add } = gated();
  add(1, 100);
  add(2, 100);
  expect(sent.at(-1)).toBe(2000);
  const shared = sent.splice(0).slice(1, 5);
  for (const call of shared) gate.answered(call);
  expect(sent).toEqual([1009, 2001, 1010, 2002]);
});

test('large calls count by their size, and are not overtaken for a shared place', () => {
  const { gate, sent, add } = gated();
  add(1, 2, 5 * CHARS_PER_CALL);
  add(2, 2);
  expect(sent).toEqual([1000, 2000]);
  gate.answered(1000);
  expect(sent).toEqual([1000, 2000, 1001, 2001]);
});

test('withdrawn calls never leave, and those in flight keep their places until they are answered', () => {
  const { gate, sent, add } = gated();
  add(1, SHARED_CALLS + 3);
  add(2, 2);
  expect(gate.withdraw(1)).toEqual([1009, 1010]);
  sent.length = 0;
  gate.answered(1000);
  expect(sent).toEqual([]);
  gate.answered(1001);
  expect(sent).toEqual([2001]);
});
