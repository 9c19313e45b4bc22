import { ask } from './api.js';
import { byId, h, linkTo, render } from './dom.js';
import { timeline } from './timeline.js';

const NOTE_MS = 4000;

let asked = 0;
let shown = 0;
let note;

/** What the panel shows is in the address, so that a key's timeline can be linked to. */
function subject() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return { name: parameters.get('function'), key: parameters.get('key') };
}

function keyList(name, { keys, more }) {
  return [
    h(
      'ul.keys',
      {},
      keys.map((key) => h('li', {}, h('a.key', { href: linkTo(name, key) }, key))),
    ),
    more && h('p.muted', {}, 'There are more. Type to narrow the list.'),
    keys.length === 0 && h('p.muted', {}, 'No such key has run. Type a whole key and press Explain to see why.'),
  ];
}

export async function refreshPanel() {
  const { name, key } = subject();
  if (!name) return;
  const turn = ++asked;
  const { answer, error } = await (key
    ? ask('why', { function: name, key })
    : ask('keys', { function: name, contains: byId('search').value.trim() }));
  // Answers may cross on the way.
  if (turn < shown) return;
  shown = turn;
  if (!answer) render(byId('panel-body'), h('p.notice', {}, error));
  else
    render(byId('panel-body'), key ? timeline(answer, note?.until > Date.now() && note.text) : keyList(name, answer));
}

function follow() {
  const { name, key } = subject();
  shown = ++asked;
  note = undefined;
  byId('panel').hidden = !name;
  byId('finder').hidden = Boolean(key);
  byId('search').value = '';
  render(byId('panel-body'));
  if (!name) return;
  render(
    byId('panel-title'),
    key ? h('a', { href: linkTo(name) }, name) : h('small', {}, 'Keys of'),
    h('h2', {}, key ?? name),
  );
  byId(key ? 'panel' : 'search').focus({ preventScroll: true });
  refreshPanel();
}

async function runAgain() {
  const { name, key } = subject();
  const { error } = await ask('trigger', { function: name, key }, 'POST');
  if (subject().key !== key) return;
  note = { text: error ?? 'Queued.', until: Date.now() + NOTE_MS };
  await refreshPanel();
}

export function startPanel() {
  addEventListener('hashchange', follow);
  addEventListener('keydown', ({ key }) => {
    if (key === 'Escape' && subject().name) location.hash = '/';
  });
  byId('search').addEventListener('input', refreshPanel);
  byId('finder').addEventListener('submit', (event) => {
    event.preventDefault();
    location.hash = linkTo(subject().name, byId('search').value.trim());
  });
  byId('panel-body').addEventListener('click', ({ target }) => target.id === 'trigger' && runAgain());
  follow();
}
