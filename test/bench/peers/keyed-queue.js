/** Adds coalesce, a key has one run at a time, an add during a run gives one more, and a failure backs off. */
export class KeyedQueue {
  runs = 0;
  active = new Set();
  #dirty = new Set();
  #failures = new Map();
  #order = [];
  #next = 0;
  #handler;
  #concurrency = 0;

  get depth() {
    return this.#dirty.size;
  }

  start(handler, concurrency) {
    this.#handler = handler;
    this.#concurrency = concurrency;
    this.#fill();
  }

  add(key) {
    if (this.#dirty.has(key)) return;
    this.#dirty.add(key);
    if (this.active.has(key)) return;
    this.#order.push(key);
    this.#fill();
  }

  #fill() {
    while (this.active.size < this.#concurrency && this.#next < this.#order.length) {
      void this.#run(this.#order[this.#next++]);
    }
    if (this.#next === this.#order.length) this.#order.length = this.#next = 0;
  }

  async #run(key) {
    this.#dirty.delete(key);
    this.active.add(key);
    try {
      await this.#handler(key);
      this.#failures.delete(key);
    } catch (error) {
      console.error(key, error);
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      setTimeout(() => this.add(key), Math.min(5 * 2 ** failures, 300_000));
    }
    this.runs++;
    this.active.delete(key);
    if (this.#dirty.has(key)) this.#order.push(key);
    this.#fill();
  }
}
