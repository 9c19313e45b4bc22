import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Redis } from 'ioredis';
import { messageOf } from '../base/errors.ts';

export type Script = (redis: Redis, keys: string[], args: (string | number)[]) => Promise<unknown>;

/** Joins Lua files, helpers first, into one script. It is sent by digest, and in full when the server lacks it. */
export function loadScript(...files: URL[]): Script {
  const source = files.map((file) => readFileSync(file, 'utf8')).join('\n');
  const sha = hash('sha1', source);
  return (redis, keys, args) =>
    // Passed as one array: a large commit has more arguments than a JavaScript call can take.
    redis.call('evalsha', [sha, keys.length, ...keys, ...args]).catch((error: unknown) => {
      if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
      return redis.call('eval', [source, keys.length, ...keys, ...args]);
    });
}
