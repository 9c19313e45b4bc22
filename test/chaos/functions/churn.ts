import { defineFunction } from 'evenkeel';
import { ConfigMap, ServiceAccount } from 'evenkeel/kinds';

/** Leaves every kind of trace for a key: dependencies under its own names, and for some a write, a timer or a failure. */
export default defineFunction({
  name: 'churn',
  for: ConfigMap,
  owns: [ServiceAccount],
  async reconcile(object, ctx) {
    const { name, uid } = object.metadata;
    await ctx.get(ServiceAccount, name);
    await ctx.list(ServiceAccount, { labelSelector: `of=${uid}` });
    const turn = Number(object.data?.n) % 10;
    if (turn === 0) await ctx.patch(ConfigMap, object, { metadata: { annotations: { seen: 'yes' } } });
    if (turn === 1 && ctx.attempt === 1) throw new Error('a first attempt that fails');
    ctx.log.info('seen');
    return turn === 2 ? { requeueAfter: '24h' } : undefined;
  },
});
