import { defineFunction } from 'evenkeel';
import { ConfigMap } from 'evenkeel/kinds';

/** It writes nothing, and fails on an object that did not arrive whole. */
export default defineFunction({
  name: 'sizes',
  for: { resource: ConfigMap, namespaces: ['bench'] },
  reconcile({ data }) {
    if (data?.text?.length !== 200_000) throw new Error('not whole');
  },
});
