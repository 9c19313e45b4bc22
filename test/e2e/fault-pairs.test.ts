import { ConfigMap, PersistentVolumeClaim, Pod, StorageClass } from 'evenkeel/kinds';
import { startTestCluster, type TestCluster } from 'evenkeel/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { nodeOptions } from '../support/evenkeel.ts';
import { everyTrialOr } from '../support/faults.ts';
import { startCloud, type Cloud } from './fixtures/pairs/cloud.ts';
import { claimSpec, CONTAINERS, Db } from './fixtures/pairs/db.ts';
import type { PAIRS } from './fixtures/pairs/functions.ts';

// Each pair is a way in which a real controller has failed, and its mend. The fixtures tell the cases.

type Name = keyof typeof PAIRS;
type Trial = Parameters<Parameters<TestCluster['checkFaults']>[0]>[0];

let cloud: Cloud;
let cluster: TestCluster;

beforeAll(async () => {
  cloud = await startCloud();
  cluster = await startTestCluster(new URL('./fixtures/pairs/functions.ts', import.meta.url), {
    env: { CLOUD_URL: cloud.url, ...nodeOptions() },
  });
  await cluster.create(StorageClass, {
    metadata: { name: 'growing' },
    provisioner: 'test',
    allowVolumeExpansion: true,
  });
});
afterAll(async () => {
  await cluster?.stop();
  cloud?.stop();
});

/** What a scenario does in its namespace, as the Db's user and as the controllers that this cluster lacks. */
function actions({ namespace, step }: Trial, pair: Name, side: Db['spec']['side']) {
  const named = (name: string) => ({ metadata: { name, namespace } });
  return {
    step,
    named,
    create: () => cluster.create(Db, { ...named('a'), spec: { pair, side } }),
    edit: (spec: Partial<Db['spec']>) => cluster.patch(Db, named('a'), { spec }),
    settings: (name: string) => cluster.create(ConfigMap, { ...named(name), data: { tls: 'on' } }),
    pod: (name: string, hostname = name) =>
      cluster.create(Pod, { ...named(name), spec: { hostname, containers: CONTAINERS } }),
    claim: (name: string) => cluster.create(PersistentVolumeClaim, { ...named(name), spec: claimSpec(10) }),
  };
}

interface Case {
  /** By default, the Db is created and no more. */
  scenario?: (act: ReturnType<typeof actions>) => Promise<void>;
  /** A sentence that the checker must say of the wrong side. */
  says: string;
  /** The trial that the mended side gets, if that is not the one which finds the wrong side. */
  mendedAt?: string;
}

