import { randomUUID } from 'node:crypto';
import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineFunction, defineResource, z } from 'evenkeel';
import { ConfigMap, LimitRange, Role, ServiceAccount } from 'evenkeel/kinds';
import { answerOf, copyOf, partOf, type Revision } from '../answer.ts';
import { now, type Seen, type Step } from '../records.ts';
import type { Heard } from '../triggers.ts';

/**
 * Two functions of one kind, one of them with a finalizer. Each copies an Item's spec, the Input that it names and the
 * Inputs of its group into a child and into status, and appends all that it reads and writes to a file. Neither asks
 * whether its Item is terminating. One also has a part, a child whose name follows the spec, and prunes the earlier ones.
 * The other has a part too, and a copy of its child, in a namespace where no owner reference can tie them to the Item.
 */

const { CHAOS_DIR, CHAOS_REPLICA, CHAOS_BREAK } = process.env;
const apiVersion = 'chaos.example.com/v1';

function resourcesOf({ defaults }: Revision) {
  const added = Object.fromEntries(defaults.map((field) => [field, z.string().default('shipped')]));
  const Item = defineResource({
    apiVersion,
    kind: 'Item',
    spec: z.object({
      value: z.int(),
      input: z.string(),
      group: z.string(),
      leaveChild: z.boolean().optional(),
      ...added,
    }),
    status: z.object({
      plain: z.string().optional(),
      guarded: z.string().optional(),
      observedGeneration: z.int().optional(),
    }),
  });
  return { Item, Input: defineResource({ apiVersion, kind: 'Input', spec: z.object({ value: z.int(), ...added }) }) };
}

/** A kind each, so that one function's writes do not wake the other. */
const childKind = (name: string) => (name === 'plain' ? ConfigMap : ServiceAccount);

const seenOf = (object: any): Seen =>
  object ? { uid: object.metadata.uid, version: Number(object.metadata.resourceVersion) } : {};

/** For `--break stale-read`: each child as this process first found it. */
const firstFound = new Map<string, unknown>();

