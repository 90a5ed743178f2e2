import {post, refresh} from './api.js';
import {dialog, toast} from './dialog.js';
import {h} from './dom.js';
import {age, count, nameOf, number} from './format.js';
import {badge, button, card, cardHead, chip, commands, crumbs, empty, faint, filterBox, heading, link, live, mono, noMatch, pager, table} from './parts.js';
import {href, param} from './route.js';

const protocols = {zookeeper: 'ZooKeeper', eureka: 'Eureka', consul: 'Consul', nacos: 'Nacos'};

export const services = () => (param('path') ? oneService(param('path')) : allServices());

const allServices = () => [heading('Services', filterBox('Filter services')), live('services', (page) => card(
  page.total === 0 ? noMatch() || empty('No service is registered',
    h('p', 'Instances show here as they come, by ZooKeeper, Eureka, Consul or Nacos.'), commands('roost register web 127.0.0.1:8080'))
  : table(page.rows, (s) => s.path, [
    ['Service', (s) => [link(href('services', {path: s.path}), h('b', s.name)), s.catalog && h('small', s.catalog)], 'name'],
    ['Health', health],
    ['Up', (s) => [number(s.up), faint(` / ${number(s.up + s.down + s.out)}`)], 'num'],
    ['Instances', bar, 'wide'],
    ['Protocols', (s) => (s.protocols ?? []).map((p) => protocols[p] ?? p).join(', '), 'wide'],
  ]), pager(page)))];

function health(s) {
  return h('span.cluster',
    s.up === 0 && badge('bad', 'none up'),
    s.up > 0 && s.down === 0 && badge('good', 'healthy'),
    s.down > 0 && badge(s.up ? 'warn' : 'bad', `${number(s.down)} down`),
    s.out > 0 && badge('idle', `${number(s.out)} out of service`),
    s.unreadable > 0 && badge('warn', `${number(s.unreadable)} unreadable`));
}

function bar({up, down, out}) {
  return h('svg.bar', {viewBox: `0 0 ${up + down + out || 1} 1`, preserveAspectRatio: 'none', 'aria-hidden': 'true'},
    h('rect.good', {width: up, height: 1}), h('rect.bad', {x: up, width: down, height: 1}), h('rect.idle', {x: up + down, width: out, height: 1}));
}

const oneService = (path) => [
  heading(crumbs(['Services', href('services')], [nameOf(path)]), filterBox('Filter instances')),
  live('instances', ({service: s, unreadable, ...page}) => [
    unreadable && card(cardHead(count(s.unreadable, 'unreadable record'), faint('roost skips these, but Curator may fail the whole service.')), table(unreadable, (r) => r.path, [
      ['Node', (r) => link(href('tree', {path: r.path}), mono(nameOf(r.path))), 'name'],
      ['Fault', (r) => r.reason.replace(`${r.path}: `, ''), 'name'],
    ])),
    card(cardHead(count(s.up + s.down + s.out, 'instance'), health(s)),
      page.total === 0 ? noMatch() || empty('No instance is registered') : instances(page.rows), pager(page)),
  ]),
];

function status(i) {
  if (i.status === 'OUT_OF_SERVICE') return badge('idle', i.drained ? 'drained' : 'no weight');
  return badge({UP: 'good', STARTING: 'warn'}[i.status] ?? 'bad', i.status.toLowerCase());
}

const instances = (rows) => table(rows, (i) => i.path, [
  ['Instance', (i) => [link(href('tree', {path: i.path}), mono(i.address)), i.tls && faint(' TLS'), h('small', i.id)], 'name'],
  ['Status', (i) => [status(i), i.failing?.map((text) => h('small.clip', {title: text}, text))]],
  ['Zone', (i) => i.zone || faint('–')],
  ['Weight', (i) => number(i.weight), 'num'],
  ['Metadata', (i) => h('span.cluster', Object.entries(i.metadata ?? {}).map(([key, value]) => chip(`${key}=${value}`)), i.tags?.map(chip))],
  ['Protocol', (i) => [protocols[i.protocol] ?? i.protocol, i.permanent && h('small', 'permanent')]],
  ['Age', (i) => age(i.registered), 'num wide'],
  ['', (i) => [button(i.drained ? 'Undrain' : 'Drain', () => drain(i)), button('Evict', () => evict(i), 'risky')], 'actions'],
]);

async function drain(i) {
  try {
    await post('instance/drain', {path: i.path, drained: !i.drained});
    toast(i.drained ? `${i.address} is no longer drained.` : `${i.address} is drained.`);
    refresh();
  } catch (error) {
    dialog({title: `${i.address} was not changed`, body: h('div.problem', h('p', error.message))});
  }
}

function evict(i) {
  dialog({
    title: `Evict ${i.address}?`, action: 'Evict', danger: true,
    body: h('p', 'Its record is removed, and clients stop finding it. ',
      i.permanent ? 'It is permanent, so nothing brings it back.' : 'If it still runs it may register again: drain it to keep traffic away.'),
    run: () => post('instance/evict', {path: i.path}).then(() => `${i.address} was evicted.`),
  });
}
