import { expect, test } from 'vitest';
import { RunContext, settleCall } from './context.ts';

test('a wait for a limit ends with its run, so that a turn which was given back is not used', async () => {
  const sent = Promise.withResolvers<string>();
  const run = new RunContext({ sendLine: sent.resolve } as any, { run: 1, attempt: 1 } as any, false);
  const waiting = (run.ctx as any).limit('api', '1/h');
  settleCall({ type: 'reply', call: JSON.parse(await sent.promise).call, value: Date.now() + 3_600_000 });
  run.end();
  await expect(waiting).rejects.toThrow('ctx.limit was refused: the run has ended');
});
