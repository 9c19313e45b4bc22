import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { packBundle, unpackBundle } from '../../lib/deployment/bundle.ts';
import { cli, MAIN, WIDGET, writeFiles } from '../support/evenkeel.ts';
import { itemSource } from '../support/serverless.ts';

// No cluster and no kubeconfig exist here.

let scratch: string;
beforeAll(async () => void (scratch = await mkdtemp(join(tmpdir(), 'evenkeel-generate-'))));
afterAll(() => rm(scratch, { recursive: true, force: true }));

const project = async (files: Record<string, string>): Promise<string> =>
  writeFiles(await mkdtemp(join(scratch, 'project-')), files);
const objects = async (...args: string[]): Promise<any[]> =>
  JSON.parse((await cli([...args, '-o', 'json'])).stdout).items;
const refusal = (pattern: RegExp) => ({ code: 2, stdout: '', stderr: expect.stringMatching(pattern) });

test('the same sources give the same bytes, from any folder, and an edit gives another bundle', async () => {
  const files = (word: string): Record<string, string> => ({
    'b.ts': itemSource(['beta'], { top: `import { word } from 'words';`, says: 'word' }),
    'a.ts': itemSource(['alpha']),
    'node_modules/words/package.json': '{ "name": "words", "type": "module", "main": "index.js" }',
    'node_modules/words/index.js': `export const word = '${word}';`,
  });
  const [one, two, edited] = await Promise.all([project(files('x')), project(files('x')), project(files('y'))]);
  const [first, second, third] = await Promise.all([
    cli(['generate', one, '--env', 'ON=no']),
    cli(['generate', 'b.ts', 'a.ts', '--env', 'ON=no'], { cwd: two, env: { TZ: 'Asia/Tokyo' } }),
    cli(['generate', edited]),
  ]);
  expect(first).toEqual({ code: 0, stdout: second.stdout, stderr: '' });
  const specs = (yaml: string): any[] =>
    parseAllDocuments(yaml, { version: '1.1' })
      .map((document) => document.toJS())
      .flatMap(({ kind, spec }) => (kind === 'ReconcileFunction' ? [spec] : []));
  const [[alpha, beta], [sameAlpha, otherBeta]] = [specs(first.stdout), specs(third.stdout)];
  expect(alpha.env).toEqual([{ name: 'ON', value: 'no' }]);
  expect(sameAlpha.bundle).toEqual(alpha.bundle);
  expect(otherBeta.bundle.digest).not.toBe(beta.bundle.digest);
});

test('no rule has a wildcard, and the platform gets only list and watch on the kinds of a function', async () => {
  const [installed, rbac, crds] = await Promise.all([
    objects('install', '--dry-run', '--rbac'),
    objects('generate', WIDGET, '--only', 'rbac'),
    objects('generate', WIDGET, '--only', 'crd'),
  ]);
  expect(crds.map(({ metadata }) => metadata.name)).toEqual(['widgets.example.com']);
  const rules = [...installed, ...rbac].flatMap((object) => object.rules ?? []);
  expect(rules.length).toBeGreaterThan(10);
  expect(JSON.stringify(rules)).not.toMatch(/\*|escalate|impersonate|"bind"/);
  const role = rbac.find(({ kind, metadata }) => kind === 'ClusterRole' && metadata.name.includes(':platform:'));
  expect(
    role.rules.filter((rule: any) => !rule.resourceNames).map((rule: any) => `${rule.resources}: ${rule.verbs}`),
  ).toEqual(['configmaps: list,watch', 'secrets: list,watch', 'widgets: list,watch']);
});

