/**
 * The API server reads an apply, and kubectl a file, as YAML 1.1, and not all JSON is that. Nothing here escapes a
 * surrogate pair: the parser takes those only as they are.
 */

/** It folds the line breaks among these into the spaces around them, and refuses the control characters. */
const UNREADABLE = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;
const STRING_AND_COLON = /"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?/g;
/** It looks this far for the colon after a key, unless the key is announced with `?`. */
const MAX_KEY_CHARS = 1024;
const ESCAPE_CHARS = '\\u0000'.length;

/** YAML that means what this JSON does. Knowing the longest key spares a search for long ones. */
export function jsonAsYaml(json: string, longestKey = Infinity): string {
  const text = json.replace(UNREADABLE, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, '0')}`);
  if ((longestKey + 1) * ESCAPE_CHARS < MAX_KEY_CHARS) return text;
  return text.replace(STRING_AND_COLON, (found, colon) =>
    colon && found.length > MAX_KEY_CHARS ? `? ${found}` : found,
  );
}
