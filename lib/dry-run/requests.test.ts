import { expect, test } from 'vitest';
import type { ApiRequest } from '../kube/types.ts';
import { dryRunOf, writeOf } from './requests.ts';
import { isHarmlessRead, targetOf, type Target } from './target.ts';

const POD = '/api/v1/namespaces/a/pods/p';
const writeIn = (request: ApiRequest) => writeOf(request, targetOf(request.path) as Target);

test.each(['/version', '/apis/apps/v1', '/api/v1/pods?limit=1', POD, `${POD}/log`, '/api/v1/namespaces/a/status'])(
  'GET %s is sent',
  (path) => expect(isHarmlessRead('get', targetOf(path))).toBe(true),
);

test.each([
  ...['exec', 'attach', 'portforward', 'proxy', 'proxy/status', 'log/../exec', '%65xec', '/exec'].map(
    (s) => `${POD}/${s}`,
  ),
  ...[`${POD}%2Fexec`, `${POD}%`, '/api/v1/nodes/n/proxy', '/api/v1/proxy/nodes/n', '/debug/pprof/profile'],
])('GET %s is not', (path) => expect(isHarmlessRead('GET', targetOf(path))).toBe(false));

test.each<ApiRequest>([
  { method: 'POST', path: `${POD}/eviction`, body: {} },
  { method: 'PUT', path: '/api/v1/namespaces/a/finalize', body: {} },
  { method: 'DELETE', path: `${POD}/proxy` },
  { method: 'DELETE', path: POD, body: 'no options' },
  { method: 'PATCH', path: POD, body: {}, headers: { 'content-type': 'application/cbor' } },
])('$method $path is no write that is known to honour a dry run', (request) => {
  expect(writeIn(request)).toBeUndefined();
});

test.each([undefined, { dryRun: [] }, '{"dryRun":null}', 'gracePeriodSeconds: 0'])(
  'a DELETE with the body %j asks for a dry run in the query and in the body',
  (body) => {
    const request = { method: 'DELETE', path: `${POD}?dryRun=`, body };
    const sent = dryRunOf(request, writeIn(request)!);
    expect(sent).toMatchObject({ path: POD, query: { dryRun: 'All' } });
    expect(JSON.parse(sent.body as string).dryRun).toEqual(['All']);
  },
);