function recorded(name: string, handler: 'reconcile' | 'finalize', revision: Revision, Input: unknown, away: string) {
  const Child = childKind(name);
  return async (item: any, ctx: any): Promise<any> => {
    const { uid, generation } = item.metadata;
    const who = { run: randomUUID().slice(0, 8), key: `${name}/${item.metadata.name}`, replica: Number(CHAOS_REPLICA) };
    const record = (step: Step): void =>
      appendFileSync(`${CHAOS_DIR}/${process.pid}.records`, `${JSON.stringify({ at: now(), ...who, ...step })}\n`);
    const noted = async (type: 'read' | 'write', object: string, call: () => Promise<any>, seen = seenOf) => {
      const sentAt = now();
      const result = await call();
      record({ type, object, sentAt, seen: seen(result) });
      return result;
    };
    const childName = `${item.metadata.name}-${name}`;

    async function getChild(): Promise<unknown> {
      const child = await ctx.get(Child, childName);
      if (CHAOS_BREAK !== 'stale-read') return child;
      if (!firstFound.has(childName)) firstFound.set(childName, child);
      return firstFound.get(childName);
    }

    const { value, input, group } = item.spec;
    async function findAnswer(): Promise<string> {
      if (name === 'plain') {
        await ctx.apply(LimitRange, { metadata: { name: partOf(item) } });
        await ctx.prune(LimitRange);
      }
      const named = await ctx.get(Input, input);
      const members = await ctx.list(Input, { labelSelector: `group=${group}` });
      const answer = answerOf(revision, item, named, members);
      record({ type: 'answer', answer });
      if (name === 'guarded' && handler === 'reconcile') {
        await ctx.apply(Role, {
          metadata: { name: copyOf(item.metadata.name), namespace: away, annotations: { answer } },
        });
        await ctx.apply(Role, { metadata: { name: partOf(item), namespace: away } });
        await ctx.prune(Role);
      }
      return answer;
    }
    const applyChild = (answer: string) =>
      noted('write', 'child', () => ctx.apply(Child, { metadata: { name: childName, annotations: { answer } } }));

    // Only one of the two reports the generation. Without the subresource, each report would outdate the other's.
    const reportsGeneration = name === 'plain';
    const writeStatus = (answer: string) =>
      noted('write', 'item', async () => {
        if (!reportsGeneration) return ctx.patchStatus({ [name]: answer });
        await ctx.setCondition({ type: 'Ready', status: true, reason: 'Copied', message: answer });
        return ctx.patchStatus({ [name]: answer, observedGeneration: generation });
      });
    const inStatus = (answer: string): boolean => {
      const { observedGeneration, conditions: [ready] = [], [name]: written } = item.status ?? {};
      const reported =
        observedGeneration === generation && ready?.observedGeneration === generation && ready.message === answer;
      return written === answer && (reported || !reportsGeneration);
    };

    /** It never reads its child and sets no timer, so only its wake-ups as an owner can repair a drift. */
    async function workBlind(): Promise<void> {
      const answer = await findAnswer();
      await applyChild(answer);
      await writeStatus(answer);
    }

    async function work(): Promise<unknown> {
      const sentAt = now();
      const child = await noted('read', 'child', getChild);
      // Only now is it known that the run still had its lock when it was handed the primary.
      record({ type: 'read', object: 'item', sentAt, seen: seenOf(item) });
      if (handler === 'finalize' && item.spec.leaveChild) return workBlind();
      if (handler === 'finalize') {
        const gone = (): Seen => ({ uid: child.metadata.uid });
        if (child) await noted('write', 'child', () => ctx.delete(Child, child), gone);
        await noted('read', 'child', getChild);
        return undefined;
      }
      if (CHAOS_BREAK === 'dropped-change' && generation % 2 === 0) return undefined;

      const answer = await findAnswer();
      if (child?.metadata.annotations?.answer === answer && inStatus(answer)) return undefined;
      if (value % 11 === 0 && ctx.attempt === 1) throw new Error('a first attempt that fails');

      // Faults need runs in flight to hit. It ignores the abort signal, so the writes after it must be refused.
      await sleep(value % 5 === 0 ? 400 : 30);
      await applyChild(answer);
      await noted('read', 'child', async () => (await ctx.list(Child, { owned: true }))[0]);
      await writeStatus(answer);
      // The next run comes, on any replica, before the lagging watch has brought these writes.
      return { requeueAfter: '50ms' };
    }

    const aborted = (): void => record({ type: 'aborted' });
    record({ type: 'start', handler, uid, generation });
    if (ctx.signal.aborted) aborted();
    ctx.signal.addEventListener('abort', aborted);
    let error: string | undefined;
    try {
      return await (name === 'plain' && value % 3 === 0 ? workBlind() : work());
    } catch (thrown) {
      error = String(thrown);
      throw thrown;
    } finally {
      ctx.signal.removeEventListener('abort', aborted);
      record({ type: 'end', error });
    }
  };
}

/** Reads a number from outside the cluster, of which only triggers tell. */
function listener(Item: ReturnType<typeof resourcesOf>['Item']) {
  const signed = { verify: 'bearer', secretEnv: 'CHAOS_TOKEN' } as const;
  return defineFunction({
    name: 'listener',
    for: { resource: Item, where: "object.metadata.name.startsWith('still-')", changed: ['spec.value'] },
    triggers: { topic: { ...signed, topics: ({ body }) => [body.name] }, all: signed },
    async reconcile({ metadata: { name } }, ctx) {
      await ctx.dependOn(name);
      const file = `${CHAOS_DIR}/${name}.outside`;
      const value = existsSync(file) ? Number(readFileSync(file, 'utf8')) : 0;
      const record = (type: Heard['type']): void =>
        appendFileSync(`${CHAOS_DIR}/${process.pid}.heard`, `${JSON.stringify({ name, value, type })}\n`);
      record('read');
      await sleep(600);
      // A run that has lost its lock is refused here, and so does not count.
      await ctx.limit('listener', '50/s');
      record('end');
    },
  });
}

/** The rig writes a file for each revision, whose default export is this call. `away` is the other namespace. */
export function functionsOf(revision: Revision, away: string) {
  const { Item, Input } = resourcesOf(revision);
  const definition = (name: string) => ({
    name,
    // Writes to the status subresource wake nothing, so they cannot cover for a wake-up that was lost.
    for: { resource: Item, changed: ['generation'] },
    owns:
      name === 'plain'
        ? [ConfigMap, LimitRange]
        : [ServiceAccount, { resource: Role, anywhere: true, namespaces: [away] }],
    reads: [Input],
    reconcile: recorded(name, 'reconcile', revision, Input, away),
  });
  return [
    defineFunction(definition('plain')),
    defineFunction({ ...definition('guarded'), finalize: recorded('guarded', 'finalize', revision, Input, away) }),
    listener(Item),
  ];
}
