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
    .filter((child) => child !== undefined && child !== false && child !== '')
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/** Gives `parent` these children by changing what differs, so that focus and selected text survive a refresh. */
export function render(parent, ...children) {
  const wanted = nodes(children);
  for (const [index, next] of wanted.entries()) {
    const current = parent.childNodes[index];
    if (!current) parent.append(next);
    // A link that now leads elsewhere is another link: a click that began on the old one must not follow it.
    else if (current.nodeName !== next.nodeName || current.href !== next.href) current.replaceWith(next);
    else if (current instanceof Text) {
      if (current.data !== next.data) current.data = next.data;
    } else {
      for (const name of current.getAttributeNames()) if (!next.hasAttribute(name)) current.removeAttribute(name);
      for (const { name, value } of next.attributes)
        if (current.getAttribute(name) !== value) current.setAttribute(name, value);
      render(current, [...next.childNodes]);
    }
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export const byId = (id) => document.getElementById(id);

/** `tone` is `good`, `warn`, `bad`, `busy` or `quiet`. */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);

export const linkTo = (name, key) => `#${new URLSearchParams({ function: name, ...(key && { key }) })}`;
