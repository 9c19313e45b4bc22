// How a command prints a message.
import { inspect } from 'node:util';
import { UserError } from '../../lib/base/errors.ts';
import { printableDocument, printableMessage } from '../../lib/base/printable.ts';

export const say = (message: string): void => console.log(printableMessage(message));

/** On standard error, so that it stays out of output that is piped. */
export const sayAside = (message: string): void => console.error(printableMessage(message));

/** Its message is lines that a command has laid out and made printable one by one, so each may start at the margin. */
export class LaidOutError extends UserError {}

/** Only a bug is shown with its stack. What the operating system has refused, such as a write to a full disk, is none. */
export function sayError(error: unknown): void {
  if (error instanceof LaidOutError) console.error(printableDocument(`error: ${error.message}`));
  else if (error instanceof UserError) sayAside(`error: ${error.message}`);
  else if (error instanceof Error && 'syscall' in error) {
    const fix = error.syscall === 'mkdtemp' ? '. Set TMPDIR to a folder that can be written' : '';
    sayAside(`error: ${error.message}${fix}`);
  } else sayAside(inspect(error));
}
