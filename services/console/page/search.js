import { linkTo, subject } from './address.js';
import { ask } from './api.js';
import { byId, h } from './dom.js';

const typed = () => byId('search').value.trim();
const exactly = (keys, text) =>
  keys.find((key) => key === text) ?? keys.find((key) => key.toLowerCase() === text.toLowerCase());

export const askForKeys = (name) => ask('keys', { function: name, contains: typed() });

export function keyList({ name }, { keys, more }) {
  const text = typed();
  return [
    h(
      'ul.keys',
      {},
      keys.map((key) => h('li', {}, h('a.key', { href: linkTo(name, { key }) }, key))),
    ),
    more && h('p.muted', {}, 'There are more. Type to narrow the list.'),
    keys.length === 0 && h('p.muted', {}, text ? 'No key that has run matches.' : 'No key has run yet.'),
    text && !exactly(keys, text) && h('a', { href: linkTo(name, { key: text }) }, `Why has “${text}” not run?`),
  ];
}

/** Enter opens the key that is meant, if that is plain. With several matches it goes to the first of them. */
async function submit(refresh) {
  const [{ name }, text, from] = [subject(), typed(), location.hash];
  const { answer } = await askForKeys(name);
  if (!answer || location.hash !== from) return;
  const { keys, more } = answer;
  const key = exactly(keys, text) ?? (keys.length === 0 ? text : keys.length === 1 && !more && keys[0]);
  if (key) return void (location.hash = linkTo(name, { key }));
  await refresh();
  byId('panel-body').querySelector('a')?.focus();
}

/** `refresh` draws the panel again. */
export function startSearch(refresh) {
  const box = byId('search');
  const changed = () => {
    history.replaceState(null, '', linkTo(subject().name, { search: box.value }));
    refresh();
  };
  box.addEventListener('input', changed);
  byId('finder').addEventListener('submit', (event) => {
    event.preventDefault();
    submit(refresh);
  });
  box.addEventListener('keydown', (event) => {
    if (event.key !== 'Escape' || (box.value === '' && !event.isComposing)) return;
    event.stopPropagation();
    if (event.isComposing) return;
    box.value = '';
    changed();
  });
  byId('panel').addEventListener('keydown', (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const stops = [box, ...byId('panel-body').querySelectorAll('a')];
    if (!step || byId('finder').hidden || !stops.includes(event.target)) return;
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  });
}
