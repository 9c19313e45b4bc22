// What the panel shows is in the address, so that it can be shared and Back returns to it.

/** `view` is `{ key }` for a timeline, `{ failing, offset }` for failing keys, `{ logs, key }`, or `{ search }`. */
export function linkTo(name, view = {}) {
  const given = Object.entries({ function: name, ...view }).filter(([, value]) => value);
  return `#${new URLSearchParams(given)}`;
}

/** As the value of `failing`, in place of a group's id. */
export const EVERY_ERROR = 'all';

export const CLOSED = '#/';

export function subject() {
  const {
    function: name,
    key,
    failing,
    offset,
    search,
    logs,
  } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { name, key, failing, offset, search, logs };
}
