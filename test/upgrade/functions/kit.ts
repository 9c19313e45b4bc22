// The release that the upgrade starts from deploys this function, so it may use nothing that is newer.
import { defineFunction, defineResource, z } from 'evenkeel';
import { ConfigMap, Deployment, Secret } from 'evenkeel/kinds';

export const Kit = defineResource({
  apiVersion: 'upgrade.example.com/v1',
  kind: 'Kit',
  /** `poke` reaches no child. A change to it only makes the function run. */
  spec: z.object({ parts: z.array(z.string()), fields: z.record(z.string(), z.string()), poke: z.int().optional() }),
  status: z.object({ observedGeneration: z.int().optional() }),
});

/** Each part is a ConfigMap, a Secret and a Deployment, which all hold the Kit's fields. */
export default defineFunction({
  name: 'kit',
  for: { resource: Kit, changed: ['generation'] },
  owns: [ConfigMap, Secret, Deployment],
  async reconcile({ metadata: { name, generation }, spec: { parts, fields } }, ctx) {
    const encoded = Object.fromEntries(Object.entries(fields).map(([field, value]) => [field, btoa(value)]));
    for (const part of parts) {
      const metadata = { name: `${name}-${part}` };
      const labels = { app: metadata.name };
      const template = {
        metadata: { labels, annotations: fields },
        spec: { containers: [{ name: 'main', image: 'example.com/main' }] },
      };
      await ctx.apply(ConfigMap, { metadata, data: fields });
      await ctx.apply(Secret, { metadata, data: encoded });
      await ctx.apply(Deployment, { metadata, spec: { replicas: 2, selector: { matchLabels: labels }, template } });
    }
    await ctx.prune();
    await ctx.patchStatus({ observedGeneration: generation });
  },
});
