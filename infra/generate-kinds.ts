// Writes lib/kinds/generated/ and lib/schemas/generated.ts from the discovery and OpenAPI of a real kube-apiserver.
// Run `node infra/generate-kinds.ts` with the wanted version of kube-apiserver on PATH.
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { format } from 'oxfmt';
import { Agent, request } from 'undici';
import style from '../.oxfmtrc.json' with { type: 'json' };
import { startControlPlane } from '../lib/control-plane/control-plane.ts';
import { schemaDeclarations, type Schema } from './generate-schemas.ts';

interface Kind {
  apiVersion: string;
  kind: string;
  plural: string;
  scope: string;
  /** Its key among the OpenAPI schemas. */
  id: string;
}

interface Group {
  versions: { groupVersion: string }[];
}

const OUT = new URL('../lib/kinds/generated/', import.meta.url);
const META = 'io.k8s.apimachinery.pkg.apis.meta.v1';
/** Types that are no kind of their own, but that functions pass around. */
const PARTS = [
  'io.k8s.api.autoscaling.v1.Scale',
  'io.k8s.api.core.v1.Container',
  'io.k8s.api.core.v1.PodSpec',
  'io.k8s.api.core.v1.PodTemplateSpec',
  `${META}.LabelSelector`,
];

async function readServer(): Promise<{ version: string; kinds: Kind[]; schemas: Record<string, Schema> }> {
  const plane = await startControlPlane({});
  const dispatcher = new Agent({ connect: { ca: await readFile(plane.caFile) } });
  async function get<T>(path: string): Promise<T> {
    const headers = { authorization: `Bearer ${plane.token}`, accept: 'application/json' };
    const { statusCode, body } = await request(plane.url + path, { dispatcher, headers });
    if (statusCode !== 200) throw new Error(`GET ${path} gave ${statusCode}: ${await body.text()}`);
    return (await body.json()) as T;
  }
  try {
    const { major, minor } = await get<{ major: string; minor: string }>('/version');
    const { groups } = await get<{ groups: Group[] }>('/apis');
    const kinds: Kind[] = [];
    const schemas: Record<string, Schema> = {};
    // Discovery lists a group's preferred version first.
    for (const apiVersion of ['v1', ...groups.flatMap(({ versions }) => versions.map((one) => one.groupVersion))]) {
      const path = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
      const { components } = await get<{ components: { schemas: Record<string, Schema> } }>(`/openapi/v3${path}`);
      Object.assign(schemas, components.schemas);
      const { resources } = await get<{ resources: { name: string; kind: string; namespaced: boolean }[] }>(path);
      for (const { name, kind, namespaced } of resources.filter((resource) => !resource.name.includes('/'))) {
        const id = Object.keys(components.schemas).find((key) => {
          const head = headOf(components.schemas[key]!);
          return head?.apiVersion === apiVersion && head.kind === kind;
        });
        if (!id) throw new Error(`OpenAPI has no schema for ${kind} (${apiVersion}).`);
        kinds.push({ apiVersion, kind, plural: name, scope: namespaced ? 'Namespaced' : 'Cluster', id });
      }
    }
    return { version: `${major}.${minor}`, kinds, schemas };
  } finally {
    await dispatcher.close();
    await plane.stop();
  }
}

function headOf(schema: Schema): { apiVersion: string; kind: string } | undefined {
  const [first] = schema['x-kubernetes-group-version-kind'] ?? [];
  return first && { apiVersion: [first.group, first.version].filter(Boolean).join('/'), kind: first.kind };
}

const capital = (word: string): string => word[0]!.toUpperCase() + word.slice(1);
const nameOf = (id: string): string => id.split('.').at(-1)!;
/** `io.k8s.api.apps.v1.Deployment` lives in `apps-v1`. */
const fileOf = (id: string): string =>
  id.includes('apimachinery') ? 'meta-v1' : id.split('.').slice(-3, -1).join('-');
const aliasOf = (file: string): string => file.replace(/-(\w)/g, (_, letter: string) => letter.toUpperCase());

const { version, kinds, schemas } = await readServer();
const wanted = new Set([...kinds.map(({ id }) => id), ...PARTS]);
const files = new Map<string, { imports: Set<string>; declarations: Map<string, string> }>();

function reference(id: string, file: string): string {
  if (!schemas[id]!.properties) return typeOf(schemas[id]!, file);
  wanted.add(id);
  if (fileOf(id) === file) return nameOf(id);
  files.get(file)!.imports.add(`import type * as ${aliasOf(fileOf(id))} from './${fileOf(id)}.ts';`);
  return `${aliasOf(fileOf(id))}.${nameOf(id)}`;
}

