// Builds the package: node infra/build.js [OUTPUT_FOLDER]
// npm runs this during an install from git, on whatever Node the user has, so it has to work on Node 20.
import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const require = createRequire(import.meta.url);
const MARKER = '.evenkeel-build';

/** @param {string} out */
function empty(out) {
  const ours = out === join(root, 'dist') || existsSync(join(out, MARKER));
  if (!ours && existsSync(out) && readdirSync(out).length > 0) {
    console.error(`${out} holds files that no build wrote. Name a new or empty folder.`);
    process.exit(2);
  }
  rmSync(out, { recursive: true, force: true });
  mkdirSync(out, { recursive: true });
  writeFileSync(join(out, MARKER), '');
}

/** @param {string} out */
function compile(out) {
  const args = [require.resolve('typescript/bin/tsc'), '--project', 'tsconfig.build.json', '--outDir', out];
  // The compiler reports on stdout, where `npm pack` prints its own result.
  const { status } = spawnSync(process.execPath, args, { cwd: root, stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

/**
 * Whether a file or folder is copied as it is. A template is another project's source, tests included.
 * @param {string} path
 */
function isAsset(path) {
  const parts = relative(root, path).split(sep);
  if (parts.includes('template') || parts.includes('templates')) return true;
  return !parts.includes('__snapshots__') && (!path.endsWith('.ts') || path.endsWith('.d.ts'));
}

/**
 * Every function process imports the SDK as it starts, and zod alone is about a hundred files. This makes it one.
 * @param {string} out
 */
async function bundleSdk(out) {
  const licence = readFileSync(join(dirname(require.resolve('zod/package.json')), 'LICENSE'), 'utf8');
  await build({
    absWorkingDir: root,
    entryPoints: ['lib/sdk/index.ts'],
    outfile: join(out, 'lib/sdk/index.js'),
    bundle: true,
    platform: 'node',
    format: 'esm',
    target: 'node22',
    banner: { js: `/*! This file includes zod.\n\n${licence}*/` },
    logLevel: 'warning',
  });
}

const out = resolve(process.argv[2] ?? join(root, 'dist'));
empty(out);
compile(out);
for (const folder of ['lib', 'services']) {
  cpSync(join(root, folder), join(out, folder), { recursive: true, filter: isAsset });
}
await bundleSdk(out);
