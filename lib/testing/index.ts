/// <reference lib="esnext.disposable" preserve="true" />
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseDuration } from '../base/duration.ts';
import { messageOf, UserError } from '../base/errors.ts';
import { expectOptions } from '../manifest/expect.ts';
import { createTestClient, type TestClient } from './client.ts';
import { startControllers, startControlPlane } from '../control-plane/control-plane.ts';
import type { CheckOptions, CheckParts } from './faults/index.ts';
import type { Listener, Scenario } from './faults/play.ts';
import { startInstance, type Instance, type LogLine } from './instance.ts';
import { inTime, poll, type Truthy } from './poll.ts';
import { findControllerManager } from '../control-plane/controller-manager.ts';
import { applySeeds, readSeeds, type Seed } from './seed.ts';
import { assertQuiet, assertSettled, watchedKinds } from './settled.ts';

export { admit } from './admit.ts';
export { checkRoundTrip } from './round-trip.ts';
export { runOnce } from './run-once.ts';
export { validateObject } from './validate-object.ts';
export type { LogLine };

export interface TestClusterOptions {
  /** Variables for the functions, on top of this process's own. */
  env?: Record<string, string>;
  /** What the cluster starts with: objects, YAML files of them, or `defineResource` results for their CRDs. */
  objects?: readonly Seed[];
  /** How long `waitFor` and `settled` wait. Default: `'30s'`. */
  timeout?: string;
}

export interface TestCluster extends TestClient, AsyncDisposable {
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  /** The latest 10,000 lines, oldest first. */
  readonly logs: readonly LogLine[];
  /** Calls `check` until it gives a truthy value without throwing, and gives that value. */
  waitFor<T>(check: () => T | Promise<T>, options?: { timeout?: string }): Promise<Truthy<T>>;
  /** Waits until the functions have seen every change, have nothing left to run, and have no failing key. */
  settled(options?: { timeout?: string }): Promise<void>;
  /** Where a trigger takes requests, which must be signed as its real sender's are. */
  triggerUrl(functionName: string, trigger: string): string;
  /** As `evenkeel trigger`: wakes one key, the keys that depend on a topic, or every key. Gives how many it queued. */
  trigger(functionName: string, which?: { key?: string; topic?: string }): Promise<number>;
  /**
   * Plays the scenario with no fault, and then under crashes, missed states, stale views and early deletions. It rejects
   * with each difference in how things end. It needs the cluster to itself, and removes what is made while it runs.
   */
  checkFaults(scenario: Scenario, options?: CheckOptions): Promise<{ trials: number }>;
  /** Stops every process and removes their data. */
  stop(): Promise<void>;
}

const ANSWER = 'Evenkeel to answer';

type Location = string | URL;

function pathsOf(functions: Location | readonly Location[]): string[] {
  const given: unknown[] = [functions].flat();
  if (given.length === 0 || !given.every((each) => typeof each === 'string' || each instanceof URL)) {
    throw new UserError(
      "Functions run in their own process, so name their files or folders: startTestCluster(new URL('./my-function.ts', import.meta.url)).",
    );
  }
  return given.map((each) => (each instanceof URL || each.startsWith('file:') ? fileURLToPath(each) : resolve(each)));
}

async function withLog<T>(instance: Instance, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    throw new Error(`${messageOf(error)}\n\nThe log ends with:\n${instance.tail()}`, { cause: error });
  }
}

