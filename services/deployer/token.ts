import { systemClock, type Clock } from '../../lib/base/clock.ts';
import { accountOf, CORE_PATH } from '../../lib/deployment/names.ts';
import { Renewable, type Expiring } from '../../lib/kube/credentials/renewable.ts';
import type { KubeClient } from '../../lib/kube/types.ts';

/** The shortest that the API server grants. */
const LIFETIME_SECONDS = 600;

export async function requestToken(client: KubeClient, name: string): Promise<string> {
  const { status } = await client.request<{ status: { token: string } }>({
    method: 'POST',
    path: `${CORE_PATH}/serviceaccounts/${accountOf(name)}/token`,
    body: { spec: { expirationSeconds: LIFETIME_SECONDS } },
  });
  return status.token;
}

/** A client that acts as the function's ServiceAccount. It gets a token on demand, and uses it for half its life. */
export function clientOf(client: KubeClient, name: string, clock: Clock = systemClock): KubeClient {
  let current: (Expiring & { token: string }) | undefined;
  const tokens = new Renewable(async () => {
    const expiresAt = clock.now() + (LIFETIME_SECONDS * 1000) / 2;
    return (current = { token: await requestToken(client, name), expiresAt });
  }, clock);
  return client.withToken(async (stale) => {
    if (stale && current) tokens.refused(current);
    return (await tokens.get()).token;
  });
}
