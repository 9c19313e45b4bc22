/** JSON text of lists, or of maps, that are nested this deep around `core`. */
export function nested(shape: 'lists' | 'maps', depth: number, core = '1'): string {
  const [open, close] = shape === 'lists' ? ['[', ']'] : ['{"a":', '}'];
  return open.repeat(depth) + core + close.repeat(depth);
}
