import { readFile } from 'node:fs/promises';
import { dirname, extname } from 'node:path';
import type { Loader, Plugin, PluginBuild } from 'esbuild';
import { pathFrom } from './bundle-plugins.ts';

/** The build's `define`. A CommonJS file cannot say `import.meta` itself, or esbuild would take it for an ES module. */
export const ENTRY_LOCATION = {
  __dirname: 'import.meta.dirname',
  __filename: 'import.meta.filename',
  __entryFolder: 'import.meta.dirname',
};

const IMPORT_META = /import\.meta\.(url|dirname|filename)/;
const COMMON_JS = /__dirname|__filename|require\.resolve/;

interface File {
  path: string;
  loader: Loader;
  esbuild: PluginBuild['esbuild'];
  entry: string;
}

/**
 * Gives each bundled file its own `import.meta`, `__dirname`, `__filename` and `require.resolve`, which would otherwise
 * be the entry's. A file that needs none is left alone, since any change to a bundle runs every key again.
 */
export function ownLocationPlugin(entry: string): Plugin {
  return {
    name: 'own-location',
    setup({ onLoad, esbuild }) {
      onLoad({ filter: /\.([cm]?[jt]s|[jt]sx)$/ }, async ({ path }) => {
        if (path === entry) return undefined;
        const source = await readFile(path, 'utf8');
        const file = { path, loader: extname(path).replace(/^\.[cm]?/, '') as Loader, esbuild, entry };
        try {
          const used = COMMON_JS.test(source) ? await commonJsNames(source, file) : [];
          const contents = used.length > 0 ? withDeclarations(source, used, file) : source;
          const meta = IMPORT_META.test(source) && !/\.c[jt]s$/.test(path);
          const resolves = used.includes('require.resolve');
          if (meta || resolves) return await withReplacements(contents, { meta, resolves }, file);
          return used.length > 0 ? { contents, loader: file.loader } : undefined;
        } catch {
          // The build itself reports the syntax error, with its place.
          return undefined;
        }
      });
    },
  };
}

/** Those that the file uses without declaring them, and that would differ from the entry's. */
async function commonJsNames(source: string, { path, loader, esbuild, entry }: File): Promise<string[]> {
  const names = dirname(path) === dirname(entry) ? ['__filename'] : ['__filename', '__dirname', 'require.resolve'];
  const define = Object.fromEntries(names.map((name, index) => [name, `__usesLocation${index}`]));
  const { code } = await esbuild.transform(source, { loader, define });
  return names.filter((name) => code.includes(define[name]!));
}

function withDeclarations(source: string, used: string[], { path, entry }: File): string {
  const own = (target: string): string =>
    `globalThis.process.getBuiltinModule('node:path').join(__entryFolder, ${JSON.stringify(pathFrom(entry, target))})`;
  const declarations: Record<string, string> = {
    __filename: `var __filename = ${own(path)};`,
    __dirname: `var __dirname = ${own(dirname(path))};`,
    'require.resolve': `var __ownResolve = globalThis.process.getBuiltinModule('node:module').createRequire(${own(path)}).resolve;`,
  };
  // On the first line, so that line numbers stay. A `#!` is allowed only at the very start, and becomes a comment.
  return used.map((name) => declarations[name]).join('') + source.replace(/^\ufeff?#!/, '//');
}

/** For the names that cannot be declared. */
async function withReplacements(
  source: string,
  { meta, resolves }: { meta: boolean; resolves: boolean },
  { path, loader, esbuild, entry }: File,
): Promise<{ contents: string; loader: Loader }> {
  const banner = [
    "import * as __path from 'node:path'; import * as __url from 'node:url';",
    `const __ownFile = __path.join(import.meta.dirname, ${JSON.stringify(pathFrom(entry, path))});`,
    'const __ownFolder = __path.dirname(__ownFile), __ownUrl = __url.pathToFileURL(__ownFile).href;',
  ].join(' ');
  const { code } = await esbuild.transform(source, {
    loader,
    jsx: 'preserve',
    sourcefile: path,
    sourcemap: 'inline',
    ...(meta && { banner }),
    define: {
      ...(meta && {
        'import.meta.url': '__ownUrl',
        'import.meta.dirname': '__ownFolder',
        'import.meta.filename': '__ownFile',
      }),
      ...(resolves && { 'require.resolve': '__ownResolve' }),
    },
  });
  return { contents: code, loader: loader.endsWith('x') ? 'jsx' : 'js' };
}
