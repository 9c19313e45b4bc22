import type { Arguments } from '../../../lib/function-host/ctx-arguments.ts';
import { TerminalError } from '../../../lib/sdk/terminal-error.ts';
import { topicDependency } from '../../../lib/store/outside.ts';
import type { Call } from '../run.ts';

/** `ctx.dependOn` and `ctx.limit`. */

const MAX_TOPICS = 10_000;

/** Why a run that waits for a turn is cut short. It counts no failure, and runs again wherever its function serves. */
export const NOT_WAITING = 'it was waiting for a limit, and this replica has stopped taking its keys';

export async function dependOn({ scope, lock, dependencies }: Call, topic: string): Promise<void> {
  const dependency = topicDependency(scope.manifest.name, topic);
  const topics = (dependencies.topics ??= new Set());
  if (!topics.has(dependency.viewTag) && topics.size >= MAX_TOPICS) {
    throw new TerminalError(`ctx.dependOn: a run may depend on at most ${MAX_TOPICS} topics. Use broader ones.`);
  }
  topics.add(dependency.viewTag);
  dependencies.add(dependency.source, dependency.viewTag);
  await lock.use((id) => scope.store.announce(id, { source: dependency.source, viewTags: [dependency.viewTag] }));
}

/** Gives the time of the turn. The function's process does the waiting. */
export async function limit(call: Call, { name, intervalMs }: Arguments['limit']): Promise<number> {
  const { scope, lock, limitWaits, traceparent: parent } = call;
  // A function that is being planned can call no other system.
  if (scope.dryRun?.allowNetwork === false) return scope.clock.now();
  limitWaits.ask(name);
  const turn = await lock.use((id) => scope.store.reserveTurn(id, name, intervalMs));
  const waitMs = Math.ceil(turn.waitMs);
  const shown = call.redactor.text(name);
  const attributes = { 'evenkeel.limit': shown, 'evenkeel.limit.wait_ms': waitMs };
  const span = parent ? scope.telemetry.span('limit wait', { parent, attributes }) : undefined;
  const at = limitWaits.add(shown, { ...turn, waitMs }, span);
  if (waitMs > 0 && !scope.serving) lock.end(NOT_WAITING);
  return at;
}
