import { jetstreamManager, type JetStreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { Redis } from 'ioredis';

/** Looks into a test's Redis and NATS with plain clients, each on a connection of its own. */

async function withRedis<T>(url: string, use: (redis: Redis) => Promise<T>): Promise<T> {
  const redis = new Redis(url, { retryStrategy: () => null, replyMapping: 'legacy' }).on('error', () => {});
  try {
    return await use(redis);
  } finally {
    redis.disconnect();
  }
}

export function redisCommand(url: string, command: string, ...args: (string | number)[]): Promise<any> {
  return withRedis(url, (redis) => redis.call(command, ...args));
}

export async function redisMemory(url: string): Promise<number> {
  return Number(/used_memory:(\d+)/.exec(await redisCommand(url, 'INFO', 'memory'))![1]);
}

const COUNTS: Record<string, string> = { hash: 'HLEN', set: 'SCARD', zset: 'ZCARD', list: 'LLEN', stream: 'XLEN' };

/** How many entries each of an installation's keys has. */
export function redisEntries(url: string, prefix: string): Promise<Record<string, number>> {
  return withRedis(url, async (redis) => {
    const counted = (await redis.keys(`{${prefix}:*`)).map(async (key) => {
      const command = COUNTS[await redis.type(key)];
      return [key, command ? Number(await redis.call(command, key)) : 1];
    });
    return Object.fromEntries(await Promise.all(counted));
  });
}

export async function withJetStream<T>(url: string, use: (manager: JetStreamManager) => Promise<T>): Promise<T> {
  const connection = await connect({ servers: url });
  try {
    return await use(await jetstreamManager(connection));
  } finally {
    await connection.close();
  }
}

/** An installation's streams, with what each holds. */
export function natsStreams(url: string, prefix: string): Promise<{ name: string; messages: number; bytes: number }[]> {
  return withJetStream(url, async ({ streams }) =>
    (await streams.list().next())
      .filter(({ config }) => config.name.startsWith(`${prefix}_`))
      .map(({ config, state }) => ({ name: config.name, messages: state.messages, bytes: state.bytes })),
  );
}
