import { messageOf, UserError } from '../../../lib/base/errors.ts';
import * as names from '../../../lib/deployment/names.ts';
import { AS_METADATA, expectInstalled, find } from '../../../lib/deployment/requests.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import type { KubeClient } from '../../../lib/kube/types.ts';
import { crdsOf } from '../crds.ts';
import type { ClusterFlags } from '../flags.ts';
import { onCluster } from './apply.ts';
import { checkCrdFlags, deployCrds, type CrdFlags } from './crds.ts';
import { loadForDeploy, releaseOf, type FunctionFlags } from './generate.ts';
import { roll } from './roll.ts';

export interface DeployFlags extends FunctionFlags, CrdFlags, ClusterFlags {
  timeout: number;
}

export async function deploy(paths: string[], flags: DeployFlags): Promise<void> {
  checkCrdFlags(flags);
  const functions = await loadForDeploy(paths, flags);
  const releases = functions.map((fn) => releaseOf(fn, flags));
  const crds = crdsOf(functions);
  await onCluster(flags, 'Deploying to', async (client) => {
    await expectInstalled(client);
    for (const { secretRef } of flags.envFrom ?? []) await expectSecret(client, secretRef.name);
    if (!flags.skipCrds) await deployCrds(client, crds, { force: flags.forceCrds });
    // One function's failure does not keep the others from their turn.
    const outcomes = await Promise.allSettled(releases.map((release) => roll(client, release, flags.timeout)));
    const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as Error] : []));
    const unexpected = errors.find((error) => !(error instanceof UserError));
    if (unexpected) throw unexpected;
    if (errors.length > 0) throw new UserError(errors.map(messageOf).join('\n'));
  });
}

async function expectSecret(client: KubeClient, name: string): Promise<void> {
  try {
    if (await find(client, `${names.CORE_PATH}/secrets/${name}`, AS_METADATA)) return;
  } catch (error) {
    // The platform will say, if it is missing.
    if (isApiError(error, 403)) return;
    throw error;
  }
  throw new UserError(`--env-from names the Secret ${name}, which is not in ${names.NAMESPACE}. Create it there.`);
}
