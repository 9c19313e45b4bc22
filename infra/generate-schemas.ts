// The text of `evenkeel/schemas`: zod schemas of the built-in types that CRDs embed. generate-kinds.ts writes it.

export interface Schema {
  $ref?: string;
  allOf?: Schema[];
  oneOf?: Schema[];
  type?: string;
  format?: string;
  default?: unknown;
  enum?: string[];
  items?: Schema;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  'x-kubernetes-group-version-kind'?: { group: string; version: string; kind: string }[];
  'x-kubernetes-list-type'?: string;
  'x-kubernetes-list-map-keys'?: string[];
  'x-kubernetes-map-type'?: string;
}

const META = 'io.k8s.apimachinery.pkg.apis.meta.v1';
const EXPORTED = [
  ...['JobSpec', 'JobTemplateSpec'].map((name) => `io.k8s.api.batch.v1.${name}`),
  ...[
    ...['Affinity', 'ConfigMapKeySelector', 'Container', 'ContainerPort', 'EnvFromSource', 'EnvVar'],
    ...['LocalObjectReference', 'PersistentVolumeClaimSpec', 'PodSecurityContext', 'PodSpec', 'PodTemplateSpec'],
    ...['Probe', 'ResourceRequirements', 'SecretKeySelector', 'SecurityContext', 'ServicePort', 'Toleration'],
    ...['TopologySpreadConstraint', 'Volume', 'VolumeMount'],
  ].map((name) => `io.k8s.api.core.v1.${name}`),
  `${META}.LabelSelector`,
];

/** OpenAPI does not say these well enough for a CRD. */
const BY_HAND = {
  Quantity: String.raw`z.union([z.int(), z.string().regex(/^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$/)])`,
  IntOrString: 'z.union([z.int32(), z.string()])',
};
/** What a template may say of the objects that are made from it. Older tools also write an empty `creationTimestamp`. */
const TEMPLATE_METADATA = [
  'annotations',
  'creationTimestamp',
  'finalizers',
  'generateName',
  'labels',
  'name',
  'namespace',
];

const nameOf = (id: string): string => id.split('.').at(-1)!;
const referenced = (schema: Schema): string | undefined => (schema.allOf?.[0] ?? schema).$ref?.split('/').at(-1);

/** `typeOf` gives the TypeScript type of an OpenAPI schema's id. */
export function schemaDeclarations(schemas: Record<string, Schema>, typeOf: (id: string) => string): string[] {
  /** By id, each after those that it uses. */
  const declared = new Map<string, string>();
  /** By id: the fields that tell it apart in a list. A CRD wants each to be required or to have a default. */
  const keys = new Map<string, string[]>();
  for (const field of Object.values(schemas).flatMap(({ properties = {} }) => Object.values(properties))) {
    const item = field.items && referenced(field.items);
    if (item) keys.set(item, [...(keys.get(item) ?? []), ...(field['x-kubernetes-list-map-keys'] ?? [])]);
  }

  function listOf(schema: Schema): string {
    const list = `z.array(${zodOf(schema.items!)})`;
    const { 'x-kubernetes-list-type': type, 'x-kubernetes-list-map-keys': by } = schema;
    if (type === 'set') return `${list}.meta({ 'x-kubernetes-list-type': 'set' })`;
    const item = by && schemas[referenced(schema.items!)!]!;
    const keyed = by?.every((key) => item!.required?.includes(key) || item!.properties![key]!.default !== undefined);
    return keyed ? `${list}.meta({ 'x-kubernetes-list-map-keys': ${JSON.stringify(by)} })` : list;
  }

  function zodOf(schema: Schema): string {
    const id = referenced(schema);
    if (id) return nameOf(id) in BY_HAND || schemas[id]!.properties ? declare(id) : zodOf(schemas[id]!);
    if (schema.enum) return `z.enum(${JSON.stringify(schema.enum)})`;
    if (schema.type === 'array') return listOf(schema);
    if (schema.type === 'object') return `z.record(z.string(), ${zodOf(schema.additionalProperties!)})`;
    if (schema.type === 'integer') return schema.format === 'int32' ? 'z.int32()' : 'z.int()';
    if (schema.type === 'string' || schema.type === 'boolean' || schema.type === 'number') return `z.${schema.type}()`;
    throw new Error(`No zod schema is known for ${JSON.stringify(schema)}.`);
  }

  function declare(id: string): string {
    const name = `${nameOf(id)}Schema`;
    if (declared.has(id) || nameOf(id) in BY_HAND) return name;
    const { properties, required = [], 'x-kubernetes-map-type': mapType } = schemas[id]!;
    const fields = Object.entries(properties!)
      .filter(([field]) => id !== `${META}.ObjectMeta` || TEMPLATE_METADATA.includes(field))
      .map(([field, schema]) => {
        if (required.includes(field)) return `${field}: ${zodOf(schema)}`;
        const defaulted = keys.get(id)?.includes(field) && schema.default !== undefined;
        return `${field}: ${zodOf(schema)}.${defaulted ? `default(${JSON.stringify(schema.default)})` : 'optional()'}`;
      });
    const meta = mapType === 'atomic' ? `.meta({ 'x-kubernetes-map-type': 'atomic' })` : '';
    const value = `object<${typeOf(id)}>({ ${fields.join(', ')} })${meta}`;
    declared.set(id, `${EXPORTED.includes(id) ? 'export ' : ''}const ${name} = ${value};`);
    return name;
  }

  EXPORTED.forEach(declare);
  const byHand = Object.entries(BY_HAND).map(([name, value]) => `export const ${name}Schema = ${value};`);
  return [...byHand, ...declared.values()];
}
