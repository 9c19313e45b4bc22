import { expect, test } from 'vitest';
import { inspectServer } from './diagnose.ts';

test.each([
  ['Redis', 'redis_version:8.2.2\r\nredis_mode:sentinel\r\n'],
  ['Valkey', 'redis_version:7.2.4\r\nvalkey_version:9.1.0\r\nserver_mode:sentinel\r\n'],
])('a %s Sentinel given as one server is told how to write its URL', (_, info) => {
  expect(() => inspectServer('redis://sentinel:26379', info)).toThrow('redis+sentinel://HOST:PORT/MASTER');
});
