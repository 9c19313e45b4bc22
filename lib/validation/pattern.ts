import { createRequire } from 'node:module';
import { LRUCache } from 'lru-cache';
import type { RE2JS } from 're2js';

const require = createRequire(import.meta.url);
const compiled = new LRUCache<string, RE2JS>({ max: 500 });

/** A regular expression as Go reads it, which matches in linear time. The engine is loaded on first use. */
export function pattern(source: string): RE2JS {
  const found = compiled.get(source) ?? (require('re2js') as typeof import('re2js')).RE2JS.compile(source);
  compiled.set(source, found);
  return found;
}
