const KEPT = 10;

/** The first few lines that are added, and a count of the rest. */
export class ShortList {
  readonly #lines: string[] = [];
  #more = 0;

  add(line: string): void {
    if (this.#lines.length < KEPT) this.#lines.push(line);
    else this.#more++;
  }

  get lines(): string[] {
    return this.#more > 0 ? [...this.#lines, `and ${this.#more} more`] : this.#lines;
  }
}
