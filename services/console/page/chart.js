import { h } from './dom.js';

const WIDTH = 300;
const HEIGHT = 60;

/** The least of 1, 2, 5, 10, 20 and so on that holds the value. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 2, 5, 10].map((step) => step * power).find((top) => top >= value);
}

/** One field of the points over `from` to `to`. It shows the latest value, or the one nearest to `pointedAt`. */
export function chart({ field, label, format }, points, { from, to, pointedAt }) {
  const top = ceiling(Math.max(0, ...points.map((point) => point[field] ?? 0)));
  const x = (at) => (((at - from) / (to - from)) * WIDTH).toFixed(1);
  const y = (value) => (HEIGHT - (value / top) * HEIGHT).toFixed(1);

  const stretches = [[]];
  for (const point of points) {
    if (point[field] === undefined) stretches.push([]);
    else stretches.at(-1).push([x(point.at), y(point[field])]);
  }
  const drawn = stretches.filter((stretch) => stretch.length > 0);
  const line = (stretch) => `M${stretch.join('L')}h0`;
  const area = (stretch) => `${line(stretch)}V${HEIGHT}H${stretch[0][0]}Z`;

  const away = (point) => Math.abs(point.at - (pointedAt ?? to));
  const shown = points.reduce((best, point) => (away(point) < away(best) ? point : best), points[0]);
  const value = shown?.[field] === undefined ? '–' : format(shown[field]);
  const across = (height) => h('line.grid', { x1: 0, x2: WIDTH, y1: height, y2: height });
  return h(
    `figure.chart.${field}${points.some((point) => point[field] > 0) ? '' : '.flat'}`,
    { 'aria-label': label },
    h('figcaption', {}, h('span', {}, label), h('strong', {}, value)),
    h(
      'div.plot',
      {},
      h('small', {}, format(top)),
      h(
        'svg',
        { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' },
        [0, HEIGHT / 2, HEIGHT].map(across),
        h('path.area', { d: drawn.map(area).join('') }),
        h('path.line', { d: drawn.map(line).join('') }),
        pointedAt !== undefined && shown && h('line.cursor', { x1: x(shown.at), x2: x(shown.at), y1: 0, y2: HEIGHT }),
      ),
    ),
  );
}
