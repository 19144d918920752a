// Elements are built here and nowhere else, and a string only ever becomes a text node.

const handlers = ['onclick', 'onsubmit', 'onchange', 'onclose'];
const shapes = new Set(['svg', 'g', 'path', 'rect', 'text', 'foreignObject']);

// h builds an element from a tag with its classes, such as "p.muted". Attributes may be left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const element = shapes.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (isShown(value)) element.setAttribute(name, value === true ? '' : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...rest.flat(Infinity).filter(isShown));
  return element;
}

const isShown = value => value !== false && value !== null && value !== undefined && value !== '';

// render changes only what differs, so that focus, selection, scrolling and typed text outlast an update.
// Siblings that come and go tell themselves apart by a data-key.
export function render(parent, ...content) {
  patchChildren(parent, h('div', content));
}

const keyOf = node => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ''}`;

function patchChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const children = [...wanted.childNodes].map(next => patch(spare.get(keyOf(next))?.shift(), next));
  for (const unused of [...spare.values()].flat()) unused.remove();
  const focused = document.activeElement;
  let place = parent.firstChild;
  for (const child of children) {
    if (child === place) place = place.nextSibling;
    else parent.insertBefore(child, place);
  }
  if (focused !== document.activeElement) focused.focus({preventScroll: true}); // Moving a node blurs it.
}

function patch(node, next) {
  if (!node) return next;
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== next.data) node.data = next.data;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!next.hasAttribute(name)) node.removeAttribute(name);
  for (const {name, value} of next.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  for (const name of handlers) node[name] = next[name];
  patchChildren(node, next);
  return node;
}
