import { defineFunction, defineResource, z } from 'evenkeel';
import { ConfigMap, Secret } from 'evenkeel/kinds';

export const Widget = defineResource({
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  spec: z.object({ message: z.string(), tokenSecret: z.string().optional() }),
  status: z.object({ observedGeneration: z.int().optional() }),
});

export default defineFunction({
  name: 'widget',
  for: { resource: Widget, changed: ['generation'] },
  owns: [ConfigMap],
  reads: [Secret],
  async reconcile(widget, ctx) {
    const { message, tokenSecret } = widget.spec;
    if (tokenSecret && !(await ctx.get(Secret, tokenSecret))) return; // runs again when it appears
    await ctx.apply(ConfigMap, { metadata: { name: widget.metadata.name }, data: { message } });
    await ctx.patchStatus({ observedGeneration: widget.metadata.generation });
  },
});
