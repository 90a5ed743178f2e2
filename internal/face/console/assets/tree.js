import {fromBase64, get, post} from './api.js';
import {dialog, editDialog, editor, field} from './dialog.js';
import {h} from './dom.js';
import {asText, hexDump, indentJSON, join, lossyText, moment, nameOf, number, parentOf, size} from './format.js';
import {badge, button, card, cardHead, chip, crumbs, empty, faint, filterBox, heading, link, live, mono, namePager, noMatch, pathBox, refusal, table} from './parts.js';
import {adjust, go, href, param} from './route.js';

const open = (path) => go(href('tree', {path}));

export function tree() {
  const path = param('path') || '/';
  const names = path.split('/').filter(Boolean);
  const steps = names.map((name, i) => [name, href('tree', {path: `/${names.slice(0, i + 1).join('/')}`})]);
  return [
    heading(crumbs(['Tree', href('tree')], ...steps), pathBox('Go to a path', open), button('New child', () => create(path), 'primary')),
    h('div.split',
      card(h('div.card-head', filterBox('Filter children')), live('children', (page) => children(path, page), {refused: () => empty('No children to show')})),
      live('node', (node) => details(path, node), {refused: refusal, still: true})),
  ];
}

function children(path, page) {
  return [page.rows.length === 0 ? noMatch() || empty('No children') : table(page.rows, (c) => c.name, [
    ['Name', (c) => [link(href('tree', {path: join(path, c.name)}), mono(c.name)), ' ',
      c.protected && badge('warn', 'protected'), c.ephemeral && badge('idle', 'ephemeral')], 'name'],
    ['Children', (c) => c.children > 0 && number(c.children), 'num'],
    ['Size', (c) => c.bytes > 0 && faint(size(c.bytes)), 'num'],
  ]), namePager(page)];
}

function details(path, node) {
  const owner = node.lease ? [mono(node.owner), faint(` ${node.lease} lease`)] : node.owner && link(href('sessions', {filter: node.owner}), mono(node.owner));
  const stat = {
    version: node.version, cversion: node.cversion, aversion: node.aversion, numChildren: number(node.children),
    ctime: moment(node.created), mtime: moment(node.modified), czxid: node.czxid, mzxid: node.mzxid, pzxid: node.pzxid,
    ephemeralOwner: owner ?? 'none',
  };
  return [
    data(path, node),
    card(cardHead('Stat'), h('dl.stat', Object.entries(stat).map(([name, value]) => h('div', h('dt', name), h('dd.mono', value))))),
    card(cardHead('ACL'), h('p.cluster.inset', node.acl.map(chip))),
  ];
}

function data(path, node) {
  const bytes = fromBase64(node.data), text = asText(bytes), json = text && indentJSON(text);
  const forms = {text: () => lossyText(bytes), ...(json && {json: () => json}), hex: () => hexDump(bytes)};
  const form = Object.hasOwn(forms, param('as')) ? param('as') : json ? 'json' : text === null ? 'hex' : 'text';
  const tab = (name) => button({text: 'Text', json: 'JSON', hex: 'Hex'}[name], () => adjust({as: name}), 'tab', {'aria-pressed': String(name === form)});
  return card(
    cardHead(['Data ', faint(size(bytes.length))], bytes.length > 0 && h('span.tabs', Object.keys(forms).map(tab)),
      button('Edit', () => (node.document ? go(href('config', {root: parentOf(path), name: nameOf(path)})) : edit(path, node))),
      path !== '/' && button('Delete', () => remove(path, node), 'risky')),
    bytes.length ? h(`pre.data.${form}`, {tabindex: 0}, forms[form]()) : h('p.inset.faint', node.data === null ? 'Null' : 'Empty'));
}

function edit(path, node) {
  editDialog({title: `Edit ${path}`, seen: node, save: (change) => post('node/set', {path, ...change}), reread: () => get('node', {path})});
}

function create(parent) {
  const name = h('input.mono', {name: 'name', required: true, spellcheck: 'false', autocapitalize: 'off'});
  const mode = h('select', h('option', {value: 0}, 'Persistent'), h('option', {value: 2}, 'Sequential'), h('option', {value: 4}, 'Container'));
  const acl = h('textarea.mono.short', {name: 'acl', spellcheck: 'false', placeholder: 'The same as its parent’s'});
  const content = editor('');
  dialog({
    title: `New child of ${parent}`, action: 'Create', large: true,
    body: [h('div.halves', field('Name', name), field('Mode', mode)), content.field,
      field('ACL', acl, 'An entry a line, such as world:anyone:r, or auth::cdrwa for yourself.')],
    async run() {
      open((await post('node/create', {parent, name: name.value.trim(), data: content.value(), mode: Number(mode.value), acl: acl.value})).path);
      return 'Created.';
    },
  });
}

function remove(path, {version, mzxid, children, owner}) {
  if (children > 0) {
    dialog({title: `${path} has children`, body: h('p', 'Delete them first, or the whole subtree with ', mono('roost rm -r'), '.')});
    return;
  }
  dialog({
    title: `Delete ${path}?`, action: 'Delete', danger: true,
    body: h('p', 'This cannot be undone.', owner && ' The node is ephemeral, and its owner may be relying on it.'),
    async run() {
      await post('node/delete', {path, version, mzxid});
      open(parentOf(path));
      return 'Deleted.';
    },
  });
}
