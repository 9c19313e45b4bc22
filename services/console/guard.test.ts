import { expect, test } from 'vitest';
import { refusal } from './guard.ts';

const host = 'localhost:9440';

test.each(['127.0.0.1', '127.8.0.1', '::1', '::ffff:127.0.0.1'])('bound to %s, it needs no token', (bound) => {
  expect(refusal({ bound }, { host }, true)).toBeUndefined();
});

test.each(['0.0.0.0', '::', '192.0.2.7', '2001:db8::1'])('bound to %s with no token, it is off', (bound) => {
  for (const data of [true, false]) {
    expect(refusal({ bound }, { host }, data)).toMatchObject({
      code: 403,
      error: expect.stringContaining('--console-token'),
    });
  }
});

test.each([
  [{ host: '127.0.0.1:18000' }, undefined],
  [{ host: '[::1]:9440', origin: 'http://[::1]:9440' }, undefined],
  [{ host: 'LOCALHOST' }, undefined],
  [{}, 403],
  [{ host: 'example.com:9440' }, 403],
  [{ host: '127.0.0.1.example.com' }, 403],
  [{ host: 'localhost.example.com' }, 403],
  [{ host, origin: 'http://localhost:3000' }, 403],
  [{ host, origin: 'https://example.com' }, 403],
  [{ host, origin: 'null' }, 403],
])('on loopback, %j is refused with: %s', (headers, code) => {
  expect(refusal({ bound: '127.0.0.1' }, headers, true)?.code).toBe(code);
});

test.each(['127.0.0.1', '0.0.0.0'])('bound to %s with a token, data needs it under any name', (bound) => {
  const code = (authorization?: string, data = true) =>
    refusal({ bound, token: 'right' }, { host: 'console.example.com', authorization }, data)?.code;
  expect([code('Bearer right'), code(undefined, false)]).toEqual([undefined, undefined]);
  expect([undefined, 'Bearer ', 'Bearer righ', 'Bearer right2', 'right'].map((given) => code(given))).toEqual(
    Array(5).fill(401),
  );
});
