import { h } from './dom.js';
import { amount, count, plural, total } from './format.js';
import { toneOf } from './health.js';

export function pipeline({ sources: declared, functions, replicas }, series) {
  const sources = declared.filter(({ optional }) => !optional);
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
