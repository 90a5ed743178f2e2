import {post} from './api.js';
import {dialog} from './dialog.js';
import {h} from './dom.js';
import {age, count, number} from './format.js';
import {badge, button, card, empty, faint, filterBox, heading, link, live, mono, noMatch, pager, table} from './parts.js';
import {href} from './route.js';

export const sessions = () => [heading('Sessions', filterBox('Filter by id, address or node')), live('sessions', (page) => card(
  page.total === 0 ? noMatch() || empty('No ZooKeeper client has a session') : table(page.rows, (s) => s.id, [
    ['Session', (s) => mono(s.id)],
    ['Address', (s) => (s.address ? mono(s.address) : badge('warn', s.imported ? 'imported, not yet reconnected' : 'disconnected'))],
    ['Member', (s) => (s.imported ? faint('–') : s.member), 'num'],
    ['Connected', (s) => age(s.connected), 'num wide'],
    ['Timeout', (s) => `${number(s.timeout / 1000)}s`, 'num'],
    ['Watches', (s) => (s.address ? number(s.watches) : faint('–')), 'num'],
    ['Ephemerals', ephemerals, 'name'],
    ['', (s) => button('Close', () => close(s), 'risky'), 'actions'],
  ]), pager(page)))];

function ephemerals({ephemerals: total, paths}) {
  return total === 0 ? faint('none') : h('details', h('summary', count(total, 'node')),
    paths.map((path) => h('small', link(href('tree', {path}), mono(path)))),
    total > paths.length && h('small', `and ${number(total - paths.length)} more`));
}

function close(s) {
  dialog({
    title: `Close session ${s.id}?`, action: 'Close the session', danger: true,
    body: h('p', `Its client${s.address && ` at ${s.address}`} finds the session expired. Its ephemeral nodes (${number(s.ephemerals)}) go at once, `,
      'so its locks pass on while it may still be working.'),
    run: () => post('session/close', {id: s.id}).then(() => 'The session was closed.'),
  });
}
