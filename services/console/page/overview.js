import { chart } from './chart.js';
import { badge, h, linkTo } from './dom.js';
import { amount, count, plural, relative, span } from './format.js';

const SHORTEST_WINDOW_MS = 30_000;

const CHARTS = [
  { field: 'runs', label: 'Runs', format: (n) => `${amount(n)}/s` },
  { field: 'errors', label: 'Errors', format: (n) => `${amount(n)}/s` },
  { field: 'latency', label: 'Mean run time', format: span },
  { field: 'backlog', label: 'Backlog', format: count },
];

const total = (items, pick) => items.reduce((sum, item) => sum + pick(item), 0);
const stateOf = ({ state, synced }) => (state === 'live' && !synced ? 'syncing' : state);
const toneOf = (source) => ({ live: 'good', syncing: 'busy', unassigned: 'warn' })[stateOf(source)] ?? 'bad';

export function health({ problems, sources, functions }) {
  const failing = total(functions, (each) => each.failing.count);
  if (problems.length > 0) return badge('bad', 'Degraded');
  if (functions.length === 0) return badge('quiet', 'No functions');
  if (functions.some(({ runners }) => runners === 0)) return badge('warn', 'A function has no runner');
  if (sources.some((source) => stateOf(source) !== 'live')) return badge('busy', 'Syncing');
  return failing > 0 ? badge('warn', `${plural(failing, 'key')} failing`) : badge('good', 'Healthy');
}

/** `pointer` is how far along a chart the mouse is, from 0 to 1. */
export function overview(status, series, pointer) {
  const { at, problems, functions } = status;
  const from = Math.min(at - SHORTEST_WINDOW_MS, ...functions.map(({ name }) => series.of(name)[0]?.at ?? at));
  const range = { from, to: at, pointedAt: pointer === undefined ? undefined : from + pointer * (at - from) };
  const when = pointer === undefined ? `last ${span(at - from)}` : relative(range.pointedAt, at);
  return [
    h(
      'div.notices',
      {},
      problems.map((problem) => h('p.notice', {}, problem)),
    ),
    pipeline(status, series),
    section(
      'Functions',
      functions.length > 0 && when,
      functions.map((each) => functionCard(each, series.of(each.name), range)),
      functions.length === 0 && h('p.card.empty', {}, 'None yet. Add one with ', h('code', {}, 'evenkeel deploy'), '.'),
    ),
    failingKeys(status),
    sourceTable(status),
    replicaTable(status),
  ];
}

function section(title, note, ...content) {
  return h('section', { 'aria-label': title }, h('h2', {}, title, h('small', {}, note)), content);
}

function table(head, rows, empty) {
  if (rows.length === 0) return h('p.card.empty', {}, empty);
  const row = (tag, cells) =>
    h(
      'tr',
      {},
      cells.map((cell) => h(tag, {}, cell)),
    );
  return h(
    'div.card.scroll',
    {},
    h(
      'table',
      {},
      h('thead', {}, row('th', head)),
      h(
        'tbody',
        {},
        rows.map((cells) => row('td', cells)),
      ),
    ),
  );
}

function pipeline({ sources, functions, replicas }, series) {
  const having = (role) => replicas.filter(({ roles }) => roles.includes(role)).length;
  const queued = (part) => total(functions, ({ queue }) => queue[part]);
  const live = sources.filter(({ state }) => state === 'live').length;
  const synced = sources.filter((source) => source.synced).length;
  const rate = total(functions, ({ name }) => series.of(name).at(-1)?.runs ?? 0);
  const unserved = functions.some(({ runners }) => runners === 0);
  const watching = sources.some((source) => toneOf(source) === 'bad') ? 'bad' : live < sources.length ? 'busy' : 'good';
  const stage = (name, tone, figure, unit, detail) =>
    h(
      'li.card',
      {},
      h(`h3.dot.${tone}`, {}, name),
      h('p', {}, h('strong', {}, figure), ` ${unit}`),
      h('small', {}, detail),
    );
  return h(
    'ol.pipeline',
    { 'aria-label': 'Pipeline' },
    stage(
      'Ingest',
      having('ingest') ? watching : 'bad',
      `${live}/${sources.length}`,
      'watches live',
      `on ${plural(having('ingest'), 'replica')}`,
    ),
    stage(
      'Dispatch',
      !having('dispatch') ? 'bad' : synced < sources.length ? 'busy' : 'good',
      count(total(sources, ({ objects }) => objects)),
      'cached',
      `${synced} of ${plural(sources.length, 'source')} synced`,
    ),
    stage(
      'Queue',
      queued('waiting') > 0 ? 'busy' : 'good',
      count(queued('waiting')),
      'waiting',
      `${count(queued('delayed'))} on a timer`,
    ),
    stage(
      'Run',
      unserved || !having('runner') ? 'bad' : 'good',
      amount(rate),
      'runs/s',
      `${count(queued('active'))} running on ${plural(having('runner'), 'replica')}`,
    ),
  );
}

function functionCard({ name, kind, revision, runners, processes, queue, failing, runs }, points, range) {
  return h(
    'article.card.function',
    { 'aria-label': name },
    h(
      'header',
      {},
      h('h3', {}, name),
      runners === 0 && badge('bad', 'no runner'),
      runners > 0 && processes === 0 && badge('quiet', 'scaled to zero'),
      failing.count > 0 && badge('warn', `${count(failing.count)} failing`),
      h('small', {}, `${kind} · revision ${revision} · ${plural(runs, 'run')} · ${count(queue.active)} running`),
      h('a.button', { href: linkTo(name) }, 'Keys'),
    ),
    h(
      'div.charts',
      {},
      CHARTS.map((spec) => chart(spec, points, range)),
    ),
  );
}

function failingKeys({ at, functions }) {
  const rows = functions.flatMap(({ name, failing }) =>
    failing.keys.map((failure) => [
      h('a.key', { href: linkTo(name, failure.key) }, failure.key),
      name,
      count(failure.failures),
      relative(failure.at, at),
      h('span.message', { title: failure.message }, failure.message),
    ]),
  );
  const all = total(functions, ({ failing }) => failing.count);
  const listed = table(['Key', 'Function', 'Failures', 'Last', 'Error'], rows, 'No key is failing.');
  return section('Failing keys', all > rows.length && `${rows.length} of ${count(all)}`, listed);
}

function sourceTable({ at, sources }) {
  const rows = sources.map((source) => [
    [source.description, source.metadataOnly && h('small', {}, ' metadata only')],
    [
      badge(toneOf(source), stateOf(source)),
      source.warning && h('small', { title: source.warning }, ' with a warning'),
    ],
    count(source.objects),
    source.lastContact ? relative(source.lastContact, at) : '–',
    source.lastError
      ? h(
          'span',
          { title: source.lastError.message },
          `${source.lastError.class}, ${relative(source.lastError.at, at)}`,
        )
      : '–',
  ]);
  return section(
    'Sources',
    '',
    table(['Watch', 'State', 'Objects', 'Last contact', 'Last error'], rows, 'Nothing is watched.'),
  );
}

function replicaTable({ at, replicas, sources }) {
  const rows = replicas.map(({ id, roles, startedAt, functions }) => [
    h('code', {}, id),
    roles.join(', ') || 'stopping',
    sources.filter(({ replica }) => replica === id).length,
    count(total(Object.values(functions), ({ runs }) => runs)),
    relative(startedAt, at),
  ]);
  return section('Replicas', '', table(['Replica', 'Roles', 'Watches', 'Runs', 'Started'], rows, 'None has reported.'));
}
