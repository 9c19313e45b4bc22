export type Env = Record<string, string | undefined>;

export const PROTOCOLS = ['http/protobuf', 'http/json', 'grpc'] as const;

/** The longest that a timer can wait. */
const FOR_EVER_MS = 2 ** 31 - 1;

interface Rule {
  names: RegExp;
  /** The value as the SDK wants it, or nothing if it makes no sense. */
  read(value: string): string | undefined;
  fix: string;
  /** The variable is a list, whose items are read one by one. */
  list?: boolean;
}

const oneOf = (known: readonly string[]): Omit<Rule, 'names'> => ({
  read: (value) => known.find((each) => each === value.toLowerCase()),
  fix: `Use one of: ${known.join(', ')}`,
});

const atLeast = (least: number, value: string): string | undefined =>
  Number(value) >= least ? String(Math.min(Math.floor(Number(value)), FOR_EVER_MS)) : undefined;

const SAMPLERS = ['always_on', 'always_off', 'traceidratio'].flatMap((name) => [name, `parentbased_${name}`]);

const RULES: Rule[] = [
  { names: /^OTEL_TRACES_EXPORTER$/, list: true, ...oneOf(['otlp', 'zipkin', 'console', 'none']) },
  { names: /^OTEL_METRICS_EXPORTER$/, list: true, ...oneOf(['otlp', 'prometheus', 'console', 'none']) },
  { names: /^OTEL_EXPORTER_OTLP_(TRACES_|METRICS_)?PROTOCOL$/, ...oneOf(PROTOCOLS) },
  { names: /^OTEL_EXPORTER_OTLP_(TRACES_|METRICS_)?COMPRESSION$/, ...oneOf(['gzip', 'none']) },
  { names: /^OTEL_(SDK_DISABLED|EXPORTER_OTLP_(TRACES_|METRICS_)?INSECURE)$/, ...oneOf(['true', 'false']) },
  { names: /^OTEL_TRACES_SAMPLER$/, ...oneOf(SAMPLERS) },
  {
    names: /^OTEL_(EXPORTER_OTLP(_TRACES|_METRICS)?|BSP_EXPORT|METRIC_EXPORT)_TIMEOUT$/,
    read: (value) => (Number(value) === 0 ? String(FOR_EVER_MS) : atLeast(1, value)),
    fix: 'Give milliseconds, such as 10000, or 0 for no limit',
  },
  { names: /^OTEL_BSP_SCHEDULE_DELAY$/, read: (value) => atLeast(0, value), fix: 'Give milliseconds, such as 5000' },
  {
    names: /^OTEL_METRIC_EXPORT_INTERVAL$/,
    read: (value) => atLeast(1, value),
    fix: 'Give milliseconds, such as 60000',
  },
  { names: /^OTEL_BSP_MAX_\w+_SIZE$/, read: (value) => atLeast(1, value), fix: 'Give a count, such as 512' },
];

/**
 * Rewrites the `OTEL_*` variables as OpenTelemetry's specification reads them: a word in any case, a timeout of 0 as
 * no limit, and an unknown value as unset. It changes `env` itself, because that is where the SDK, which is stricter,
 * looks. Gives a sentence for each value that it dropped.
 */
export function tidyVariables(env: Env): string[] {
  const problems: string[] = [];
  for (const [name, value = ''] of Object.entries(env)) {
    const rule = RULES.find(({ names }) => names.test(name));
    if (!rule) continue;
    const given = (rule.list ? value.split(',') : [value]).map((item) => item.trim()).filter(Boolean);
    const kept = given.flatMap((item) => {
      const read = rule.read(item);
      if (read === undefined) problems.push(`${name} has ${JSON.stringify(item)}. ${rule.fix}`);
      return read ?? [];
    });
    if (kept.length > 0) env[name] = kept.join();
    else delete env[name];
  }
  return problems;
}
