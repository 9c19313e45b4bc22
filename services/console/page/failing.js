import { EVERY_ERROR, linkTo } from './address.js';
import { h } from './dom.js';
import { count, plural, relative } from './format.js';

export const began = ({ since, at }) => since ?? at;

/** One error, in the words of its newest key, and some of the keys that have it. */
export function errorGroup(name, { id, count: all, keys }, now, { paged = false } = {}) {
  const row = (failure) =>
    h(
      'li',
      {},
      h('a.key', { href: linkTo(name, { key: failure.key }) }, failure.key),
      h('small', {}, `began ${relative(began(failure), now)} · ${plural(failure.failures, 'failure')}`),
    );
  return h(
    'div.group',
    {},
    h('p.message', {}, keys[0]?.message),
    h('ul', {}, keys.map(row)),
    !paged && all > keys.length && h('a', { href: linkTo(name, { failing: id }) }, `All ${count(all)} with this error`),
  );
}

/** The panel's page of a function's errors, or of the keys that have one of them. */
export function failingPage({ name, failing }, { at, count: all, groups, previous, next }) {
  const paged = failing !== EVERY_ERROR;
  const turn = (label, offset) =>
    h('span', {}, offset !== undefined && h('a.button', { href: linkTo(name, { failing, offset }) }, label));
  return [
    h(
      'p.muted',
      {},
      paged
        ? [
            `${count(groups[0]?.count ?? 0)} of `,
            h('a', { href: linkTo(name, { failing: EVERY_ERROR }) }, plural(all, 'failing key')),
            ' with this error, newest first.',
          ]
        : `${plural(all, 'failing key')}, by error, newest first.`,
    ),
    groups.map((group) => errorGroup(name, group, at, { paged })),
    h('nav.pages', { 'aria-label': 'Pages' }, turn('Newer', previous), turn('Older', next)),
  ];
}
