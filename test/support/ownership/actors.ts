// Plays one scenario against the running function, under names that no other scenario has.
import type { Cluster } from '../cluster.ts';
import type { Instance } from '../evenkeel.ts';
import { waitFor } from '../wait.ts';
import type { History } from './history.ts';
import { bodyOf, collectionOf, contentOf, ownerOf, patchOf, pathOf, WITNESS, witnessOf, type Slot } from './objects.ts';
import { blockedSlots, harmDone, isPersons, workLeft, type Deeds } from './oracle.ts';
import { PLACES, type Action, type Policy, type Scenario, type Spec } from './scenario.ts';

export interface Stage {
  cluster: Cluster;
  history: History;
  instance: Instance;
  namespaces: { home: string; away: string };
}

const BUNDLE = { apiVersion: 'test.example.com/v1', kind: 'Bundle' } as const;

/** An actor that loses a race, to an object that has come, gone or changed, gives up. */
const unlessOvertaken = (error: any): undefined => {
  if (error.code !== 404 && error.code !== 409) throw error;
};

/** Gives nothing for a pass. For a failure, it gives what went wrong and the history of the scenario's objects. */
export async function play(stage: Stage, name: string, scenario: Scenario): Promise<string | undefined> {
  const actors = new Actors(stage, name, scenario);
  const problems: string[] = [];
  await actors.play().catch((error) => problems.push(error.message));
  problems.unshift(...harmDone(actors.deeds, stage.history));
  return problems.length === 0 ? undefined : [...problems, ...actors.timeline()].join('\n');
}

class Actors {
  readonly deeds: Deeds;
  readonly #stage: Stage;
  readonly #name: string;
  readonly #scenario: Scenario;
  /** As it was last written, and nothing once it is deleted. */
  #primary: any;
  #spec: Spec = [];
  /** Makes each edit differ from all before it, since a write that changes nothing gives no version of its own. */
  #edits = 10;

  constructor(stage: Stage, name: string, scenario: Scenario) {
    this.#stage = stage;
    this.#name = name;
    this.#scenario = scenario;
    const slots = scenario.slots.map(({ place, keep }, index): Slot => {
      const [kind, where] = PLACES[place]!;
      return {
        kind,
        namespace: where === 'none' ? undefined : stage.namespaces[where],
        name: `${name}-${index}`,
        keep,
      };
    });
    const primary = pathOf({ kind: 'Bundle', namespace: stage.namespaces.home, name });
    this.deeds = { primary, slots, writes: new Map(), makers: new Map(), consents: new Map(), deletions: new Map() };
  }

