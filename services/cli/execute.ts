import { CommanderError } from 'commander';
import { UserError } from '../../lib/base/errors.ts';
import { createProgram } from './program.ts';
import { sayError } from './say.ts';

const program = createProgram();

// An empty variable, as Compose and Helm leave them, means that the flag is not given.
for (const [name, value] of Object.entries(process.env)) {
  if (name.startsWith('EVENKEEL_') && value === '') delete process.env[name];
}
// A reader such as `head` may close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE') return;
  sayError(error);
  process.exit(1);
});
// There is nowhere left to tell of this one.
process.stderr.on('error', () => {});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else {
    sayError(error);
    process.exitCode = error instanceof UserError ? 2 : 1;
  }
}
// The command is over: a connection that is slow to close must not keep the process.
setTimeout(() => process.stdout.write('', () => process.exit()), 250).unref();
// Nor must a log that nobody reads. Other output, such as YAML for a pager, is waited for.
if (['run', 'dev', 'serve'].includes(program.args[0] ?? '')) setTimeout(() => process.exit(), 5000).unref();
