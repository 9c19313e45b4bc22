import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { DAY_MS, newAuthority, newServerCertificate } from './certificates.ts';
import { chooseConverters } from './converters.ts';
import { caBundleOf, nextStep, takeStep, type Keys } from './rotation.ts';

const now = Date.parse('2030-01-01T00:00:00Z');
const make = () => newAuthority(now);

test('a certificate names its host, and is valid for a clock that is hours behind', async () => {
  const authority = await make();
  const cert = new X509Certificate((await newServerCertificate(authority, 'hooks.ns.svc')).cert);
  expect([cert.checkHost('hooks.ns.svc'), cert.verify(new X509Certificate(authority.cert).publicKey)]).toEqual([
    'hooks.ns.svc',
    true,
  ]);
  expect(Date.parse(cert.validFrom)).toBe(now - DAY_MS);
});

test('an authority is replaced at half its life, and each step waits for the one before', async () => {
  let keys: Keys = { token: 't', signing: await make() };
  const stepAt = (days: number, settled = false) =>
    nextStep(keys, { now: now + days * DAY_MS, requested: false, settled });
  expect([364, 366, 731].map((days) => stepAt(days))).toEqual([undefined, 'start', 'replace']);

  const old = keys.signing.cert;
  keys = await takeStep(keys, 'start', make);
  const both = old + keys.next!.cert;
  expect([keys.signing.cert, atob(caBundleOf(keys)), stepAt(366), stepAt(366, true)]).toEqual([
    old,
    both,
    undefined,
    'switch',
  ]);
  keys = await takeStep(keys, 'switch', make);
  expect([atob(caBundleOf(keys)), stepAt(1), stepAt(1, true)]).toEqual([both, undefined, 'finish']);
  keys = await takeStep(keys, 'finish', make);
  expect(old + atob(caBundleOf(keys))).toBe(both);
});

test.each([
  [{ a: ['v2', 'v1'], b: ['v10', 'v2'] }, 'b'],
  [{ a: ['v2beta1', 'v1'], b: ['v2', 'v1'] }, 'b'],
  [{ a: ['v2', 'v1'], b: ['v2', 'v1', 'v1alpha1'] }, 'b'],
  [{ b: ['v2', 'v1'], a: ['v2', 'v1'] }, 'a'],
])('of the converters %j, every replica takes %s', (offered, name) => {
  const functions = Object.entries(offered).map(([name, versions]): any => ({
    manifest: { name, converts: [{ crd: 'x', versions }] },
  }));
  expect(chooseConverters(functions).map(({ code }) => code.manifest.name)).toEqual([name]);
});