const CASES: Record<Name, Case> = {
  timestamp: { says: 'Settled keys run again: after step 1, each run changes status.checkedAt of Db a.' },
  salt: { says: 'Settled keys run again: after step 1, each run changes data.hash of Secret verifier' },
  generateName: {
    says: 'Step 1, with no fault: Db a never settles, as its runs keep writing, last by create Job *.',
    mendedAt: 'Step 1, cut after create Job *',
  },
  resize: {
    async scenario({ step, named, create, claim, edit }) {
      await step(async () => {
        await claim('a-0');
        await cluster.patchStatus(PersistentVolumeClaim, named('a-0'), { phase: 'Bound' });
        await create();
      });
      await step(() => edit({ size: 15 }));
    },
    says: 'Step 2, cut after delete StatefulSet a: spec.resources.requests.storage of PersistentVolumeClaim a-0 is "10Gi", and should be "15Gi".',
  },
  twoSecrets: { says: 'Step 1, cut after create Secret ssl: Secret ssl-internal is missing.' },
  restart: {
    async scenario({ step, create, edit }) {
      await step(create);
      await step(() => edit({ config: 'new' }));
    },
    says: 'Step 2, cut after apply ConfigMap settings: spec.template.metadata.annotations.config of StatefulSet a is "old", and should be "new".',
  },
  parallel: { says: 'Step 1, cut after apply ConfigMap east: status' },
  afterTimer: { says: 'Step 1, cut after patch Db/status a: ConfigMap address is missing.' },
  duplicate: {
    says: 'Step 1, cut before patch Db/status a: the observed cloud has one too many',
    mendedAt: 'Step 1, cut before the second patch Db a',
  },
  undoInCatch: { says: 'Step 1, cut before patch Db/status a: the observed cloud has one too many' },
  password: {
    says: 'Step 1, cut before create Secret login: the observed cloud.password does not match data.key of Secret login',
  },
  missedTermination: {
    async scenario({ step, named, create, pod, claim }) {
      await step(async () => {
        await pod('a-0');
        await cluster.patch(Pod, named('a-0'), { metadata: { finalizers: ['example.com/kubelet'] } });
        await claim('a-0');
        await create();
      });
      await step(() => cluster.delete(Pod, named('a-0')));
      await step(() => cluster.patch(Pod, named('a-0'), { metadata: { finalizers: null } }));
    },
    says: 'Steps 2 to 3, with no run between them: PersistentVolumeClaim a-0 is not deleted, and should be.',
  },
  missedReplacement: {
    async scenario({ step, named, create, pod }) {
      await step(() => pod('a-0', 'first').then(create));
      await step(() => cluster.delete(Pod, named('a-0')));
      await step(() => pod('a-0', 'second'));
    },
    says: 'Steps 2 to 3, with no run between them: status.leader of Db a is "first", and should be "second".',
  },
  stalePods: {
    async scenario({ step, create, pod, claim }) {
      await step(create);
      await step(() => pod('a-0'));
      await step(() => claim('a-0'));
    },
    says: 'Steps 2 to 3, with the watch of Pod held back: PersistentVolumeClaim a-0 is deleted on the way, and should not be',
  },
  stalePrimary: {
    async scenario({ step, create, edit, claim }) {
      await step(create);
      await step(() => edit({ members: 2 }));
      await step(() => claim('a-1'));
    },
    says: 'Steps 1 to 3, with the watch of Db held back: PersistentVolumeClaim a-1 is deleted on the way, and should not be',
  },
  deletedOnTheWay: {
    async scenario({ step, create, edit, settings }) {
      await step(() => settings('old').then(create));
      await step(() => settings('new'));
      await step(() => edit({ config: 'new' }));
    },
    says: 'Steps 2 to 3, with the watch of ConfigMap held back: Secret tls is deleted on the way, and should not be.',
  },
  leak: {
    says: 'Step 1, cut before patch Db/status a, then deleted: after the deletion, the observed cloud has one too many',
  },
  neverMade: {
    says: 'Step 1, cut after patch Db a, then deleted: the finalizer of Db a never comes off, as it waits for its credentials.',
  },
  alreadyGone: {
    async scenario({ step, named, create }) {
      await step(create);
      await step(() => cluster.delete(Db, named('a')));
    },
    says: 'Step 2, cut before patch Db a: Db a fails: the cloud answered 404',
  },
};

function check(pair: Name, side: Db['spec']['side']): Promise<{ trials: number }> {
  const { scenario = async ({ step, create }) => void (await step(create)), says, mendedAt }: Case = CASES[pair];
  const trial = (side === 'mended' && mendedAt) || says.split(':')[0]!;
  return cluster.checkFaults((trial) => scenario(actions(trial, pair, side)), {
    observe: ({ namespace }) => ({ cloud: cloud.items(namespace) }),
    ...(pair !== 'twoSecrets' && everyTrialOr(trial)),
  });
}

describe.each(Object.keys(CASES) as Name[])('%s', (pair) => {
  test('the wrong one is found', () => expect(check(pair, 'wrong')).rejects.toThrow(CASES[pair].says));
  test('the mended one passes', async () => expect((await check(pair, 'mended')).trials).toBeGreaterThan(0));
});

