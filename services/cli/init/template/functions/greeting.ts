import { defineFunction, defineResource, z } from 'evenkeel';
import { ConfigMap } from 'evenkeel/kinds';

export const Greeting = defineResource({
  apiVersion: 'example.com/v1',
  kind: 'Greeting',
  spec: z.object({ who: z.string().default('world') }),
});

export default defineFunction({
  name: 'greeting',
  for: { resource: Greeting, changed: ['generation'] },
  owns: [ConfigMap],
  async reconcile(greeting, ctx) {
    const { name } = greeting.metadata;
    await ctx.apply(ConfigMap, { metadata: { name }, data: { message: `Hello, ${greeting.spec.who}!` } });
    await ctx.setCondition({ type: 'Ready', status: true, reason: 'Written' });
  },
});
