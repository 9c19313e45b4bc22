import { readFileSync } from 'node:fs';
import { defineFunction } from 'evenkeel';
import { ConfigMap, Namespace } from 'evenkeel/kinds';

export default defineFunction({
  name: 'root-ca',
  for: Namespace,
  reads: [ConfigMap],
  async reconcile({ metadata }, ctx) {
    if (metadata.deletionTimestamp) return;
    await ctx.apply(ConfigMap, {
      metadata: { name: 'kube-root-ca.crt', namespace: metadata.name },
      data: { 'ca.crt': readFileSync(process.env.ROOT_CA_FILE!, 'utf8') },
    });
  },
});
