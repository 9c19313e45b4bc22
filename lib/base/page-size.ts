export interface PageBounds {
  /** The most objects in a page. */
  pageSize: number;
  /** How large a page is meant to be. */
  pageBytes: number;
}

export const PAGE_BOUNDS: PageBounds = { pageSize: 500, pageBytes: 4 * 1024 * 1024 };

/** Nothing is known yet of how large the objects are. */
const FIRST_PAGE = 50;
/** A page is given up at this many times its intended size. */
const OVERSHOOT = 4;
const GROWTH = 4;
const LARGEST_PAGE = 128_000;
const LARGEST_PAGE_BYTES = 64 * 1024 * 1024;

/** How many objects to ask for at a time. Servers count objects, so the count follows the bytes of the last page. */
export class PageSize {
  #bounds: PageBounds;
  #limit: number;

  constructor({ pageSize, pageBytes }: PageBounds = PAGE_BOUNDS) {
    this.#bounds = { pageSize, pageBytes };
    this.#limit = Math.min(FIRST_PAGE, pageSize);
  }

  get limit(): number {
    return this.#limit;
  }

  /** Past this, stop reading the page and call `shrink`. A page of one object cannot be made smaller. */
  get maxBytes(): number {
    return this.#limit > 1 ? this.#bounds.pageBytes * OVERSHOOT : Infinity;
  }

  got(objects: number, bytes: number): void {
    const { pageSize, pageBytes } = this.#bounds;
    if (objects > 0) this.#limit = Math.max(1, Math.min(pageSize, Math.floor((objects * pageBytes) / bytes)));
  }

  /** For a list that takes too long: it is made of fewer, larger pages from now on. */
  grow(): void {
    const { pageSize, pageBytes } = this.#bounds;
    if (pageBytes >= LARGEST_PAGE_BYTES && pageSize >= LARGEST_PAGE) return;
    this.#bounds = {
      pageSize: Math.min(pageSize * GROWTH, LARGEST_PAGE),
      pageBytes: Math.min(pageBytes * GROWTH, LARGEST_PAGE_BYTES),
    };
    this.#limit = Math.min(this.#limit * GROWTH, this.#bounds.pageSize);
  }

  /** False if it is as small as it can be. */
  shrink(): boolean {
    if (this.#limit === 1) return false;
    this.#limit = Math.ceil(this.#limit / OVERSHOOT);
    return true;
  }
}
