import { linkTo } from './address.js';
import { chart } from './chart.js';
import { badge, h, prose, section } from './dom.js';
import { amount, count, plural, relative, span } from './format.js';
import { LOOP_NAMES } from './health.js';
import { revisionList, rolloutBadges } from './revisions.js';

const SHORTEST_WINDOW_MS = 30_000;
/** With more functions than this, only those in trouble show their charts unasked. */
const FEW = 4;

const CHARTS = [
  { field: 'runs', label: 'Runs', format: (n) => `${amount(n)}/s` },
  { field: 'errors', label: 'Errors', format: (n) => `${amount(n)}/s` },
  { field: 'latency', label: 'Mean run time', format: span },
  { field: 'backlog', label: 'Backlog', format: count },
];

/** What is wrong with a function, as badges. One that has any is listed first. */
const alarms = ({ runners, failing, looping, ...rest }) =>
  [
    ...rolloutBadges(rest),
    rest.triggers?.some(({ problem }) => problem) && badge('warn', 'trigger refusing'),
    runners === 0 && badge('bad', 'no runner'),
    failing.count > 0 && badge('warn', `${count(failing.count)} failing`),
    ...[...new Set(looping.map(({ loop }) => loop))].map((loop) => badge('warn', LOOP_NAMES[loop])),
  ].filter(Boolean);

/**
 * `pointer` is how far along a chart the mouse is, from 0 to 1. `chosen` holds, by name, whether the user has asked for
 * a function's charts or put them away.
 */
export function functionList({ at, functions }, series, { pointer, chosen }) {
  const from = Math.min(at - SHORTEST_WINDOW_MS, ...functions.map(({ name }) => series.of(name)[0]?.at ?? at));
  const range = { from, to: at, pointedAt: pointer === undefined ? undefined : from + pointer * (at - from) };
  const when = pointer === undefined ? `last ${span(at - from)}` : relative(range.pointedAt, at);
  const troubled = functions.filter((each) => alarms(each).length > 0);
  const cards = [...new Set([...troubled, ...functions])].map((each) => {
    const open = chosen.get(each.name) ?? (functions.length <= FEW || troubled.includes(each));
    return card(each, series.of(each.name), open && range);
  });
  return section(
    'Functions',
    functions.length > 0 && when,
    cards,
    functions.length === 0 && h('p.card.empty', {}, 'None yet. Add one with ', h('code', {}, 'evenkeel deploy'), '.'),
  );
}

/** Without a `range` it has no charts. */
function card(each, points, range) {
  const { name, kind, revision, runners, processes, queue, runs, admission } = each;
  if (admission && !admission.reconciles) return admissionCard(each);
  const figures = range
    ? [`revision ${revision}`, plural(runs, 'run'), `${count(queue.active)} running`]
    : [`${amount(points.at(-1)?.runs ?? 0)} runs/s`, `${count(queue.waiting)} waiting`];
  const toggle = { type: 'button', name, 'aria-expanded': String(Boolean(range)) };
  return h(
    'article.card.function',
    { 'aria-label': name },
    h(
      'header',
      {},
      h('h3', {}, h('button.toggle', toggle, name)),
      h('span.badges', {}, alarms(each), runners > 0 && processes === 0 && badge('quiet', 'scaled to zero')),
      h('small', {}, [kind === 'None' ? 'no primary' : kind, ...figures, ...admissionFigures(admission)].join(' · ')),
      h('a.button', { href: linkTo(name) }, 'Keys'),
      h('a.button', { href: linkTo(name, { logs: true }) }, 'Logs'),
    ),
    range && revisionList(each, range.to),
    range && outsideLines(each, range.to).map((line) => h('p.muted', {}, prose(line))),
    range &&
      h(
        'div.charts',
        {},
        CHARTS.map((spec) => chart(spec, points, range)),
      ),
  );
}

/** Its schedule and its triggers, a line each. */
const outsideLines = ({ schedule, triggers = [] }, now) => [
  ...(schedule ? [`Schedule ${schedule.cron} (${schedule.timeZone})`] : []),
  ...triggers.map(({ path, accepted, refused, problem, lastRefusal: last }) => {
    const trouble = problem ?? (last ? `The last refusal, ${relative(last.at, now)}: ${last.message}` : '');
    return `Trigger ${path}: ${count(accepted)} accepted, ${count(refused)} refused. ${trouble}`;
  }),
];

const admissionFigures = (admission) =>
  admission ? [plural(admission.requests, 'admission call'), `${count(admission.denied)} denied`] : [];

/** A function that only admits has no keys and no runs. */
function admissionCard({ name, kind, revision, admission }) {
  const figures = [kind, `revision ${revision}`, ...admissionFigures(admission)];
  return h(
    'article.card.function',
    { 'aria-label': name },
    h(
      'header',
      {},
      h('h3', {}, name),
      h('span.badges', {}, badge('quiet', 'admission')),
      h('small', {}, figures.join(' · ')),
    ),
  );
}
