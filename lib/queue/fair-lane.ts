/** A map that gives up its entries in order of arrival. */
class Fifo<Value> extends Map<string, Value> {
  /** Kept between calls: a new iterator would step over every deleted entry again. */
  #cursor: Iterator<[string, Value], undefined> | undefined;

  take(): [string, Value] | undefined {
    if (this.size === 0) return undefined;
    const entry = (this.#cursor ??= this.entries()).next().value!;
    this.delete(entry[0]);
    if (this.size === 0) this.#cursor = undefined;
    return entry;
  }
}

const namespaceOf = (key: string): string => key.slice(0, key.indexOf('/') + 1);

/** The keys that wait in one lane of the embedded queue, each with when it was queued. Namespaces take turns. */
export class FairLane {
  size = 0;
  /** In the order of their turns. None is empty. */
  readonly #namespaces = new Fifo<Fifo<number>>();

  has(key: string): boolean {
    return this.size > 0 && (this.#namespaces.get(namespaceOf(key))?.has(key) ?? false);
  }

  /** For a key that it does not have. */
  add(key: string, at: number): void {
    const namespace = namespaceOf(key);
    const keys = this.#namespaces.get(namespace) ?? new Fifo<number>();
    this.#namespaces.set(namespace, keys.set(key, at));
    this.size++;
  }

  delete(key: string): void {
    const namespace = namespaceOf(key);
    const keys = this.#namespaces.get(namespace);
    if (!keys?.delete(key)) return;
    this.size--;
    if (keys.size === 0) this.#namespaces.delete(namespace);
  }

  take(): [key: string, at: number] | undefined {
    const [namespace, keys] = this.#namespaces.take() ?? [];
    if (!keys) return undefined;
    const entry = keys.take();
    this.size--;
    if (keys.size > 0) this.#namespaces.set(namespace!, keys);
    return entry;
  }

  clear(): void {
    this.#namespaces.clear();
    this.size = 0;
  }
}
