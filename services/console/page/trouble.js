import { EVERY_ERROR, linkTo } from './address.js';
import { h, prose, section } from './dom.js';
import { began, errorGroup } from './failing.js';
import { plural } from './format.js';
import { LOOP_NAMES } from './health.js';
import { rolloutNotices } from './revisions.js';

const notice = (tone, ...content) => h(`p.notice.${tone}`, {}, content);

/** All that needs somebody's attention, the worst first. It is empty when all is well. */
export function trouble({ at, problems, sources, functions }) {
  const newest = ({ failing }) => began(failing.keys[0]);
  const items = [
    ...problems.map((problem) => notice('bad', prose(problem))),
    ...functions.flatMap(rolloutNotices),
    // With keys waiting, it is among the problems.
    ...functions
      .filter(({ runners, queue }) => runners === 0 && queue.waiting === 0)
      .map(({ name }) => notice('warn', `No replica runs ${name}.`)),
    ...functions
      .filter(({ failing }) => failing.keys.length > 0)
      .sort((a, b) => newest(b) - newest(a))
      .map((each) => failingKeys(each, at)),
    ...functions.filter(({ looping }) => looping.length > 0).map(loopingKeys),
    ...sources.flatMap(({ description, warning }) =>
      warning ? notice('warn', `${description}: `, prose(warning)) : [],
    ),
  ];
  return h('div', { id: 'trouble', tabindex: -1 }, items.length > 0 && section('Needs attention', '', items));
}

function failingKeys({ name, failing: { count, groups, moreGroups } }, now) {
  const href = linkTo(name, { failing: EVERY_ERROR });
  return h(
    'article.card',
    { 'aria-label': `Failing keys of ${name}` },
    h('header', {}, h('h3', {}, name), h('a', { href }, plural(count, 'failing key'))),
    groups.map((group) => errorGroup(name, group, now)),
    moreGroups > 0 && h('a', { href }, plural(moreGroups, 'more error')),
  );
}

function loopingKeys({ name, looping }) {
  const keys = looping.map(({ key, loop }, index) => [
    index > 0 && ', ',
    h('a.key', { href: linkTo(name, { key }) }, key),
    ` is in a ${LOOP_NAMES[loop]}`,
  ]);
  return notice('warn', h('strong', {}, name), ' is being slowed: ', keys, '.');
}
