// The entry of a function process. It imports nothing of ours before the compile cache is on.
import { enableCompileCache } from 'node:module';

enableCompileCache();
await import('./serve.ts');
