import { linkTo } from './address.js';
import { h } from './dom.js';

/** How many lines the panel asks for. */
export const LINES_SHOWN = 200;

const TONES = { debug: 'quiet', info: 'quiet', warn: 'warn', error: 'bad' };

/** A function's or a key's last lines, newest first, so that new ones come in without scrolling. */
export function logList({ name, key }, { lines }) {
  if (lines.length === 0) {
    return h(
      'p.muted',
      {},
      'No lines are kept. What runs write with ',
      h('code', {}, 'ctx.log'),
      ' shows here, with their failures.',
    );
  }
  return h(
    'ol.logs',
    { 'aria-label': 'Log lines' },
    lines.toReversed().map((line) => entry(line, !key && linkTo(name, { key: line.key }))),
  );
}

function entry({ at, level, key, message, fields, revision, replica }, href) {
  const time = new Date(at);
  return h(
    'li',
    {},
    h(
      'header',
      {},
      h(`span.dot.${TONES[level]}`, {}, level),
      href && h('a.key', { href }, key),
      h(
        'time',
        { datetime: time.toISOString(), title: `Revision ${revision}, on ${replica}` },
        time.toLocaleTimeString(),
      ),
    ),
    h('pre', {}, message, fields && h('span.muted', {}, ` ${fields}`)),
  );
}
