// A worker in its own process, to be killed or frozen. It keeps each job until the lock is lost, then resolves nothing.
import { BullQueue } from '../../lib/queue/bullmq.ts';
import { openRedis } from '../../lib/redis/server.ts';
import { silentLog as log } from '../../lib/base/log.ts';

const [url = '', prefix = '', lockMs] = process.argv.slice(2);
const queue = new BullQueue(await openRedis({ url, prefix, log }), { log, lockMs: Number(lockMs) });
const worker = queue.work('fn', 1, async (job) => {
  process.once('SIGCONT', () => process.send!(`thawed, held: ${job.held()}`));
  process.send!('started');
  await new Promise<void>((resolve) => job.onLost(resolve));
  void worker.close().then(() => process.send!('lost and closed'));
  return undefined;
});
process.on('disconnect', () => process.exit());