test('a native addon and an oversized bundle are refused, with the reason', async () => {
  const [native, large] = await Promise.all([
    project({
      'fn.ts': itemSource(['native'], { top: `import 'fast-hash';` }),
      'node_modules/fast-hash/package.json': '{ "name": "fast-hash", "main": "index.js" }',
      'node_modules/fast-hash/index.js': `module.exports = require('./hash.node');`,
      'node_modules/fast-hash/hash.node': '',
    }),
    project({ 'fn.ts': itemSource(['large'], { says: `'${randomBytes(3.3e6).toString('base64')}'` }) }),
  ]);
  expect(await Promise.all([cli(['deploy', native]), cli(['deploy', large])])).toEqual([
    refusal(/fast-hash is a native addon.*evenkeel run/),
    refusal(/"large" is 3.\d MiB when compressed, and the limit is 3 MiB/),
  ]);
});

test('a bundle comes back whole from its parts, and not from any others', async () => {
  const code = `é${randomBytes(400_000).toString('base64')}`;
  const { ref, parts } = packBundle('fn', code);
  const read = async (name: string) => parts.find(({ metadata }) => metadata.name === name);
  expect(await unpackBundle(ref, read)).toEqual({ code });
  for (const wrong of [{ parts: ref.parts.toReversed() }, { parts: ref.parts.slice(0, -1) }, { digest: 'sha256:0' }]) {
    await expect(unpackBundle({ ...ref, ...wrong }, read)).rejects.toThrow('does not match its digest');
  }
  await expect(unpackBundle({ ...ref, format: 3 }, read)).rejects.toThrow('Upgrade the platform');
  expect(() => packBundle('fn', 'x'.repeat(33 * 2 ** 20))).toThrow('the limit is 32 MiB');
});

test.for([
  [['--env', 'hunter2'], /Write --env NAME=VALUE\.\n$/],
  [['--env', 'EVENKEEL_REDIS=x'], /belongs to the platform/],
  [['--env-from', 'configmap/x'], /Write secret\/NAME/],
  [['--abandon', 'ConfigMap,Secret'], /Write one kind/],
  [['--only', 'crd', '--skip-crds'], /leave nothing/],
  [['--memory', '1Mi'], /from 32Mi to 64Gi/],
] as const)('%j is refused', async ([flags, pattern]) => {
  expect(await cli(['generate', WIDGET, ...flags])).toEqual(refusal(pattern));
});

test('only the rights for `run` let an account ask for its own tokens, and only with `audiences`', async () => {
  const dir = await project({
    'a.ts': itemSource(['alpha'], { fields: "audiences: ['vault']," }),
    'b.ts': itemSource(['beta']),
  });
  const askers = async (...flags: string[]): Promise<string[]> => {
    const all = await objects('generate', dir, '--only=rbac', ...flags);
    return all.flatMap(({ metadata: { name, namespace }, rules = [] }) =>
      rules
        .filter(({ resources }: any) => resources.includes('serviceaccounts/token'))
        .map(({ resourceNames }: any) => {
          const [subject] = all.find((each) => each.roleRef?.name === name).subjects;
          return `${subject.name} for ${namespace}/${resourceNames}`;
        }),
    );
  };
  const [deployed, run] = await Promise.all([askers(), askers('--lease-namespace=mine')]);
  expect(deployed.filter((each) => each.startsWith('fn-'))).toEqual([]);
  expect(run.filter((each) => !deployed.includes(each))).toEqual(['fn-alpha for evenkeel-system/fn-alpha']);
});

test('output that cannot be written is an error with no stack, and a closed stderr changes no exit code', async () => {
  await using readOnly = await open(join(WIDGET, 'widget.ts'));
  const unwritten = spawn(process.execPath, [MAIN, 'generate', WIDGET], { stdio: ['ignore', readOnly.fd, 'pipe'] });
  expect(await Promise.all([text(unwritten.stderr!), once(unwritten, 'exit')])).toEqual([
    'error: EBADF: bad file descriptor, write\n',
    [1, null],
  ]);

  const unheard = spawn(process.execPath, [MAIN, 'no-such-command']);
  unheard.stderr.destroy();
  expect(await once(unheard, 'exit')).toEqual([2, null]);
});
