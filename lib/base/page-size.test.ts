import { expect, test } from 'vitest';
import { PAGE_BOUNDS, PageSize } from './page-size.ts';

/** Lists objects of these sizes, and gives the bytes of each page that was read to its end. */
function pagesOf(sizes: number[]): number[] {
  const [size, pages] = [new PageSize(), [] as number[]];
  for (let from = 0; from < sizes.length;) {
    const page = sizes.slice(from, from + size.limit);
    const bytes = page.reduce((sum, each) => sum + each);
    if (bytes > size.maxBytes) {
      expect(size.shrink()).toBe(true);
      continue;
    }
    size.got(page.length, bytes);
    pages.push(bytes);
    from += page.length;
  }
  return pages;
}

const times = (count: number, bytes: number): number[] => Array(count).fill(bytes);

test('small objects come 500 at a time after the first page', () => {
  expect(pagesOf(times(1100, 1000))).toEqual([50_000, 500_000, 500_000, 50_000]);
});

test('ten times as many large objects make no page larger', () => {
  const [few, many] = [pagesOf(times(500, 200_000)), pagesOf(times(5000, 200_000))];
  expect(Math.max(...many)).toBe(Math.max(...few));
  expect(Math.max(...many.slice(1))).toBeLessThanOrEqual(PAGE_BOUNDS.pageBytes);
});

test('large objects after small ones make pages shrink, and small ones make them grow again', () => {
  const pages = pagesOf([...times(600, 100), ...times(300, 1_000_000), ...times(2000, 100)]);
  expect(Math.max(...pages)).toBeLessThanOrEqual(4 * PAGE_BOUNDS.pageBytes);
  expect(pages).toContain(500 * 100);
  expect(pages.at(-2)).toBe(500 * 100);
});

test('an object that is larger than any page comes alone', () => {
  expect(pagesOf(times(2, 30_000_000))).toEqual([30_000_000, 30_000_000]);
});
