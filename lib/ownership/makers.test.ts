import { expect, test } from 'vitest';
import { isMaker } from './makers.ts';

const [CREATED, LATER] = ['2030-01-01T00:00:00Z', '2030-01-02T00:00:00Z'];
const object: any = { metadata: { creationTimestamp: CREATED } };
const FIELDS = {
  key: { 'f:data': { 'f:a': {} } },
  map: { 'f:data': { '.': {}, 'f:b': {} } },
  label: { 'f:metadata': { 'f:labels': { 'f:a': {} } } },
  finalizer: { 'f:metadata': { 'f:finalizers': { 'v:"a"': {} } } },
};

/** From `manager operation fields time`. */
function entry(text: string): any {
  const [manager, operation, fields, time] = text.split(' ');
  return { manager, operation, fieldsV1: FIELDS[fields as 'key'], time: time === 'later' ? LATER : CREATED };
}

test.each<[string, boolean, string, string[]]>([
  ['applied alone', true, 'evenkeel/f Apply key first', []],
  ['created alone', true, 'evenkeel/f Update label first', []],
  ['applied, and edited by a person', true, 'evenkeel/f Apply key later', ['person Update key later']],
  ['applied, and bound at once', true, 'evenkeel/f Apply key later', ['kube-controller-manager Update key first']],
  ['applied, and labelled at once', true, 'evenkeel/f Apply key later', ['other Update label first']],
  ['created, and labelled later', true, 'evenkeel/f Update map first', ['person Update label later']],
  ['made by an old controller, and edited', true, 'manager Update map later', ['person Update key later']],
  ["added to a person's map", false, 'evenkeel/f Apply key first', ['person Update map later']],
  ["added to another applier's object", false, 'evenkeel/f Apply key later', ['flux Apply key later']],
  ["patched by an old controller in a person's map", false, 'manager Update key later', ['person Update map later']],
  ['labelled what a person filled', false, 'evenkeel/f Apply label first', ['person Update key later']],
  ['labelled what a person named', false, 'evenkeel/f Apply label later', ['person Update label first']],
  ['patched what a person named', false, 'evenkeel/f Update map first', ['person Update label first']],
  ['given a finalizer', false, 'evenkeel/f Update finalizer later', []],
  ["one key's part", false, 'evenkeel/f/part Apply key first', []],
])('%s: made by that writer is %s', (_, expected, ours, others) => {
  expect(isMaker(entry(ours), others.map(entry), object, 'evenkeel/f')).toBe(expected);
});
