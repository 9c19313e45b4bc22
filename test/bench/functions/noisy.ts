import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineFunction } from 'evenkeel';
import { ConfigMap, Namespace } from 'evenkeel/kinds';
import { widgetFunction } from './widget.ts';

const many = (count: number, call: (n: number) => Promise<unknown>) =>
  Promise.all(Array.from({ length: count }, (_, n) => call(n)));
const loud = (n: number, text = String(Math.random())) => ({
  metadata: { name: `noise-${n}`, namespace: 'ca-noise' },
  data: { text },
});

/** Each is repeated without a pause. */
const NOISES: Record<string, (ctx: any) => unknown> = {
  applies: (ctx) => many(500, (n) => ctx.apply(ConfigMap, loud(n))),
  'live gets': (ctx) => many(2000, () => ctx.get(Namespace, 'default', { live: true })),
  lists: (ctx) => many(200, () => ctx.list(ConfigMap)),
  'log lines': (ctx) => many(50_000, async (n) => ctx.log.info('noise', { n })),
  'printed lines': () => many(50_000, async (n) => console.log('noise', n)),
  'huge arguments': (ctx) => ctx.apply(ConfigMap, loud(0, 'x'.repeat(200_000_000))).catch(() => {}),
};

const chosen = (): string => (existsSync(process.env.NOISE!) ? readFileSync(process.env.NOISE!, 'utf8') : '');

export default [
  widgetFunction('widget'),
  defineFunction({
    name: 'noisy',
    for: { resource: Namespace, fieldSelector: 'metadata.name=ca-noise' },
    reads: [ConfigMap],
    timeout: '1h',
    async reconcile(_, ctx) {
      for (let noise; (noise = chosen()) in NOISES; await sleep(0)) await NOISES[noise]!(ctx);
    },
  }),
];
