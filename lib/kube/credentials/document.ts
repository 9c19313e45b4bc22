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

/** The first document of JSON or YAML. The error gives a place and never quotes the text, which holds credentials. */
export async function parseDocument(text: string): Promise<unknown> {
  const json = parseJson(text);
  if (json !== undefined) return json;
  const { readYaml } = await import('../yaml.ts');
  // A token or a name may look like a number. Only an extension, which goes to a plugin, has values of any type.
  const [document] = readYaml(text, { keepsText: (keys) => !keys.includes('extension') });
  return document;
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
