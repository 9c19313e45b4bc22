import type { RunnableFunction } from '../../lib/function-host/runnable.ts';
import { admissionEndpoints, type AdmissionParts } from './admission.ts';
import type { Endpoint } from './server.ts';
import { WarmProcess } from './warm-process.ts';

/** The webhooks of one revision of one function, on this replica. */
export interface Revision {
  readonly fn: RunnableFunction;
  readonly endpoints: [route: string, Endpoint][];
  /** Why its code did not load when it was last started. */
  readonly problem: string | undefined;
  /** Starts again a process that has died between requests. */
  keepWarm(): void;
  close(): Promise<void>;
}

/** Resolves once its processes have started, or failed to. */
export async function loadRevision(parts: AdmissionParts, fn: RunnableFunction): Promise<Revision> {
  const processes: WarmProcess[] = [];
  const newProcess = (): WarmProcess => processes[processes.push(new WarmProcess(parts, fn)) - 1]!;
  const endpoints = fn.manifest.admission ? await admissionEndpoints(parts, fn, newProcess()) : [];
  let problem: string | undefined;
  const warm = async (): Promise<void> => {
    problem = (await Promise.all(processes.map((each) => each.warm()))).find(Boolean);
  };
  await warm();
  return {
    fn,
    endpoints,
    get problem() {
      return problem;
    },
    keepWarm: () => void ((problem || processes.some(({ cold }) => cold)) && warm()),
    close: async () => void (await Promise.all(processes.map((each) => each.close()))),
  };
}
