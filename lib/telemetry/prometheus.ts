// Written by hand because OpenTelemetry's serializer prints `le="1e-8"` where controller-runtime has `le="1e-08"`, and
// would load the metrics SDK into every replica that is scraped.
import { FAMILIES, type Labels, type Point, type Snapshot } from './families.ts';

export const PROMETHEUS_TEXT = 'text/plain; version=0.0.4; charset=utf-8';

export function toPrometheusText({ families }: Snapshot): string {
  let text = '';
  for (const [name, points] of families) {
    const [type, help] = FAMILIES[name];
    text += `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
    for (const point of points) text += linesOf(name, point);
  }
  return text;
}

function linesOf(name: string, { labels, value }: Point): string {
  const pairs = pairsOf(labels);
  const braced = pairs && `{${pairs}}`;
  if (typeof value === 'number') return `${name}${braced} ${value}\n`;
  let seen = 0;
  const buckets = value.counts.map((count, index) => {
    seen += count;
    return `${name}_bucket{${pairs && `${pairs},`}le="${boundText(value.bounds[index])}"} ${seen}\n`;
  });
  return `${buckets.join('')}${name}_sum${braced} ${value.sum}\n${name}_count${braced} ${value.count}\n`;
}

function pairsOf(labels: Labels): string {
  return Object.entries(labels)
    .map(([name, value]) => `${name}="${value.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n')}"`)
    .join(',');
}

/** As Go prints it, since `le` is matched as text when these buckets are summed with controller-runtime's. */
function boundText(bound: number | undefined): string {
  if (bound === undefined) return '+Inf';
  return bound < 1e-4 ? bound.toExponential().replace(/e-(\d)$/, 'e-0$1') : String(bound);
}