  async play(): Promise<void> {
    const { steps, lastSpec, wayOut, lastPolicy } = this.#scenario;
    for (const { action, after } of steps) {
      await this.#act(action);
      if (after !== 'nothing') await this.#functionHas(after);
    }
    // The last edit is left out where it can be, as it would wake the key and so hide a wake-up that was lost.
    if (!this.#primary) await this.#putPrimary(lastSpec);
    await this.#settled();

    const blocked = blockedSlots(this.deeds, this.#stage.history);
    if (wayOut === 'spec-is-corrected') {
      await this.#putPrimary(
        this.#spec.map((each, index) => (blocked.includes(this.deeds.slots[index]!) ? null : each)),
      );
    } else for (const slot of blocked) await (wayOut === 'person-deletes' ? this.#delete(slot) : this.#consent(slot));
    await this.#settled();

    await this.#putPrimary(lastSpec);
    await this.#settled();
    await this.#deletePrimary(lastPolicy);
    await this.#settled();
  }

  timeline(): string[] {
    const { primary, slots, writes, deletions } = this.deeds;
    const versions = [primary, ...slots.map(pathOf)].flatMap((path) => this.#stage.history.of(path));
    const lines = versions
      .sort((a, b) => a.at - b.at)
      .map(({ at, uid, gone, object }) => {
        const { name, deletionTimestamp, finalizers } = object.metadata;
        let state: object = { ...object.spec, finalizers, deleted: deletionTimestamp && deletions.get(uid) };
        if (object.kind !== 'Bundle')
          state = { ...contentOf(object), owner: ownerOf(object), applied: witnessOf(object) };
        const what = gone ? `gone${deletions.has(uid) ? ', by an actor' : ''}` : JSON.stringify(state);
        return `  ${at} ${writes.get(at) ?? '-'}: ${object.kind} ${name} ${uid} ${what}`;
      });
    return lines.map((line) => line.replace(/([0-9a-f]{4})[0-9a-f]{4}-[0-9a-f-]{27}/g, '$1'));
  }

  async #act(action: Action): Promise<unknown> {
    const { slots } = this.deeds;
    const slot = slots['slot' in action ? action.slot : 0]!;
    if ('replacing' in action && action.replacing) await this.#delete(slot);
    switch (action.does) {
      case 'edit-primary':
        return this.#putPrimary(action.spec);
      case 'remake-primary':
        await this.#deletePrimary(action.policy);
        return this.#putPrimary(action.spec);
      case 'person-makes':
        return this.#make('person', slot, bodyOf(slot, action.content));
      case 'person-edits':
        return this.#write('person', 'PATCH', pathOf(slot), patchOf(slot, { [action.field]: `p${++this.#edits}` }));
      case 'person-deletes':
        return this.#delete(slot);
      case 'person-consents':
        return Promise.all(slots.map((each) => this.#consent(each)));
      case 'old-controller-makes': {
        const refers = action.withReference && !slot.keep && slot.namespace === this.#stage.namespaces.home;
        const uid = refers && this.#primary?.metadata.uid;
        const metadata = uid ? { ownerReferences: [{ ...BUNDLE, name: this.#name, uid, controller: true }] } : {};
        const fields = { ...action.content.fields, legacy: 'yes' };
        return this.#make('old-controller', slot, bodyOf(slot, { ...action.content, fields }, metadata));
      }
      case 'autoscaler-scales':
        for (const each of slots.filter(({ kind }) => kind === 'Deployment')) {
          await this.#write('autoscaler', 'PATCH', `${pathOf(each)}/scale`, { spec: { replicas: ++this.#edits } });
        }
        return undefined;
      case 'restore':
        return this.#restore(action);
    }
  }

  /**
   * Backs up the primary and its children, loses them, and makes them again with new UIDs. Some tools keep the links as
   * they were. Others, such as Velero, drop owner references and put the `managedFields` back in a second write.
   */
  async #restore({ keeping, primaryFirst }: Extract<Action, { does: 'restore' }>): Promise<void> {
    if (!this.#primary) return;
    const backup: [Slot, any][] = [];
    for (const slot of this.deeds.slots) {
      const object = await this.#stage.cluster.get(pathOf(slot));
      if (object && witnessOf(object).for && ownerOf(object)) backup.push([slot, object]);
    }
    await this.#deletePrimary('Background');
    for (const [slot] of backup) await this.#delete(slot);

    if (primaryFirst) await this.#putPrimary(this.#spec);
    for (const [slot, { metadata, status, ...content }] of backup) {
      const { name, labels, ownerReferences, managedFields } = metadata;
      // The function has applied nothing to the copy.
      const annotations = Object.fromEntries(
        Object.entries(metadata.annotations).filter(([key]) => !key.startsWith(WITNESS)),
      );
      const copy = { name, labels, annotations, ...(keeping === 'links' && { ownerReferences }) };
      const maker = keeping === 'links' ? 'restore' : 'restore-with-managedFields';
      const made = await this.#make(maker, slot, { ...content, metadata: copy });
      if (!made || keeping === 'links') continue;
      const { resourceVersion } = made.metadata;
      await this.#write(maker, 'PATCH', pathOf(slot), { metadata: { resourceVersion, managedFields } });
    }
    if (!primaryFirst) await this.#putPrimary(this.#spec);
  }

  async #putPrimary(spec: Spec): Promise<void> {
    this.#spec = spec;
    const children = this.deeds.slots.flatMap((slot, index) => {
      const content = spec[index];
      return content
        ? { ...slot, fields: content.fields, replicas: slot.kind === 'Deployment' ? content.replicas : undefined }
        : [];
    });
    const body = { ...BUNDLE, metadata: { name: this.#name }, spec: { children } };
    const path = `${this.deeds.primary}?fieldManager=user`;
    this.#primary = await this.#stage.cluster.api('PATCH', path, body, 'application/apply-patch+yaml');
  }

  async #deletePrimary(propagationPolicy: Policy): Promise<void> {
    if (!this.#primary) return;
    const { cluster, history } = this.#stage;
    const { uid } = this.#primary.metadata;
    this.#primary = undefined;
    this.deeds.deletions.set(uid, propagationPolicy);
    await cluster.api('DELETE', this.deeds.primary, { propagationPolicy });
    const gone = () => history.of(this.deeds.primary).some((version) => version.uid === uid && version.gone);
    await waitFor(gone, { what: 'the primary to go' });
  }

  async #write(actor: string, method: string, path: string, body: object): Promise<any> {
    const written = await this.#stage.cluster.api(method, `${path}?fieldManager=${actor}`, body).catch(unlessOvertaken);
    if (written) this.deeds.writes.set(Number(written.metadata.resourceVersion), actor);
    return written;
  }

  async #make(maker: Parameters<Deeds['makers']['set']>[1], slot: Slot, body: object): Promise<any> {
    const made = await this.#write(maker, 'POST', collectionOf(slot), body);
    if (made) this.deeds.makers.set(made.metadata.uid, maker);
    return made;
  }

  async #delete(slot: Slot): Promise<void> {
    const answer = await this.#stage.cluster.api('DELETE', pathOf(slot)).catch(unlessOvertaken);
    if (answer) this.deeds.deletions.set(answer.details?.uid ?? answer.metadata.uid, 'Background');
  }

  async #consent(slot: Slot): Promise<void> {
    const uid = (await this.#stage.cluster.get(pathOf(slot)))?.metadata.uid;
    if (!isPersons(this.deeds, uid)) return;
    const metadata = { uid, annotations: { 'evenkeel.dev/adopt': 'true' } };
    const written = await this.#write('person', 'PATCH', pathOf(slot), { metadata });
    if (written) this.deeds.consents.set(uid, Number(written.metadata.resourceVersion));
  }

  async #functionHas(step: 'began' | 'ended'): Promise<void> {
    if (!this.#primary) return;
    const { uid, generation } = this.#primary.metadata;
    const said = (line: any): boolean => line.uid === uid && line.generation === generation && line.msg === step;
    await waitFor(() => this.#stage.instance.logs.findLast(said), { what: `the function to log "${step}"` });
  }

  /** Waits until no work is left, in a history that has caught up with the API server. */
  async #settled(): Promise<void> {
    const { cluster, history } = this.#stage;
    await this.#functionHas('ended');
    const paths = [this.deeds.primary, ...this.deeds.slots.map(pathOf)];
    const expectNoWork = (): void => {
      const left = workLeft(this.deeds, history);
      if (left.length > 0) throw new Error(left.join('; '));
    };
    const settled = async (): Promise<boolean> => {
      expectNoWork();
      const live = await Promise.all(paths.map(cluster.get));
      expectNoWork();
      return paths.every(
        (path, index) => history.now(path)?.metadata.resourceVersion === live[index]?.metadata.resourceVersion,
      );
    };
    await waitFor(settled, { what: 'the function to finish its work' });
  }
}