function typeOf(schema: Schema, file: string): string {
  if (schema.$ref) return reference(schema.$ref.split('/').at(-1)!, file);
  if (schema.allOf) return typeOf(schema.allOf[0]!, file);
  if (schema.oneOf) return schema.oneOf.map((option) => typeOf(option, file)).join(' | ');
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(' | ');
  if (schema.type === 'array') return `(${typeOf(schema.items!, file)})[]`;
  if (schema.type === 'object') return `Record<string, ${typeOf(schema.additionalProperties ?? {}, file)}>`;
  return schema.type === 'integer' ? 'number' : (schema.type ?? 'unknown');
}

function declare(id: string, file: string): string {
  const schema = schemas[id]!;
  const head = headOf(schema);
  const fields = Object.entries(schema.properties!).map(([name, field]) => {
    if (head && (name === 'apiVersion' || name === 'kind')) return `${name}: '${head[name]}';`;
    if (head && name === 'metadata') {
      files.get(file)!.imports.add(`import type { Metadata } from '../objects.ts';`);
      return 'metadata: Metadata;';
    }
    return `'${name}'${schema.required?.includes(name) ? '' : '?'}: ${typeOf(field, file)};`;
  });
  return `export interface ${nameOf(id)} {${fields.join('')}}`;
}

// The set grows as declarations refer to further schemas.
for (const id of wanted) {
  const file = fileOf(id);
  if (!files.has(file)) files.set(file, { imports: new Set(), declarations: new Map() });
  // A kind that is embedded in another, as a claim is in a StatefulSet, shares this declaration.
  files.get(file)!.declarations.set(nameOf(id), declare(id, file));
}

/** The first to have a name keeps it. Another version gets a suffix, another group a prefix. */
function exportName(resource: Kind): string {
  const first = kinds.find(({ kind }) => kind === resource.kind)!;
  if (first === resource) return resource.kind;
  const [group, groupVersion] = resource.apiVersion.split('/') as [string, string];
  if (first.apiVersion.startsWith(`${group}/`)) return resource.kind + capital(groupVersion);
  return capital(group.split('.')[0]!) + resource.kind;
}

async function write(file: string, lines: string[]): Promise<void> {
  const filepath = fileURLToPath(new URL(`${file}.ts`, OUT));
  const text = [`// Generated by infra/generate-kinds.ts from Kubernetes ${version}. Do not edit.`, ...lines].join(
    '\n',
  );
  await writeFile(filepath, (await format(filepath, text, style)).code);
}

await rm(OUT, { recursive: true, force: true });
await mkdir(OUT, { recursive: true });
for (const [file, { imports, declarations }] of files) {
  const names = [...declarations.keys()].sort();
  await write(file, [...[...imports].sort(), '', ...names.map((name) => declarations.get(name)!)]);
}
await write('index', [
  `import type { Resource } from '../objects.ts';`,
  ...[...new Set(kinds.map(({ id }) => fileOf(id)))]
    .sort()
    .map((file) => `import type * as ${aliasOf(file)} from './${file}.ts';`),
  '',
  ...PARTS.map((id) => `export type { ${nameOf(id)} } from './${fileOf(id)}.ts';`),
  '',
  `function kind<T extends { apiVersion: string; kind: string }>(apiVersion: T['apiVersion'], kind: T['kind'], plural: string, scope: 'Namespaced' | 'Cluster' = 'Namespaced'): Resource<T> {`,
  'return Object.freeze({ apiVersion, kind, plural, scope });}',
  '',
  ...kinds.flatMap((resource) => {
    const name = exportName(resource);
    const args = [
      resource.apiVersion,
      resource.kind,
      resource.plural,
      ...(resource.scope === 'Cluster' ? ['Cluster'] : []),
    ];
    return [
      `export type ${name} = ${aliasOf(fileOf(resource.id))}.${nameOf(resource.id)};`,
      `export const ${name} = kind<${name}>(${args.map((arg) => `'${arg}'`).join(', ')});`,
    ];
  }),
]);
const used = new Set<string>();
const declarations = schemaDeclarations(
  schemas,
  (id) => (used.add(fileOf(id)), `${aliasOf(fileOf(id))}.${nameOf(id)}`),
);
await write('../../schemas/generated', [
  ...[...used].sort().map((file) => `import type * as ${aliasOf(file)} from '../kinds/generated/${file}.ts';`),
  `import { z } from '../sdk/index.ts';`,
  `import { object } from './object.ts';`,
  '',
  ...declarations,
]);
console.log(`Wrote ${kinds.length} kinds of Kubernetes ${version}.`);
