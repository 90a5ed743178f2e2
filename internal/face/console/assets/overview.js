import {h} from './dom.js';
import {count, duration, number, size} from './format.js';
import {badge, card, cardHead, commands, empty, faint, heading, link, live, mono, table} from './parts.js';

export const overview = () => [heading('Overview'), live('overview', (o) => [
  o.empty && welcome(o.members.find((m) => m.self)),
  h('div.tiles',
    tile(link('/ui/tree', 'Nodes'), o.nodes, `${number(o.ephemerals)} ephemeral · ${size(o.bytes)}`),
    tile(link('/ui/sessions', 'Sessions'), o.sessions, count(o.members.reduce((sum, m) => sum + m.connections, 0), 'connection')),
    tile('Watches', o.watches, 'on all members'),
    tile(link('/ui/services', 'Leases'), o.leases, 'Eureka, Consul, Nacos')),
  h('div.halves', chart('ZooKeeper requests', o.traffic ?? [], 'rate', perSecond), chart('Mean latency', o.traffic ?? [], 'latency', delay)),
  card(cardHead('Members'), members(o.members)),
])];

const perSecond = (rate) => `${number(rate)}/s`;
const delay = (millis) => (millis > 0 && millis < 1 ? `${number(millis * 1000)} µs` : `${number(millis)} ms`);

const tile = (title, value, note) => h('section.card.tile', h('h2', title), h('strong', number(value)), faint(note));

function welcome(self) {
  const port = self.address.split(':').at(-1);
  return card(empty('Nothing is stored yet', h('p', 'Try these, and watch the other views change.'), commands(
    `export ROOST_SERVER=${location.hostname}:${port}`,
    'roost create /hello world',
    'roost config set app.yml \'colour: blue\'',
    'roost register web 127.0.0.1:8080 &',
    'roost lock /locks/demo -- sleep 60')));
}

function chart(title, points, measure, spell) {
  const now = points.at(-1);
  const head = cardHead(title, h('strong.reading', now ? spell(now[measure]) : '–'));
  if (points.length < 2) return card(head, h('div.chart.waiting', faint('Measuring…')));
  const span = now.at - points[0].at;
  const peak = Math.max(...points.map((p) => p[measure])) || 1;
  const step = 10 ** Math.floor(Math.log10(peak));
  const top = Math.ceil(peak * 1.05 / step) * step;
  const line = `M${points.map((p) => `${((p.at - points[0].at) / span * 100).toFixed(2)},${(100 - p[measure] / top * 100).toFixed(2)}`).join('L')}`;
  return card(head, h('div.chart',
    h('div.scale', faint(spell(top)), faint('0')),
    h('svg', {viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title}, over the last ${duration(span)}`},
      h('path.grid', {d: 'M0,0H100M0,50H100M0,100H100'}), h('path.area', {d: `${line}V100H0Z`}), h('path.line', {d: line})),
    h('div.span', faint(`${duration(span)} ago`), faint('now'))));
}

function role(m) {
  if (!m.reachable) return badge('bad', 'unreachable');
  if (m.noQuorum) return h('span.cluster', badge('idle', m.role), badge('warn', 'no quorum'));
  return badge(['leader', 'standalone'].includes(m.role) ? 'good' : 'idle', m.role);
}

const known = (cell) => (m) => (m.reachable ? cell(m) : faint('–'));

const members = (rows) => table(rows, (m) => m.id, [
  ['Member', (m) => [h('b', m.id), m.self && faint(' this one')]],
  ['Role', role],
  ['Address', (m) => (m.address ? mono(m.address) : [mono(m.peerAddress), h('small', 'peer port')]), 'name'],
  ['Lag', known((m) => number(m.lag)), 'num'],
  ['Zxid', known((m) => mono(m.zxid)), 'num wide'],
  ['Connections', known((m) => number(m.connections)), 'num wide'],
  ['Watches', known((m) => number(m.watches)), 'num wide'],
  ['Uptime', known((m) => duration(m.uptime)), 'num wide'],
  ['Version', known((m) => m.version), 'num wide'],
]);
