import { expect } from 'vitest';
import { assign } from '../../lib/replicas/leadership.ts';
import type { Instance } from './evenkeel.ts';
import { waitFor } from './wait.ts';

/** Waits until every source is live on the replica where it will stay. Until then, one may still change hands. */
export async function spread(instances: Instance[]): Promise<void> {
  await waitFor(async () => {
    const { sources, replicas } = (await (await fetch(`${instances[0]!.url}/api/v1/status`)).json()) as any;
    expect(replicas).toHaveLength(instances.length);
    const ids = (all: { id: string }[]): string[] => all.map(({ id }) => id);
    const leaders = assign(ids(sources), ids(replicas));
    expect(sources).toMatchObject(
      ids(sources).map((id) => ({ replica: leaders.get(id), state: 'live', synced: true })),
    );
    return sources.length > 0;
  });
}
