import { conditionOf } from '../../../lib/deployment/format.ts';
import { functionPath } from '../../../lib/deployment/names.ts';
import { UserError } from '../../../lib/base/errors.ts';
import type { KubeClient } from '../../../lib/kube/types.ts';
import { isPaused, PAUSED_ANNOTATION } from '../../../lib/manifest/paused.ts';
import type { ClusterFlags } from '../flags.ts';
import { onCluster, say } from './apply.ts';
import { awaitFunction, expectFunction, type Sighting } from './await.ts';

export interface PauseFlags extends ClusterFlags {
  timeout: number;
}

const NO_ANSWER =
  'the annotation is changed, but no runner has answered. Check that `evenkeel serve` is running against this cluster, and is as new as this command.';

/** Sets or removes the annotation, and waits for the condition `Paused` to follow. */
async function setPaused(client: KubeClient, name: string, paused: boolean, timeoutMs: number): Promise<void> {
  // No apply: `deploy` would then own the annotation, and remove it.
  await client.request({
    method: 'PATCH',
    path: functionPath(name),
    query: { fieldManager: 'evenkeel-pause' },
    headers: { 'content-type': 'application/merge-patch+json' },
    body: { metadata: { annotations: { [PAUSED_ANNOTATION]: paused ? 'true' : null } } },
  });
  const describe = ({ fn }: Sighting): string => (paused && conditionOf(fn, 'Paused')?.message) || NO_ANSWER;
  await awaitFunction(client, name, { timeoutMs, goal: paused ? 'paused' : 'resumed', describe }, ({ fn }) => {
    if (!fn || isPaused(fn) !== paused) {
      throw new UserError(
        `Function "${name}" was ${paused ? 'resumed' : 'paused'} or removed by somebody else meanwhile.`,
      );
    }
    return conditionOf(fn, 'Paused')?.status === (paused ? 'True' : undefined);
  });
}

export function pause(name: string, flags: PauseFlags): Promise<void> {
  return onCluster(flags, 'Pausing on', async (client) => {
    await expectFunction(client, name);
    await setPaused(client, name, true, flags.timeout);
    say(
      `${name}: paused, and no run is in flight. \`evenkeel resume ${name}\` runs the keys that are woken meanwhile.`,
    );
  });
}

export function resume(name: string, flags: PauseFlags): Promise<void> {
  return onCluster(flags, 'Resuming on', async (client) => {
    if (!isPaused(await expectFunction(client, name))) return say(`${name}: is not paused`);
    await setPaused(client, name, false, flags.timeout);
    say(`${name}: resumed`);
  });
}
