// Elements are only ever built here, and a string only ever becomes text.

const handlers = ['onclick', 'oninput', 'onchange', 'onsubmit', 'onkeydown'];
const shapes = new Set(['svg', 'path', 'rect']);

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== '');

// h('a.big.red', {href}, ...children) makes an element. The attributes are optional.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = shapes.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.setAttribute('class', classes.join(' '));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (handlers.includes(name)) element[name] = value;
      else if (value != null && value !== false) element.setAttribute(name, value === true ? '' : value);
    }
  }
  for (const child of present(children)) element.append(child);
  return element;
}

// patch gives parent these children while touching as little as it can, so focus,
// selection and scrolling outlast an update. An element with a data-key is reused
// only for the same key: a button never comes to mean another row.
export function patch(parent, ...children) {
  const wanted = [...h('div', null, children).childNodes];
  const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? ''}`;
  const spare = Map.groupBy(parent.childNodes, kind);
  const next = wanted.map((node) => update(spare.get(kind(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  next.forEach((node, i) => parent.childNodes[i] === node || parent.insertBefore(node, parent.childNodes[i] ?? null));
}

function update(old, node) {
  if (!old) return node;
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  }
  for (const {name, value} of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of handlers) old[name] = node[name];
  patch(old, [...node.childNodes]);
  return old;
}
