import { Socket } from 'node:net';
import { Channel } from '../channel.ts';
import type { FromChild, ToChild } from '../protocol.ts';

export type Link = Channel<ToChild, FromChild>;

/** Beyond this, what can be spared (log lines and spans) is dropped. */
export const MAX_BACKLOG = 8 * 1024 * 1024;

/** Connects to the runner, and ties the life of this process to it. */
export function connect(onMessage: (message: ToChild) => void): Link {
  const socket = new Socket({ fd: 3, readable: true, writable: true });
  const link: Link = new Channel(socket, onMessage, () => process.exit(1));
  socket.on('close', () => process.exit(1));
  process.on('exit', () => link.flush());
  process.on('SIGTERM', () => {
    // A function that listens too gets to close what it holds; the process ends when nothing is left.
    if (process.listenerCount('SIGTERM') > 1) socket.unref();
    else process.exit(143);
  });
  return link;
}