/** Runs the functions in these files or folders on a throwaway API server with garbage collection. */
export async function startTestCluster(
  functions: Location | readonly Location[],
  options: TestClusterOptions = {},
): Promise<TestCluster> {
  expectOptions(options, "startTestCluster's second argument", ['env', 'objects', 'timeout']);
  const paths = pathsOf(functions);
  const timeoutMs = parseDuration(options.timeout ?? '30s', 'timeout');
  const limit = (timeout?: string): number => (timeout === undefined ? timeoutMs : parseDuration(timeout, 'timeout'));
  const seeds = await readSeeds(options.objects ?? []);

  const cleanups: (() => Promise<void>)[] = [];
  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> =>
    (stopped ??= cleanups.reduceRight((earlier, cleanup) => earlier.finally(cleanup), Promise.resolve()));

  try {
    const manager = await findControllerManager((message) => console.warn(message));
    const plane = await startControlPlane();
    cleanups.push(() => plane.stop());
    const { kubeconfig } = plane;
    const { connect } = await import('../kube/connect.ts');
    const kube = await connect({ kubeconfig, env: {} });
    cleanups.push(() => kube.close());
    let listener: Listener | undefined;
    const client = createTestClient(kube, (...request) => listener?.onRequest(...request));

    const ofOwnKinds = await applySeeds(client, seeds);
    const instance = startInstance(paths, kubeconfig, { ...process.env, ...options.env });
    cleanups.push(() => instance.stop());
    const url = await withLog(instance, instance.ready());
    const [stray] = await applySeeds(client, ofOwnKinds);
    if (stray)
      throw new UserError(
        `${stray.kind} (${stray.apiVersion}) is not installed. Correct its apiVersion, or add its CRD to \`objects\`.`,
      );

    // Last, because the garbage collector looks for new kinds only twice a minute.
    const controllers = manager === undefined ? undefined : await startControllers(manager, kubeconfig);
    if (controllers) cleanups.push(() => controllers.kill());

    const wait = <T>(check: () => T | Promise<T>, what: string, timeout?: string): Promise<Truthy<T>> =>
      withLog(
        instance,
        poll(() => (instance.checkAlive(), check()), what, limit(timeout)),
      );
    const commandWithin =
      (timeout?: string): Instance['command'] =>
      (name, ...args) =>
        withLog(instance, inTime(instance.command(name, ...args), ANSWER, limit(timeout)));
    const hasCollector = controllers !== undefined;
    const checkParts: CheckParts = {
      kube,
      hasCollector,
      wait,
      command: commandWithin(),
      quiet: (heldKind) => wait(() => assertQuiet(url, kube, { hasCollector, heldKind }), 'the functions to settle'),
      watchedKinds: () => wait(() => watchedKinds(url), ANSWER),
      listen: (next) => void (listener = next),
    };
    let lastCheck: Promise<unknown> = Promise.resolve();
    return {
      ...client,
      kubeconfig,
      logs: instance.logs,
      waitFor: async (check, { timeout } = {}) => wait(() => (listener?.onWait(), check()), String(check), timeout),
      async settled({ timeout } = {}) {
        const check = (): Promise<unknown> => {
          listener?.onWait();
          // A watch that a trial holds back never catches up.
          const heldKind = listener?.held?.kind;
          return heldKind ? assertQuiet(url, kube, { hasCollector, heldKind }) : assertSettled(url, kube, hasCollector);
        };
        const command = commandWithin(timeout);
        try {
          // Slow keys that poll would otherwise never all be at rest at once.
          await command('holdTimers');
          await wait(check, 'the functions to settle', timeout);
        } catch (error) {
          // The process may hang, and waiting for it again would double the timeout.
          instance.command('releaseTimers').catch(() => undefined);
          throw error;
        }
        await command('releaseTimers');
      },
      checkFaults(scenario, options) {
        const check = lastCheck.then(async () =>
          (await import('./faults/index.ts')).checkFaults(checkParts, scenario, options),
        );
        lastCheck = check.catch(() => undefined);
        return check;
      },
      triggerUrl(functionName, trigger) {
        const base = instance.triggersUrl();
        if (base) return `${base}/triggers/${functionName}/${trigger}`;
        throw new UserError('None of these functions has `triggers`.');
      },
      async trigger(functionName, which = {}) {
        const given = Object.entries(expectOptions(which, "trigger's second argument", ['key', 'topic']));
        const query = new URLSearchParams({ function: functionName });
        for (const [name, value] of given) if (value !== undefined) query.set(name, String(value));
        const response = await wait(() => fetch(`${url}/api/v1/trigger?${query}`, { method: 'POST' }), ANSWER);
        const { queued, error } = (await response.json()) as { queued: number; error?: string };
        if (!response.ok) throw new UserError(String(error));
        return queued;
      },
      stop,
      [Symbol.asyncDispose]: stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
