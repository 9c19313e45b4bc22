import { CLOSED, EVERY_ERROR, linkTo, subject } from './address.js';
import { ask } from './api.js';
import { bookmark, byId, h, render } from './dom.js';
import { failingPage } from './failing.js';
import { LINES_SHOWN, logList } from './logs.js';
import { askForKeys, keyList, startSearch } from './search.js';
import { timeline } from './timeline.js';

const NOTE_MS = 4000;

let asked = 0;
let shown = 0;
let note;
/** Finds the link that the panel was opened from, which gets the focus back. */
let findOpener;

const functionLink = (name) => h('a', { href: linkTo(name) }, name);

/** What the panel can show. Each view has a title, a question for the API, and a body made from the answer. */
const VIEWS = {
  timeline: {
    title: ({ name, key }) => [functionLink(name), h('h2', {}, key)],
    ask: ({ name, key }) => ask('why', { function: name, key }),
    body: (_, answer) => timeline(answer, note?.until > Date.now() && note.text),
  },
  failing: {
    title: ({ name }) => [functionLink(name), h('h2', {}, 'Failing keys')],
    ask: ({ name, failing, offset = 0 }) =>
      ask('failing', { function: name, offset, ...(failing !== EVERY_ERROR && { group: failing }) }),
    body: failingPage,
  },
  logs: {
    title: ({ name, key }) => [functionLink(name), h('h2', {}, key ? `Logs of ${key}` : 'Logs')],
    ask: ({ name, key }) => ask('logs', { function: name, tail: LINES_SHOWN, ...(key && { key }) }),
    body: logList,
  },
  search: {
    title: ({ name }) => [h('small', {}, 'Keys of'), h('h2', {}, name)],
    ask: ({ name }) => askForKeys(name),
    body: keyList,
  },
};

const viewOf = ({ name, key, failing, logs }) =>
  name && VIEWS[logs ? 'logs' : key ? 'timeline' : failing ? 'failing' : 'search'];

export async function refreshPanel() {
  const about = subject();
  const view = viewOf(about);
  if (!view) return;
  const turn = ++asked;
  const { answer, error, code } = await view.ask(about);
  // Answers may cross on the way.
  if (turn < shown) return;
  shown = turn;
  const body = byId('panel-body');
  if (answer) render(body, view.body(about, answer));
  // While the instance is away, the last answer stays on show. The header says that it is stale.
  else if (code < 500 || !body.hasChildNodes()) render(body, h('p.notice', {}, error));
}

function follow() {
  const about = subject();
  const view = viewOf(about);
  const panel = byId('panel');
  const wasOpen = !panel.hidden;
  shown = ++asked;
  note = undefined;
  panel.hidden = !view;
  byId('finder').hidden = view !== VIEWS.search;
  byId('search').value = about.search ?? '';
  render(byId('panel-body'));
  if (!view) {
    if (wasOpen) (findOpener?.() ?? byId('overview')).focus();
    findOpener = undefined;
    return;
  }
  render(byId('panel-title'), view.title(about));
  byId(view === VIEWS.search ? 'search' : 'panel').focus({ preventScroll: true });
  refreshPanel();
}

/** Closes the panel at once, so that the caller may move the focus. */
export function closePanel() {
  if (byId('panel').hidden) return;
  history.pushState(null, '', CLOSED);
  follow();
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
  addEventListener('keydown', ({ key }) => key === 'Escape' && closePanel());
  byId('overview').addEventListener('click', ({ target }) => {
    const link = target.closest('a[href]');
    if (link) findOpener = bookmark(link);
  });
  byId('panel-body').addEventListener('click', ({ target }) => target.id === 'trigger' && runAgain());
  startSearch(refreshPanel);
  follow();
}
