// Builds the package: node infra/build.js [OUTPUT_FOLDER [--no-declarations]]
// npm runs this during an install from git, on whatever Node the user has, so it has to work on Node 20.
import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { licencesOf } from '../lib/base/licences.js';
import { asIfUnbundled, importEntries, lazyBuiltins, lazyLocales, withoutHttp2 } from './build/plugins.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const require = createRequire(import.meta.url);
const MARKER = '.evenkeel-build';
/** In a function's process, its libraries must share our OpenTelemetry. A replica has its own copy, which loads sooner. */
const SHARED_WITH_FUNCTIONS = ['@opentelemetry/*'];

/**
 * The files that are started or imported by their path. Each becomes a bundle. With `splitting`, what it loads with
 * `import()` becomes a chunk beside it; without, that is in the one file, but is still evaluated only on demand.
 * One imports another's bundle, unless `copies` names it.
 * @type {Record<string, import('esbuild').BuildOptions & { copies?: string[] }>}
 */
const ENTRIES = {
  'services/cli/main.ts': { splitting: true },
  'lib/testing/index.ts': { splitting: true },
  'lib/function-host/child/main.ts': {},
  'lib/function-host/child/serve.ts': { splitting: true, external: SHARED_WITH_FUNCTIONS },
  'lib/function-host/child/opentelemetry.ts': { external: SHARED_WITH_FUNCTIONS },
  // Only the platform compiles conditions and schedules. A copy of the kinds keeps the SDK in one file.
  'lib/sdk/index.ts': {
    external: ['@bufbuild/cel', 'croner'],
    plugins: [lazyLocales()],
    copies: ['lib/kinds/generated/index.ts'],
  },
  'lib/sdk/locales.ts': {},
  'lib/kinds/generated/index.ts': {},
  'lib/schemas/generated.ts': {},
};
/** The first two look for native code beside themselves. OpenTelemetry loads the third by `createRequire`. */
const NOT_BUNDLED = ['esbuild', 'msgpackr-extract', '@grpc/grpc-js'];
/** For the optional packages that a CommonJS library tries to load. */
const REQUIRE = "const require = (id) => process.getBuiltinModule('module').createRequire(import.meta.url)(id);";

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
function writeDeclarations(out) {
  const tsc = join(dirname(require.resolve('@typescript/native/package.json')), 'bin/tsc');
  const args = [tsc, '--project', 'tsconfig.build.json', '--outDir', out];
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
 * Gives the paths of all that went into the bundle.
 * @param {string} entry
 * @param {string} out
 */
async function bundle(entry, out) {
  const folder = dirname(entry);
  const { splitting, external = [], plugins = [], copies = [] } = ENTRIES[entry] ?? {};
  const shared = Object.keys(ENTRIES).filter((each) => !copies.includes(each));
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: [entry],
    outdir: join(out, folder),
    bundle: true,
    splitting,
    platform: 'node',
    format: 'esm',
    target: 'node22',
    // Unused code can be left out only of a library's ES modules.
    mainFields: ['module', 'main'],
    external: [...NOT_BUNDLED, ...external],
    // With `esbuildDetection`, undici leaves out its second, experimental parser, as it does inside Node.
    define: { __dirname: 'import.meta.dirname', esbuildDetection: '"bundled"' },
    // V8 keeps the text of every file. Names stay, for stack traces.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    legalComments: 'none',
    banner: { js: REQUIRE },
    plugins: [
      ...plugins,
      lazyBuiltins(),
      withoutHttp2(),
      asIfUnbundled(root, folder),
      importEntries(root, folder, shared),
    ],
    metafile: true,
    logLevel: 'warning',
  });
  return Object.keys(metafile.inputs);
}

const out = resolve(process.argv[2] ?? join(root, 'dist'));
empty(out);
if (process.argv[3] !== '--no-declarations') writeDeclarations(out);
for (const folder of ['lib', 'services']) {
  cpSync(join(root, folder), join(out, folder), { recursive: true, filter: isAsset });
}
const inputs = await Promise.all(Object.keys(ENTRIES).map((entry) => bundle(entry, out)));
writeFileSync(join(out, 'THIRD-PARTY-LICENSES'), licencesOf(root, inputs.flat()));
