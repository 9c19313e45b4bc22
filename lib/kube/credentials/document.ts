import type { ScalarTag } from 'yaml';

/** Text as editors and shells save it: UTF-8 or UTF-16, with or without a byte order mark, and any line ending. */
export function decodeText(bytes: Uint8Array): string {
  const little = (bytes[0] === 0xff && bytes[1] === 0xfe) || (bytes[0] !== 0 && bytes[1] === 0);
  const big = (bytes[0] === 0xfe && bytes[1] === 0xff) || (bytes[0] === 0 && bytes[1] !== 0);
  return new TextDecoder(little ? 'utf-16le' : big ? 'utf-16be' : 'utf-8').decode(bytes).replace(/\r\n?/g, '\n');
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Scalars stay text, so that a token or a name that looks like a number or a date survives. */
export const YAML_OPTIONS = { schema: 'failsafe', merge: true, uniqueKeys: false, prettyErrors: false } as const;

/** Only these lose nothing when turned back into text. A plugin's configuration needs them typed. */
const EXACT_SCALARS: ScalarTag = {
  tag: '!exact',
  default: true,
  test: /^(?:true|false|0|-?[1-9]\d{0,14})$/,
  resolve: parseJson,
};

/** The first document of JSON or YAML. The error gives a place and never quotes the text, which holds credentials. */
export async function parseDocument(text: string): Promise<unknown> {
  const json = parseJson(text);
  if (json !== undefined) return json;
  const { parseAllDocuments } = await import('yaml');
  const [document] = parseAllDocuments(text, { ...YAML_OPTIONS, customTags: ['null', EXACT_SCALARS] });
  const problem = document?.errors[0];
  if (problem) {
    const line = text.slice(0, problem.pos[0]).split('\n').length;
    throw new Error(`line ${line} is not valid YAML or JSON (${problem.code.toLowerCase().replaceAll('_', ' ')})`);
  }
  try {
    return document?.toJS();
  } catch {
    throw new Error('a YAML alias or merge key cannot be resolved');
  }
}

/** A scalar as text. Empty counts as unset, as in kubectl. */
export function textOf(value: unknown): string | undefined {
  return value !== '' && ['string', 'number', 'boolean'].includes(typeof value) ? String(value) : undefined;
}

export function textsOf(value: unknown): string[] {
  return Array.isArray(value) ? value.map((item) => String(item ?? '')) : [];
}

/** YAML 1.1's spellings of true, which kubectl reads. */
export function isTrue(value: unknown): boolean {
  return /^(?:true|yes|y|on)$/i.test(String(value));
}
