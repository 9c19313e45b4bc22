import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis } from '../../support/servers.ts';
import { median, type Scenario } from '../scenario.ts';

const DELAY_MS = 25;

/** Each round trip that an edit must wait for makes it later by the delay of Redis's answers. So that counts them. */
export default {
  title: ({ size }) => `round trips to Redis between an edit and its first write, over ${size(20, 3)} edits`,
  contenders: ['distributed'],
  targets: [{ figure: 'round trips', distributed: 3 }],
  async trial(contender, { rig, size }) {
    const count = size(20, 3);
    const { port } = (contender.redis = await startRedis());
    let delayMs = 0;
    const link = createServer({ noDelay: true }, (client) => {
      const redis = connect({ host: '127.0.0.1', port, noDelay: true });
      client.on('error', () => {}).pipe(redis.on('error', () => {}));
      redis.on('data', (chunk) => (delayMs ? setTimeout(() => client.write(chunk), delayMs) : client.write(chunk)));
    });
    await once(link.listen(0, '127.0.0.1'), 'listening');
    try {
      await rig.seed(count);
      await contender.start({ redisUrl: `redis://127.0.0.1:${(link.address() as AddressInfo).port}` });
      await contender.settle(count);
      const seen = await rig.sightings();
      const latency = async (): Promise<number> => {
        const times = [];
        for (let index = 0; index < count; index++) {
          const { message, sentAt } = await rig.edit(index);
          await contender.until(() => seen.has(message), 'the changed child');
          times.push(seen.get(message)! - sentAt);
          // Until all that follows the write is over.
          await sleep(50 + 12 * delayMs);
        }
        return median(times);
      };
      const direct = await latency();
      delayMs = DELAY_MS;
      const delayed = await latency();
      await rig.verify(count);
      await contender.stopReplicas();
      return { 'round trips': Math.round((delayed - direct) / DELAY_MS), 'later by, ms': delayed - direct };
    } finally {
      link.close();
    }
  },
} satisfies Scenario;
