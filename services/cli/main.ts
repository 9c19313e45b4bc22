// The entry of the command. It imports nothing of ours before it has made imports quick.
import { enableCompileCache, registerHooks } from 'node:module';

const folder = new URL('.', import.meta.url).href;

enableCompileCache();
// The build's chunks import each other some thousand times, and each time Node would search the disk: a tenth of a launch.
registerHooks({
  resolve(specifier, context, next) {
    const isChunk = specifier.startsWith('./chunk-') && context.parentURL?.replace(/[^/]+$/, '') === folder;
    return isChunk
      ? { url: folder + specifier.slice(2), format: 'module', shortCircuit: true }
      : next(specifier, context);
  },
});
await import('./execute.ts');
