import { appendFileSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineFunction } from 'evenkeel';
import { Widget } from './widget.ts';

/** Writes to a journal and not to the API server, which would otherwise be what is measured. */
export default defineFunction({
  name: 'slow',
  for: Widget,
  async reconcile({ metadata }) {
    // The journal appears once every replica is at work, so start-up is not measured.
    while (!existsSync(process.env.JOURNAL!)) await sleep(20);
    const began = Date.now();
    await sleep(100);
    appendFileSync(process.env.JOURNAL!, `${metadata.name} ${process.ppid} ${began} ${Date.now()}\n`);
  },
});
