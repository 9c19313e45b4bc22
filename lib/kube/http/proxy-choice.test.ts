import { expect, test } from 'vitest';
import { proxyFor } from './proxy-choice.ts';

const HTTPS_PROXY = 'proxy.test:3128';

test.each([
  ['https://api.corp.test', '', true],
  ['https://api.corp.test', '*', false],
  ['https://api.corp.test', 'other.test, CORP.test', false],
  ['https://api.corp.test', '*.corp.test', false],
  ['https://corp.test', '.corp.test', true],
  ['https://notcorp.test', 'corp.test', true],
  ['https://corp.test', 'corp.test:443', false],
  ['https://corp.test:6443', 'corp.test:443', true],
  ['https://192.0.2.7', '192.0.2.0/24', false],
  ['https://192.0.2.7', '192.0.2.8,192.0.2.0/99,2.7', true],
  ['https://[2001:db8::1]', '2001:db8::/32', false],
  ['https://[2001:db8::1]', '2001:db8:0::1', false],
  ['https://127.0.0.1:6443', '', false],
  ['http://corp.test', '', false],
])('%s with NO_PROXY=%j goes through HTTPS_PROXY: %s', (server, NO_PROXY, proxied) => {
  const proxy = proxyFor(new URL(server), undefined, { HTTPS_PROXY, NO_PROXY });
  expect(proxy?.href).toBe(proxied ? 'http://proxy.test:3128/' : undefined);
});

test('proxy-url outranks the environment, and a bad one is refused without showing its password', () => {
  const server = new URL('https://127.0.0.1');
  expect(proxyFor(server, 'socks5://own.test', { HTTPS_PROXY, NO_PROXY: '*' })?.host).toBe('own.test');
  expect(() => proxyFor(server, 'ftp://me:hunter2@own.test', {})).toThrow(/^(?!.*hunter2).*proxy-url/);
});
