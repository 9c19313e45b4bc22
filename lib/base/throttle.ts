/** For a warning that would otherwise flood the log. The result says yes at first, and then at most once in `everyMs`. */
export function throttle(everyMs: number): (now: number) => boolean {
  let last = -Infinity;
  return (now) => {
    if (now - last < everyMs) return false;
    last = now;
    return true;
  };
}
