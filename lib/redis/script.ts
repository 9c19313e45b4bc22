import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Redis } from 'ioredis';
import { messageOf } from '../base/errors.ts';

/** `onSent` is called after each try. What it sends on the same connection is carried out after that try. */
export type Script = (redis: Redis, keys: string[], args: (string | number)[], onSent?: () => void) => Promise<unknown>;

/** Joins Lua files, helpers first, into one script. It is sent by digest, and in full when the server lacks it. */
export function loadScript(...files: URL[]): Script {
  const source = files.map((file) => readFileSync(file, 'utf8')).join('\n');
  const sha = hash('sha1', source);
  return (redis, keys, args, onSent) => {
    const send = (command: string, script: string): Promise<unknown> => {
      // Passed as one array: a large commit has more arguments than a JavaScript call can take.
      const reply = redis.call(command, [script, keys.length, ...keys, ...args]);
      onSent?.();
      return reply;
    };
    return send('evalsha', sha).catch((error: unknown) => {
      if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
      return send('eval', source);
    });
  };
}
