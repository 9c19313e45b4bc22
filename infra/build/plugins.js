// What esbuild must be told for the bundled package to behave as the source does.
import { readFile } from 'node:fs/promises';
import { createRequire, isBuiltin } from 'node:module';
import { dirname, join, relative, resolve, sep } from 'node:path';

/**
 * An import path from one folder to a file or folder.
 * @param {string} from
 * @param {string} to
 */
const pathBetween = (from, to) => `./${relative(from, to).replaceAll(sep, '/').replace(/\.ts$/, '.js')}`;

/**
 * The names that a file's import statements ask of a module. Nothing if one of them takes the module whole.
 * @param {string} source
 * @param {string} path
 */
function namesImported(source, path) {
  const from = `\\s*from\\s*['"]${path}['"]`;
  if (new RegExp(`\\*[\\s\\w$]*${from}`).test(source)) return undefined;
  const lists = [...source.matchAll(new RegExp(`\\{([^{}]*)\\}${from}`, 'g'))];
  return new Set(lists.flatMap(([, list = '']) => list.match(/(?<=(?:^|,)\s*)(?!default\b)[\w$]+/g) ?? []));
}

/**
 * The exports of one of Node's own modules that it does not load on demand.
 * @param {string} path
 */
function namesAtHand(path) {
  const all = Object.entries(Object.getOwnPropertyDescriptors(createRequire(import.meta.url)(path)));
  return all.flatMap(([name, { enumerable, get }]) => (enumerable && !get ? name : []));
}

/**
 * An `import` of one of Node's own modules reads every export, even those that Node loads only on demand. For
 * `node:http` that is all of `fetch`: 60 ms and 5 MiB. So the bundle reads only those that it names.
 * @returns {import('esbuild').Plugin}
 */
export function lazyBuiltins() {
  return {
    name: 'lazy-builtins',
    setup(build) {
      // A copy for each importer, since one that they shared would become a chunk.
      build.onResolve({ filter: /^[a-z]/ }, async ({ path, importer, kind }) => {
        if (!isBuiltin(path)) return undefined;
        let names;
        if (kind === 'import-statement') names = namesImported(await readFile(importer, 'utf8'), path);
        else if (kind === 'dynamic-import') names = namesAtHand(path);
        const suffix = `?${relative(build.initialOptions.absWorkingDir ?? '.', importer)}#${kind}`;
        return { path, suffix, namespace: 'builtin', sideEffects: false, pluginData: names };
      });
      build.onLoad({ filter: /^/, namespace: 'builtin' }, ({ path, pluginData: names }) => {
        const whole = `process.getBuiltinModule(${JSON.stringify(path)})`;
        if (!names) return { contents: `module.exports = ${whole};` };
        const named = [...names].map((name) => `export const ${name} = /* @__PURE__ */ (() => all.${name})();`);
        return { contents: `const all = ${whole}; export default all; ${named.join('')}` };
      });
    },
  };
}

/**
 * Our pools speak only HTTP/1.1, and undici would load all of `node:http2` for nothing.
 * @returns {import('esbuild').Plugin}
 */
export function withoutHttp2() {
  return {
    name: 'without-http2',
    setup(build) {
      build.onLoad({ filter: /undici.lib.dispatcher.client-h2\.js$/ }, () => ({
        contents: "module.exports = () => { throw new Error('HTTP/2 is left out of this build'); };",
      }));
    },
  };
}

/**
 * Zod's messages in other languages are half of the SDK's text, which every function's process would hold. Each of
 * `z.locales` becomes a function that first loads them from the bundle of `lib/sdk/locales.ts`.
 * @returns {import('esbuild').Plugin}
 */
export function lazyLocales() {
  return {
    name: 'lazy-locales',
    setup(build) {
      build.onLoad({ filter: /zod.v4.locales.index\.js$/ }, async () => {
        const names = Object.keys(await import('zod/v4/locales/index.js'));
        const load =
          "const load = () => process.getBuiltinModule('module').createRequire(import.meta.url)('./locales.js');";
        return { contents: load + names.map((name) => `export const ${name} = () => load().${name}();`).join('') };
      });
    },
  };
}

const OWN_LOCATION = { 'import.meta.url': '__ownUrl', 'import.meta.dirname': '__ownFolder' };
const PACKAGE_IMPORT = /\bimport\("[^."][^"]*"\)/g;

/**
 * Mends two things in our own files. Each gets the `import.meta.url` and `import.meta.dirname` that it would have if
 * it were compiled by itself, so that it finds its assets and the other entries. And `import()` of a CommonJS package
 * gives its exports by name, as Node does, where esbuild's chunk has only `default`.
 * @param {string} root
 * @param {string} folder Where the bundle and its chunks go, relative to `root`.
 * @returns {import('esbuild').Plugin}
 */
export function asIfUnbundled(root, folder) {
  return {
    name: 'as-if-unbundled',
    setup(build) {
      build.onLoad({ filter: /\.ts$/, namespace: 'file' }, async ({ path }) => {
        const source = await readFile(path, 'utf8');
        if (!/\bimport[.(]/.test(source)) return undefined;
        const [file, parent] = [path, dirname(path)].map((to) => JSON.stringify(pathBetween(join(root, folder), to)));
        const banner = `
          const __ownUrl = /* @__PURE__ */ (() => new URL(${file}, import.meta.url).href)();
          const __ownFolder = /* @__PURE__ */ (() => process.getBuiltinModule('path').join(import.meta.dirname, ${parent}))();`;
        const { code } = await build.esbuild.transform(source, { loader: 'ts', define: OWN_LOCATION, banner });
        const contents = code.replace(PACKAGE_IMPORT, '$&.then((all) => ({ ...all.default, ...all }))');
        return { contents, loader: 'js' };
      });
    },
  };
}

/**
 * One entry imports another's bundle, and has no copy of it. So all have the same `z` and `ApiError` as a function.
 * @param {string} root
 * @param {string} folder Where the bundle and its chunks go, relative to `root`.
 * @param {string[]} entries Relative to `root`.
 * @returns {import('esbuild').Plugin}
 */
export function importEntries(root, folder, entries) {
  const files = new Set(entries.map((entry) => join(root, entry)));
  return {
    name: 'import-entries',
    setup(build) {
      build.onResolve({ filter: /^\..*\.ts$/ }, ({ path, resolveDir, kind }) => {
        const file = resolve(resolveDir, path);
        if (kind === 'entry-point' || !files.has(file)) return undefined;
        return { path: pathBetween(join(root, folder), file), external: true };
      });
    },
  };
}