test('a check that could find nothing is refused, and so is an unknown trial', async () => {
  await expect(cluster.checkFaults(() => {})).rejects.toThrow('The scenario took no step');
  await expect(cluster.checkFaults(({ step }) => step(() => {}))).rejects.toThrow('No function ran in the scenario');
  const create = (trial: Trial) => trial.step(actions(trial, 'twoSecrets', 'mended').create);
  await expect(cluster.checkFaults(create, { only: 'Step 9' })).rejects.toThrow(
    'Step 1, cut after create Secret ssl\n',
  );
});

test('what is ignored may differ, and what was there before stays', async () => {
  await cluster.create(ConfigMap, { metadata: { name: 'earlier' } });
  const create = (trial: Trial) => trial.step(actions(trial, 'timestamp', 'wrong').create);
  const options = { ignore: ['status.checkedAt'], only: 'Settled keys run again' };
  expect(await cluster.checkFaults(create, options)).toEqual({ trials: 1 });
  expect([await cluster.list(Db), await cluster.get(ConfigMap, 'earlier')]).toMatchObject([[], { kind: 'ConfigMap' }]);
});

test('a step that waits for the functions does not hide a leak', async () => {
  const scenario = (trial: Trial) =>
    trial.step(async () => {
      await actions(trial, 'leak', 'wrong').create();
      await cluster.waitFor(async () => (await cluster.get(Db, 'a', { namespace: trial.namespace }))?.status?.id);
    });
  const only = 'Step 1, cut before patch Db/status a, then deleted';
  const check = cluster.checkFaults(scenario, { observe: ({ namespace }) => cloud.items(namespace), only });
  await expect(check).rejects.toThrow('what is observed has one too many');
});

test('steps that overlap are refused, and so is an observation that could not be compared', async () => {
  const create = (trial: Trial) => trial.step(actions(trial, 'twoSecrets', 'mended').create);
  await expect(cluster.checkFaults((trial) => void create(trial))).rejects.toThrow('Await each');
  await expect(cluster.checkFaults((trial) => trial.step(() => create(trial)))).rejects.toThrow('Await each');
  const observe = () => ({ items: Promise.resolve([]) });
  await expect(cluster.checkFaults(create, { observe })).rejects.toThrow(
    'observe failed: it gave a Promise at "items"',
  );
});

test('settled() in a scenario does not wait for a watch that is held back, and so end the hold', async () => {
  const { scenario, says } = CASES.stalePods;
  const check = cluster.checkFaults(
    ({ namespace, step }) => {
      const thenSettled: Trial['step'] = (action) => step(action).finally(() => cluster.settled());
      return scenario!(actions({ namespace, step: thenSettled }, 'stalePods', 'wrong'));
    },
    { only: says.split(':')[0]! },
  );
  await expect(check).rejects.toThrow(says);
});

test('settled() in a scenario ends, though a slow function always has a timer', async () => {
  const scenario = ({ namespace, step }: Trial) =>
    step(async () => {
      const polls = () => cluster.logs.filter(({ key, msg }) => key === `${namespace}/a` && msg === 'polling');
      await cluster.create(Db, { metadata: { name: 'a', namespace }, spec: { pair: 'slowPoller', side: 'mended' } });
      await cluster.waitFor(() => polls().length > 1);
      await cluster.settled();
    });
  expect(await cluster.checkFaults(scenario, { only: 'Settled keys run again' })).toEqual({ trials: 1 });
});

test('a finalizer that stays on even with no fault is found', async () => {
  const scenario = ({ namespace, step }: Trial) =>
    step(() => cluster.create(Db, { metadata: { name: 'a', namespace }, spec: { pair: 'neverDone', side: 'wrong' } }));
  await expect(cluster.checkFaults(scenario)).rejects.toThrow(
    'The final deletion, with no fault: the finalizer of Db a never comes off, as it waits for a sign.',
  );
});
