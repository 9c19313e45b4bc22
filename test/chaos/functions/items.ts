import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineFunction, defineResource, z } from 'evenkeel';
import { ConfigMap, ServiceAccount } from 'evenkeel/kinds';
import { now, type Seen, type Step } from '../records.ts';

/**
 * Two functions of one kind, one of them with a finalizer. Each copies an Item's value, the Input that it names and the
 * Inputs of its group into a child and into status, and appends all that it reads and writes to a file.
 */

const { CHAOS_DIR, CHAOS_REPLICA, CHAOS_BREAK } = process.env;
const apiVersion = 'chaos.example.com/v1';
const Item = defineResource({
  apiVersion,
  kind: 'Item',
  spec: z.object({ value: z.int(), input: z.string(), group: z.string() }),
  status: z.object({ plain: z.string().optional(), guarded: z.string().optional() }),
});
const Input = defineResource({ apiVersion, kind: 'Input', spec: z.object({ value: z.int() }) });

/** A kind each, so that one function's writes do not wake the other. */
const childKind = (name: string) => (name === 'plain' ? ConfigMap : ServiceAccount);

const seenOf = (object: any): Seen =>
  object ? { uid: object.metadata.uid, version: Number(object.metadata.resourceVersion) } : {};

/** For `--break stale-read`: each child as this process first found it. */
const firstFound = new Map<string, unknown>();

function recorded(name: string, handler: 'reconcile' | 'finalize') {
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
      const named = await ctx.get(Input, input);
      const members = await ctx.list(Input, { labelSelector: `group=${group}` });
      return JSON.stringify([uid, value, named?.spec.value ?? null, members.map((m: any) => m.spec.value)]);
    }
    const applyChild = (answer: string) =>
      noted('write', 'child', () => ctx.apply(Child, { metadata: { name: childName, annotations: { answer } } }));

    /** It never reads its child and sets no timer, so only its wake-ups as an owner can repair a drift. */
    async function workBlind(): Promise<void> {
      const answer = await findAnswer();
      await applyChild(answer);
      await noted('write', 'item', () => ctx.patchStatus({ [name]: answer }));
    }

    async function work(): Promise<unknown> {
      const sentAt = now();
      const child = await noted('read', 'child', getChild);
      // Only now is it known that the run still had its lock when it was handed the primary.
      record({ type: 'read', object: 'item', sentAt, seen: seenOf(item) });
      if (handler === 'finalize') {
        const gone = (): Seen => ({ uid: child.metadata.uid });
        if (child) await noted('write', 'child', () => ctx.delete(Child, child), gone);
        await noted('read', 'child', getChild);
        return undefined;
      }
      if (CHAOS_BREAK === 'dropped-change' && generation % 2 === 0) return undefined;

      const answer = await findAnswer();
      if (child?.metadata.annotations?.answer === answer && item.status?.[name] === answer) return undefined;
      if (value % 11 === 0 && ctx.attempt === 1) throw new Error('a first attempt that fails');

      // Faults need runs in flight to hit. It ignores the abort signal, so the writes after it must be refused.
      await sleep(value % 5 === 0 ? 400 : 30);
      await applyChild(answer);
      await noted('read', 'child', async () => (await ctx.list(Child, { owned: true }))[0]);
      await noted('write', 'item', () => ctx.patchStatus({ [name]: answer }));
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

const definition = (name: string) => ({
  name,
  // Status writes wake nothing, so they cannot cover for a wake-up that was lost.
  for: { resource: Item, changed: ['generation'] },
  owns: [childKind(name)],
  reads: [Input],
  reconcile: recorded(name, 'reconcile'),
});

export default [
  defineFunction(definition('plain')),
  defineFunction({ ...definition('guarded'), finalize: recorded('guarded', 'finalize') }),
];
