import { spawnSync } from 'node:child_process';
import { existsSync, globSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, TSC, writeFiles } from '../support/evenkeel.ts';
import { examplesOf, PAGES, readPage } from '../support/manual.ts';

const prose = (page: string): string => readPage(page).replace(/^```.*?^```$/gms, '');

/** As GitHub makes them of the headings. */
const anchorsOf = (page: string): string[] =>
  [...prose(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title!
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test('every link leads to a file, and to a heading in it', () => {
  const pages = [...PAGES, 'CHANGELOG.md', ...globSync('functions/**/README.md', { cwd: ROOT })];
  const links = pages.flatMap((page) =>
    [...prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([link, path, anchor]) => {
      return { link: `${page}: ${link}`, target: path ? join(dirname(page), path) : page, anchor };
    }),
  );
  const broken = links.filter(
    ({ target, anchor }) => !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  expect(links.length).toBeGreaterThan(100);
  expect(broken.map(({ link }) => link)).toEqual([]);
});

test('the README leads to every page, and the code names no page that is gone', () => {
  expect(PAGES.slice(1).filter((page) => !readPage('README.md').includes(`(${page})`))).toEqual([]);
  const files = globSync(['{lib,services,infra}/**/*.{ts,js,yaml,yml,txt}', 'docker-compose.yml'], { cwd: ROOT });
  const named = files.flatMap(
    (file) => readFileSync(join(ROOT, file), 'utf8').match(/(?<![\w/])docs\/[\w-]+\.md/g) ?? [],
  );
  expect(named.filter((page) => !PAGES.includes(page))).toEqual([]);
});

test('the manual has at most 30,000 words', () => {
  expect(PAGES.flatMap((page) => readPage(page).split(/\s+/)).length).toBeLessThanOrEqual(30_000);
});

test('every TypeScript example compiles', { timeout: 360_000 }, async () => {
  const folder = join(ROOT, '.cache/manual');
  const files = PAGES.flatMap((page) =>
    examplesOf(page).map(({ file, code }, at) => [`${page}/${file ?? `example-${at + 1}.ts`}`, `${code}export {};\n`]),
  );
  const tsconfig = {
    extends: join(ROOT, 'tsconfig.json'),
    // As in a new project.
    compilerOptions: { noUncheckedIndexedAccess: false },
    include: ['.', import.meta.dirname, join(ROOT, 'lib/kube/**/*.d.ts')],
    exclude: [import.meta.filename],
  };
  rmSync(folder, { recursive: true, force: true });
  await writeFiles(folder, { ...Object.fromEntries(files), 'tsconfig.json': JSON.stringify(tsconfig) });
  const { stdout, status } = spawnSync(process.execPath, [TSC, '--project', folder], { encoding: 'utf8' });
  expect(files.length).toBeGreaterThan(30);
  expect([stdout, status]).toEqual(['', 0]);
});
