import { expect, test } from 'vitest';
import { Dependencies } from './dependencies.ts';

test('a run is ahead of a source by the newest version that it saw, until one is unknown', () => {
  const dependencies = new Dependencies();
  for (const version of ['9', '11', '10']) dependencies.readAhead('pods', 'first', version);
  expect(dependencies.ahead).toEqual([{ source: 'pods', stamp: 'first', resourceVersion: '11' }]);
  for (const version of [undefined, '12']) dependencies.readAhead('pods', 'second', version);
  expect(dependencies.ahead).toEqual([{ source: 'pods', stamp: 'first', resourceVersion: undefined }]);
});

test('a write is ahead of the cache as the run first read it', () => {
  const dependencies = new Dependencies();
  for (const stamp of ['first', 'second']) dependencies.readAt('pods', stamp);
  for (const source of ['pods', 'unread']) dependencies.wrote(source, '7');
  expect(dependencies.ahead).toEqual([{ source: 'pods', stamp: 'first', resourceVersion: '7' }]);
});
