// Compiled by types.test.ts, and never run.
import { defineFunction, defineResource, parseQuantity, readiness, z } from 'evenkeel';
import { ConfigMap, Deployment, PersistentVolumeClaim, Pod } from 'evenkeel/kinds';

const Widget = defineResource({
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  spec: z.object({ size: z.union([z.int(), z.string()]) }),
});
const Plain = { apiVersion: 'example.com/v1', kind: 'Plain' } as const;

defineFunction({
  name: 'readiness',
  for: Widget,
  owns: [Deployment, ConfigMap, PersistentVolumeClaim],
  reads: [Plain, { resource: Pod, metadataOnly: true }],
  async reconcile(widget, ctx) {
    readiness(widget);
    readiness(await ctx.apply(ConfigMap, {}));
    readiness(await ctx.get(Plain, 'a'));
    readiness(await ctx.get(Pod, 'a'));
    (await ctx.list(Deployment)).map(readiness);

    const result = readiness(await ctx.apply(Deployment, {}));
    await ctx.setCondition({ type: 'Ready', status: result.ready, reason: 'Checked', message: result.message });
    if (result.ready) void (result.state satisfies 'ready');
    else void (result.state satisfies 'progressing' | 'failed' | 'terminating' | 'unknown');

    // @ts-expect-error -- the await is missing
    readiness(ctx.get(Deployment, 'a'));
    // @ts-expect-error -- a kind is not an object
    readiness(Deployment);
    // @ts-expect-error -- nor is a list
    readiness(await ctx.list(Deployment));

    void (parseQuantity(widget.spec.size) satisfies number);
    const claim = await ctx.get(PersistentVolumeClaim, 'a');
    parseQuantity(claim?.status?.capacity?.storage ?? 0);
    // @ts-expect-error -- the caller decides what an absent quantity means
    parseQuantity(claim?.status?.capacity?.storage);
  },
});
