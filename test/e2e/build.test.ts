import { readdirSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { scratchFolder, type ScratchFolder } from '../../lib/control-plane/server-process.ts';
import { cli, MAIN, ROOT, writeFiles } from '../support/evenkeel.ts';
import { runIn } from '../support/package.ts';

// No cluster is needed. `npm run image` builds an image from such a folder, and runs it.

let scratch: ScratchFolder;
beforeAll(async () => void (scratch = await scratchFolder('build')));
afterAll(() => scratch?.remove());

type Sources = Record<string, string>;
const project = async (files: Sources): Promise<string> => writeFiles(await mkdtemp(join(scratch.path, 'p-')), files);
const build = (cwd: string, ...args: string[]) => cli(['build', '.', '--image', 'example.com/x:1', ...args], { cwd });
const read = (...path: string[]): string => readFileSync(join(...path), 'utf8');
const filesIn = (dir: string): string[] =>
  readdirSync(dir, { recursive: true, encoding: 'utf8' })
    .filter((path) => statSync(join(dir, path)).isFile())
    .sort();

const installed = (at: string, version: string, code: string, more = {}): Sources => ({
  [`${at}/package.json`]: JSON.stringify({ name: at.split('node_modules/').at(-1), version, ...more }),
  [`${at}/index.js`]: code,
});
/** What it has found becomes the default of its CRD's field. */
const source = (name: string, top: string, found = "''", more = ''): string => `
  import { defineFunction, defineResource, z } from 'evenkeel';
  ${top}
  const spec = z.object({ found: z.string().default(${found}) });
  const resource = defineResource({ apiVersion: 'example.com/v1', kind: '${name.toUpperCase()}x', spec });
  export default defineFunction({ name: '${name}', for: { resource, where: 'has(object.spec)' }, reconcile() {}, ${more} });`;

describe('a project with packages and assets', () => {
  const ownFile = "require('fs').readFileSync(__dirname + '/word.txt', 'utf8')";
  const sources: Sources = {
    'package.json': '\ufeff{ "name": "@acme/my_shop", "dependencies": { "named": "1", "unused": "1" } }',
    '.env': 'hunter2',
    '.npmrc': '//example.com/:_authToken=hunter2',
    'functions/a.ts': source(
      'a',
      `import fs from 'node:fs'; import words from 'words'; import shared from 'shared'; import far from 'workspace';
       const name = 'named', open = (url) => fs.readFileSync(new URL(url, import.meta.url), 'utf8');`,
      "[words, shared, far, open(import.meta.resolve(name)), open('../data/a.txt')].join()",
      "assets: ['../data/*']",
    ),
    'functions/inner/b.ts': source('b', ''),
    'data/a.txt': 'asset',
    ...installed('node_modules/words', '1.0.0', `module.exports = [${ownFile}, require('shared')];`, {
      dependencies: { shared: '2', '@types/node': '*' },
      peerDependencies: { tool: '*' },
    }),
    'node_modules/words/word.txt': 'own file',
    'node_modules/words/LICENSE': 'Terms of words',
    'node_modules/words/index.d.ts': '',
    'node_modules/words/.env': 'hunter2',
    ...installed('node_modules/words/node_modules/shared', '2.0.0', "module.exports = 'two';"),
    ...installed('node_modules/shared', '1.0.0', "module.exports = 'one';"),
    ...installed('node_modules/named', '1.0.0', 'by name'),
    ...installed('node_modules/unused', '1.0.0', ''),
    ...installed('node_modules/tool', '1.0.0', ''),
    ...installed('node_modules/@types/node', '1.0.0', ''),
    'workspace/index.cjs': "module.exports = require('far');",
    'workspace/package.json': '{ "main": "index.cjs" }',
    ...installed('workspace/node_modules/far', '1.0.0', "module.exports = 'far';", { license: 'MIT' }),
    'workspace/node_modules/far/LICENSE': 'Terms of far',
  };
  let one: string;
  let out: string;
  const linked = async (files: Sources): Promise<string> => {
    const folder = await project(files);
    symlinkSync('../workspace', join(folder, 'node_modules/workspace'));
    return folder;
  };
  beforeAll(async () => {
    out = join((one = await linked(sources)), 'build');
    expect(await build(one)).toMatchObject({ code: 0, stdout: expect.stringContaining('my-shop ./build/chart') });
  });

  test('gives only what its functions need, with licences, and no secret or path of this machine', () => {
    const packages = ['named', 'shared', 'words', 'words/node_modules/shared'];
    expect(filesIn(join(out, 'app/functions'))).toEqual(
      [
        ...['.evenkeel/a.mjs', '.evenkeel/b.mjs', '.evenkeel/bundles.json', 'THIRD-PARTY-LICENSES', 'package.json'],
        ...packages.flatMap((name) => [`node_modules/${name}/index.js`, `node_modules/${name}/package.json`]),
        ...['data/a.txt', 'node_modules/words/LICENSE', 'node_modules/words/word.txt'],
      ].sort(),
    );
    expect(read(out, 'app/functions/THIRD-PARTY-LICENSES')).toContain('=== far 1.0.0 (MIT) ===\n\nTerms of far');
    const all = filesIn(out);
    expect(all).toEqual(expect.arrayContaining(['app/LICENSE', 'app/dist/THIRD-PARTY-LICENSES', 'install.yaml']));
    expect(all.filter((path) => /esbuild|lib\/testing|\.d\.[cm]?ts$|^app\/dist\/.*template/.test(path))).toEqual([]);
    const leaks = (text: string): boolean => ['hunter2', scratch.path, ROOT].some((each) => text.includes(each));
    expect(all.filter((path) => leaks(read(out, path)))).toEqual([]);
    expect(read(out, 'Dockerfile')).toContain(/^ARG .*/m.exec(read(ROOT, 'infra/Dockerfile'))![0]);
    expect(read(out, 'Dockerfile')).not.toContain('RUN');
  });

  test('gives the same bytes and modes from another folder, order and umask, and they load with no sources', async () => {
    const two = await linked(Object.fromEntries(Object.entries(sources).reverse()));
    const other = join(scratch.path, 'other');
    const args = ['build', 'inner', 'a.ts', '--image', 'example.com/x:1', '--out', other];
    await runIn(join(two, 'functions'), 'sh', ['-c', 'umask 077; "$@"', 'sh', process.execPath, MAIN, ...args]);
    await runIn(other, 'diff', ['-r', '.', out]);
    expect(await runIn(other, 'find', ['app', '!', '-perm', '-o=r'])).toBe('');

    rmSync(two, { recursive: true });
    const main = join(other, 'app/bin/evenkeel.js');
    const loaded = await cli(['generate', join(other, 'app/functions'), '--only', 'crd'], { main });
    expect(loaded).toMatchObject({ code: 0, stdout: expect.stringContaining('own file,two,one,far,by name,asset') });
  });

  test('has every package that the runtime loads, but the bundler', () => {
    const code = filesIn(join(out, 'app/dist')).map((path) =>
      path.endsWith('.js') ? read(out, 'app/dist', path) : '',
    );
    const { dependencies } = JSON.parse(read(ROOT, 'package.json'));
    const loads = (name: string): boolean =>
      code.some((text) => new RegExp(`(from|import\\(|require\\d*\\()"${name}"`).test(text));
    const absent = (name: string): boolean => !statSync(join(out, 'app/node_modules', name), { throwIfNoEntry: false });
    expect(Object.keys(dependencies).filter((name) => absent(name) && loads(name))).toEqual([]);
    expect(Object.keys(dependencies).filter(loads)).toContain('@grpc/grpc-js');
  });

  test('is built again without its own output being taken for sources, and keeps nothing stale', async () => {
    rmSync(join(one, 'functions/a.ts'));
    expect(await build(one)).toMatchObject({ code: 0, stdout: expect.stringContaining('with b. Next') });
    expect(readdirSync(join(out, 'app/functions')).sort()).toEqual(['.evenkeel', 'package.json']);
    expect(read(out, 'install.yaml').match(/kind: [AB]x$/gm)).toEqual(['kind: Bx']);
  });
});

describe('a native package', () => {
  const optionalDependencies = { 'fast-here': '1.0.0', 'fast-there': '1.0.0' };
  const sources = (helperFrom: string): Sources => ({
    'package.json': '{ "name": "shop" }',
    'a.ts': source('a', "import 'wrapper';"),
    ...installed('node_modules/wrapper', '1.0.0', "require('fast');", { dependencies: { fast: '1' } }),
    ...installed('node_modules/fast', '1.2.3', '', { optionalDependencies }),
    ...installed('node_modules/fast-here', '1.0.0', '', { os: [process.platform] }),
    'package-lock.json': JSON.stringify({
      packages: {
        'node_modules/wrapper': { version: '1.0.0' },
        'node_modules/fast': {
          version: '1.2.3',
          resolved: 'https://me:hunter2@example.com/fast/-/fast-1.2.3.tgz',
          integrity: 'sha512-fast',
          dev: true,
          dependencies: { helper: '2' },
          optionalDependencies,
        },
        'node_modules/helper': { version: '2.0.0', resolved: helperFrom },
        'node_modules/fast-here': { version: '1.0.0' },
        'node_modules/fast-there': { version: '1.0.0', os: ['aix'] },
      },
    }),
  });

  test("is left to the image's build, locked with what every platform needs, and with no registry's address", async () => {
    const git = 'git+ssh://git@example.com/helper.git#0123abc';
    const out = join(await project(sources(git)), 'build');
    expect(await build(join(out, '..'))).toMatchObject({ code: 0 });
    expect(readdirSync(join(out, 'app/functions/node_modules'))).toEqual(['wrapper']);
    expect(JSON.parse(read(out, 'native/1/package-lock.json')).packages).toEqual({
      '': { private: true, dependencies: { fast: '1.2.3' } },
      'node_modules/fast': {
        version: '1.2.3',
        integrity: 'sha512-fast',
        dependencies: { helper: '2' },
        optionalDependencies,
      },
      'node_modules/fast/node_modules/helper': { version: '2.0.0', resolved: git },
      'node_modules/fast/node_modules/fast-here': { version: '1.0.0', optional: true },
      'node_modules/fast/node_modules/fast-there': { version: '1.0.0', os: ['aix'], optional: true },
    });
    expect(read(out, 'Dockerfile')).toContain('["/native/1/node_modules/fast","/app/functions/node_modules/fast"]');
  });

  test.each([
    ['is not locked', { ...sources(''), 'package-lock.json': '{}' }, /fast 1.2.3 is native.*lacks that version/],
    ['needs a URL with a login', sources('git+https://hunter2@example.com/helper.git'), /helper .* has a login/],
    ['needs a local path', sources('file:../helper.tgz'), /helper is installed from a path on this machine/],
    [
      "is the user's own",
      { 'a.ts': source('a', "export const load = () => require('./own.node');"), 'own.node': '' },
      /a.ts loads a native addon of your own.*npm pack/,
    ],
  ])('that %s is refused', async (_, files, message) => {
    const folder = await project(files);
    expect(await build(folder)).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
    expect(readdirSync(folder)).not.toContain('build');
  });
});

test('a bad name and a .env among the assets are refused', async () => {
  const folder = await project({ 'a.ts': source('a', '', "''", "assets: ['.env']"), '.env': 'hunter2' });
  const [named, secret] = await Promise.all([build(folder, '--name', 'My Shop'), build(folder)]);
  expect(named).toMatchObject({ code: 2, stderr: expect.stringContaining('cannot be called "My Shop"') });
  expect(secret).toMatchObject({ code: 2, stderr: expect.stringContaining('has .env among its assets') });
});
