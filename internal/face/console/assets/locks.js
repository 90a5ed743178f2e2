import {post} from './api.js';
import {dialog} from './dialog.js';
import {h} from './dom.js';
import {age, count, number} from './format.js';
import {badge, button, card, cardHead, commands, crumbs, empty, faint, heading, link, live, mono, pager, pathBox, table} from './parts.js';
import {go, href, param} from './route.js';

export function locks() {
  const path = param('path');
  return [
    heading(path ? crumbs(['Locks', href('locks')], [path.slice(1)]) : 'Locks', pathBox('Open a lock’s path', (typed) => go(href('locks', {path: typed})))),
    live('locks', (answer) => (answer.queue.total ? queue(path || '/', answer) : below(path, answer))),
  ];
}

const ownerName = (c) => (c.pid ? `${c.host} (pid ${c.pid})` : c.label || (c.since ? `session ${c.session}` : 'protected'));
const owner = (c) => [ownerName(c), c.pid > 0 && c.label && h('small', c.label)];
const token = (c) => (c.since ? mono(c.token) : faint('–'));

function below(path, {below: page, partial}) {
  return [
    card(page.total ? table(page.rows, (l) => l.path, [
      ['Lock', (l) => link(href('locks', {path: l.path}), mono(l.path)), 'name'],
      ['Holder', (l) => (!l.first ? faint('Open it to see') : l.holders > 1 ? count(l.holders, 'reader') : owner(l.first)), 'name'],
      ['Age', (l) => l.first && age(l.first.since), 'num'],
      ['Token', (l) => l.first && token(l.first), 'num wide'],
      ['Waiting', (l) => l.first && number(l.waiting), 'num'],
    ]) : empty(path ? 'Nobody holds this lock' : 'No lock was found',
      h('p', 'Locks show here while they are held, Curator’s and kazoo’s too.'), !path && commands('roost lock /locks/demo -- sleep 60')),
    pager(page)),
    partial && h('p.faint', 'The tree is too large to search whole. Open a lock’s path, or a path above it, to see what is missing.'),
  ];
}

function queue(path, {queue: page, holders}) {
  return card(
    cardHead(`${number(holders.length)} holding, ${number(page.total - holders.length)} waiting`,
      button('Force release', () => release(path, holders, page.rows[0]), 'risky')),
    table(page.rows, (c) => c.path, [
      ['State', (c, i) => (c.holding ? badge('good', 'holding') : badge('idle', `waiting ${number(page.offset + i - holders.length + 1)}`))],
      ['Owner', owner, 'name'],
      ['Mode', (c) => c.mode, 'wide'],
      ['Age', (c) => age(c.since), 'num'],
      ['Token', token, 'num'],
      ['Session', (c) => c.since > 0 && link(href('sessions', {filter: c.session}), mono(c.session)), 'num wide'],
    ]), pager(page));
}

function release(path, holders, first) {
  const from = holders.length === 1 && first.holding ? ownerName(first) : count(holders.length, 'holder');
  dialog({
    title: `Take ${path} from ${from}?`, action: 'Force release', danger: true,
    body: [
      h('p', 'The next in line starts at once, while the holder may still be working. ', h('b', 'Both can then run together'),
        ', and only a resource that checks fencing tokens keeps them apart.'),
      h('p', 'A Curator or kazoo holder is not told. Stop the holder first if you can.'),
    ],
    run: () => post('lock/release', {path, holders}).then(() => 'The lock was released.'),
  });
}
