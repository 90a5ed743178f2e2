import {fromBase64, get, post} from './api.js';
import {dialog, editDialog, editor, field} from './dialog.js';
import {h, patch} from './dom.js';
import {age, join, lossyText, moment, size} from './format.js';
import {badge, button, card, cardHead, commands, crumbs, empty, faint, filterBox, heading, link, live, mono, namePager, noMatch, table} from './parts.js';
import {adjust, go, href, param} from './route.js';

const defaultRoot = '/config';
const here = (query) => href('config', {root: param('root'), ...query});

export function configuration() {
  const root = param('root') || defaultRoot, name = param('name');
  return name ? oneDocument({root, name}) : allDocuments(root);
}

const allDocuments = (root) => [
  heading('Configuration', filterBox('Filter documents'), button('New document', () => create(root), 'primary')),
  live('documents', (page) => [
    page.roots.length > 1 && h('nav.cluster', {'aria-label': 'Stores'}, page.roots.map((other) =>
      h('a.chip', {href: href('config', {root: other === defaultRoot ? '' : other}), 'aria-current': other === root && 'true'}, other))),
    card(page.rows.length === 0 ? noMatch() || empty('No document yet', commands('roost config set app.yml \'colour: blue\''))
    : table(page.rows, (d) => d.name, [
      ['Document', (d) => [link(here({name: d.name}), mono(d.name)), ' ', d.protected && badge('warn', 'protected')], 'name'],
      ['Version', (d) => !d.protected && d.version, 'num'],
      ['Size', (d) => !d.protected && size(d.bytes), 'num wide'],
      ['Changed', (d) => !d.protected && age(d.modified, ' ago'), 'num'],
    ]), namePager(page)),
  ]),
];

const oneDocument = (place) => [
  heading(crumbs(['Configuration', here()], [place.name]), link(href('tree', {path: join(place.root, place.name)}), 'Show in the tree')),
  live('document', (doc) => h('div.split.reversed', h('div.region', doc.chosen ? change(place, doc) : content(place, doc)), history(doc)), {still: true}),
];

// mostLines bounds the lines that get an element each, for their number or colour.
const mostLines = 5000;

function lines(text, kind, classOf = () => null) {
  const all = text.replace(/\r?\n$/, '').split(/\r?\n/);
  return h(`pre.data.${kind}`, {tabindex: 0}, all.length > mostLines ? text : all.map((line) => h('span', {class: classOf(line)}, line, '\n')));
}

function content(place, doc) {
  return card(
    cardHead([`Version ${doc.version} `, faint(doc.format)], button('Edit', () => edit(place, doc), 'primary'), button('Delete', () => remove(place, doc), 'risky')),
    doc.fault && h('p.banner.warn', doc.fault),
    lines(lossyText(fromBase64(doc.data)), 'numbered'));
}

const diff = (text) => lines(text.split('\n').slice(2).join('\n'), 'diff', (line) => ({'+': 'added', '-': 'removed', '@': 'faint'})[line[0]]);

function change(place, doc) {
  const {version, made, rollback} = doc.chosen;
  return [
    card(cardHead(`What version ${version} changed`, button('Show the document', () => adjust({version: ''}))),
      made ? diff(made) : h('p.inset.faint', 'There is no earlier text that differs.')),
    version !== doc.version && card(cardHead('What rolling back would change', button(`Roll back to ${version}`, () => rollBack(place, doc), 'risky')),
      rollback ? diff(rollback) : h('p.inset.faint', 'The text is the same as now.')),
  ];
}

const history = (doc) => card(cardHead('History'), table(doc.history, (v) => `${v.version} ${v.modified}`, [
  ['Version', (v, i) => [
    button(`v${v.version}`, () => adjust({version: v.version}), 'tab', {disabled: v.hidden, 'aria-pressed': String(v.version === doc.chosen?.version)}),
    ' ', i === 0 && badge('good', 'now'), v.hidden && badge('warn', 'protected')]],
  ['Saved, UTC', (v) => moment(v.modified).slice(0, 19), 'num'],
]));

// checker returns a line that tells, as the user types, what the server makes of the syntax.
function checker(content, name, ...inputs) {
  const verdict = h('p.verdict', {role: 'status'});
  let timer, turn = 0;
  async function check() {
    const mine = ++turn;
    let said;
    try {
      const format = await post('document/check', {name: name(), data: content.value()});
      said = format ? badge('good', `valid ${format}`) : faint('Only .yml, .yaml, .json and .properties are checked.');
    } catch (error) {
      said = error.status !== 0 && h('span.fault', error.message);
    }
    if (mine === turn) patch(verdict, said);
  }
  for (const input of [content.area, ...inputs]) {
    input.oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(check, 300);
    };
  }
  check();
  return verdict;
}

function edit(place, doc) {
  const content = editor(doc.data);
  editDialog({
    title: `Edit ${place.name}`, seen: doc, edit: content, more: checker(content, () => place.name),
    save: (edited) => post('document/set', {...place, ...edited}), reread: () => get('document', place),
  });
}

function create(root) {
  const input = h('input.mono', {name: 'name', required: true, placeholder: 'app.yml', spellcheck: 'false', autocapitalize: 'off'});
  const name = () => input.value.trim(), content = editor('');
  dialog({
    title: `New document in ${root}`, action: 'Create', large: true,
    body: [field('Name', input), content.field, checker(content, name, input)],
    async run() {
      await post('document/set', {root, name: name(), data: content.value(), new: true});
      go(here({name: name()}));
      return 'Created.';
    },
    explain: (error) => error.line && content.goTo(error.line, error.column),
  });
}

function rollBack(place, {version, mzxid, chosen}) {
  dialog({
    title: `Roll ${place.name} back to version ${chosen.version}?`, action: 'Roll back', danger: true,
    body: h('p', `Its text is saved as a new version, which clients get at once. Version ${version} stays in the history.`),
    async run() {
      await post('document/rollback', {...place, version, mzxid, to: chosen.version});
      adjust({version: ''});
      return 'Rolled back.';
    },
  });
}

function remove(place, {version, mzxid}) {
  dialog({
    title: `Delete ${place.name}?`, action: 'Delete', danger: true,
    body: h('p', 'Its history goes with it. This cannot be undone.'),
    async run() {
      await post('document/delete', {...place, version, mzxid});
      go(here());
      return 'Deleted.';
    },
  });
}
