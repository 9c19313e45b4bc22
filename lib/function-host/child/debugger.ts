import { once } from 'node:events';
import { open } from 'node:inspector';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** Whoever reaches a debugger's port can run any code, so it is never opened to other machines. */
const HOST = '127.0.0.1';
/** After a reload, the process of the earlier code holds the port for a moment. */
const WAIT_MS = 3000;
const POLL_MS = 100;

async function isFree(port: number): Promise<boolean> {
  const server = createServer().listen(port, HOST);
  const free = await once(server, 'listening').then(Boolean, () => false);
  if (free) await once(server.close(), 'close');
  return free;
}

/** Takes a debugger on this port, or on any if it stays in use. Node prints the address, which reaches the log. */
export async function openDebugger(port: number): Promise<void> {
  for (let waited = 0; waited < WAIT_MS; waited += POLL_MS) {
    if (await isFree(port)) return void open(port, HOST);
    await sleep(POLL_MS);
  }
  open(0, HOST);
}
