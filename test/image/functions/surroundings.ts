import { execSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineFunction } from 'evenkeel';
import { ConfigMap, ServiceAccount } from 'evenkeel/kinds';

/** Starts a background command, and writes down what became of it and what the container is like. */
export default defineFunction({
  name: 'surroundings',
  for: { resource: ServiceAccount, labelSelector: 'surroundings=wanted' },
  owns: [ConfigMap],
  async reconcile({ metadata: { name } }, ctx) {
    const orphan = `/proc/${execSync('sleep 0.2 >/dev/null 2>&1 & echo $!', { encoding: 'utf8' }).trim()}`;
    for (let tries = 0; tries < 100 && existsSync(orphan); tries++) await sleep(100);
    const data = {
      user: `${process.getuid!()}:${process.getgid!()}`,
      root: /^\S+ \/ \S+ (r[ow])/m.exec(readFileSync('/proc/mounts', 'utf8'))![1]!,
      first: readFileSync('/proc/1/cmdline', 'utf8').replaceAll('\0', ' '),
      orphan: existsSync(orphan) ? /^State:\s*(.*)/m.exec(readFileSync(`${orphan}/status`, 'utf8'))![1]! : 'gone',
    };
    await ctx.apply(ConfigMap, { metadata: { name }, data });
  },
});
