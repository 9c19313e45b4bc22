const SVG_TAGS = new Set(['svg', 'path', 'line']);

/** Makes an element. Children that are not nodes become text, so nothing is ever parsed as markup. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  if (classes.length > 0) element.setAttribute('class', classes.join(' '));
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== undefined && child !== null && child !== false && child !== '')
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/** Gives `parent` these children by changing what differs, so that focus and selected text survive a refresh. */
export function render(parent, ...children) {
  const focused = document.activeElement;
  const findAgain = parent.contains(focused) && identity(focused) && bookmark(focused);
  update(parent, nodes(children));
  // A list that grew or was sorted anew has the focused control in another place.
  if (findAgain && !focused.isConnected) findAgain()?.focus({ preventScroll: true });
}

/** What tells a link or a button from the others of its kind. */
const identity = (node) => node.href ?? node.name;

/** Gives a way to find a link or a button again once it is drawn anew, in the same part of the page if it is still there. */
export function bookmark(control) {
  const partOf = (each) => each.closest('section, aside')?.ariaLabel;
  const part = partOf(control);
  return () => {
    const same = [...document.querySelectorAll(control.tagName)].filter((each) => identity(each) === identity(control));
    return same.find((each) => partOf(each) === part) ?? same[0];
  };
}

function update(parent, wanted) {
  for (const [index, next] of wanted.entries()) {
    const current = parent.childNodes[index];
    if (!current) parent.append(next);
    // A link that now leads elsewhere is another link: a click that began on the old one must not follow it.
    else if (current.nodeName !== next.nodeName || identity(current) !== identity(next)) current.replaceWith(next);
    else if (current instanceof Text) {
      if (current.data !== next.data) current.data = next.data;
    } else {
      for (const name of current.getAttributeNames()) if (!next.hasAttribute(name)) current.removeAttribute(name);
      for (const { name, value } of next.attributes)
        if (current.getAttribute(name) !== value) current.setAttribute(name, value);
      update(current, [...next.childNodes]);
    }
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export const byId = (id) => document.getElementById(id);

/** `tone` is `good`, `warn`, `bad`, `busy` or `quiet`. */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);

export const section = (title, note, ...content) =>
  h('section', { 'aria-label': title }, h('h2', {}, title, h('small', {}, note)), content);

/** The API's sentences mark code with backquotes. */
export const prose = (text) => text.split('`').map((part, index) => (index % 2 ? h('code', {}, part) : part));
