import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { ifOrphaned } from '../../lib/control-plane/server-process.ts';

const OUTPUT_KEPT = 4000;

export interface Program {
  pid: number;
  /** `performance.now()` just before it was spawned. */
  launchedAt: number;
  /** When it printed its ready line, or undefined until then. */
  readyAt?: number;
  /** It has ended unasked. */
  died: boolean;
  lastOutput(): string;
  stop(signal: NodeJS.Signals): Promise<void>;
}

/** Unlike the tests' launcher, it does not parse the output, which would take CPU from what is being measured. */
export function launch(command: string[], env: Record<string, string>, ready: RegExp): Program {
  const launchedAt = performance.now();
  const child = spawn(command[0]!, command.slice(1), { env, stdio: ['ignore', 'pipe', 'pipe'] });
  child.once('exit', ifOrphaned('kill -9 "$1"', String(child.pid)));
  let output = '';
  const closed = once(child, 'close').then(() => (program.died = !child.killed));
  const program: Program = {
    pid: child.pid!,
    launchedAt,
    died: false,
    lastOutput: () => output,
    async stop(signal) {
      child.kill(signal);
      await closed;
    },
  };
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('latin1').on('data', (text: string) => {
      if (program.readyAt === undefined && ready.test(output + text)) program.readyAt = performance.now();
      output = (output + text).slice(-OUTPUT_KEPT);
    });
  }
  return program;
}
