// The frame around the views: navigation, banners, the account, the theme and the keys.

import {poll, refresh, signedIn, signOut} from './api.js';
import {configuration} from './config.js';
import {dialog, signInDialog} from './dialog.js';
import {h, patch} from './dom.js';
import {setClock} from './format.js';
import {locks} from './locks.js';
import {overview} from './overview.js';
import {button} from './parts.js';
import {go, leaveView, param, redraw} from './route.js';
import {services} from './services.js';
import {sessions} from './sessions.js';
import {tree} from './tree.js';

const views = [
  {title: 'Overview', url: '/', build: overview},
  {title: 'Services', url: '/ui/services', build: services},
  {title: 'Locks', url: '/ui/locks', build: locks},
  {title: 'Tree', url: '/ui/tree', build: tree},
  {title: 'Configuration', url: '/ui/config', build: configuration},
  {title: 'Sessions', url: '/ui/sessions', build: sessions},
];

const byID = (id) => document.getElementById(id);
const main = byID('view');

function showView() {
  const view = views.find(({url}) => url === location.pathname) ?? views[0];
  const focusWasInside = main.contains(document.activeElement);
  leaveView();
  document.title = [param('name') || param('path'), view.title, 'roost'].filter(Boolean).join(' · ');
  patch(byID('views'), views.map(({title, url}) => h('a', {href: url, 'aria-current': url === view.url && 'page'}, title)));
  main.replaceChildren(...view.build());
  if (focusWasInside) main.focus({preventScroll: true});
  scrollTo(0, 0);
}

const banner = (tone, title, text) => h(`p.banner.${tone}`, h('strong', title), ' ', text);

function showStatus(status, away) {
  if (status.now) setClock(status.now);
  patch(byID('banners'),
    away && banner('bad', 'The server does not answer.', 'This is what it last said. The page keeps trying.'),
    status.noQuorum && banner('bad', 'No quorum.', 'This member cannot reach a majority. It refuses writes, and what it shows may be old.'),
    status.preserving && banner('warn', 'Self-preservation is acting.',
      'Too few Eureka instances renew on time, so none is evicted. Some that are listed may be dead.'));
  const leave = () => {
    signOut();
    redraw();
    refresh();
  };
  patch(byID('account'),
    (status.user || status.admin) && h('span.who', status.admin ? 'admin' : status.user),
    signedIn() ? button('Sign out', leave, 'quiet') : button('Sign in', signInDialog, 'quiet'),
    button('◐', switchTheme, 'quiet', {'aria-label': 'Switch between light and dark', title: 'Light or dark'}),
    button('?', showKeys, 'quiet', {'aria-label': 'Keys', title: 'Keys'}));
}

// The theme follows the system's, unless the user has chosen the other one.
function switchTheme() {
  if (localStorage.getItem('roost.theme')) localStorage.removeItem('roost.theme');
  else localStorage.setItem('roost.theme', matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark');
  applyTheme();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem('roost.theme') ?? '';
}

function showKeys() {
  const keys = [['1 … 6', 'Go to a view'], ['/', 'Filter, or type a path'], ['j  k', 'Next and previous row'], ['Enter', 'Open'],
    ['u', 'Up one level'], ['Ctrl+Enter', 'Save'], ['Esc', 'Close']];
  dialog({title: 'Keys', body: h('dl', keys.map(([key, does]) => [h('dt', h('kbd', key)), h('dd', does)]))});
}

function moveRow(by) {
  const rows = [...main.querySelectorAll('tbody tr:has(a, button)')];
  rows[Math.max(rows.indexOf(document.activeElement.closest('tr')) + by, 0)]?.querySelector('a, button').focus();
}

const shortcuts = {
  '/': () => (main.querySelector('[type=search]') ?? main.querySelector('input'))?.select(),
  '?': showKeys,
  j: () => moveRow(1),
  k: () => moveRow(-1),
  u: () => [...main.querySelectorAll('h1 a')].at(-1)?.click(),
  ...Object.fromEntries(views.map(({url}, i) => [i + 1, () => go(url)])),
};

addEventListener('keydown', (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog')) return;
  if (event.target.matches('input, select')) {
    if (event.key === 'Escape') main.focus();
  } else if (shortcuts[event.key]) {
    event.preventDefault();
    shortcuts[event.key]();
  }
});

addEventListener('click', (event) => {
  const target = event.target.closest('a[href^="/"]');
  if (target && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    go(target.href);
  }
});

addEventListener('popstate', showView);
applyTheme();
showView();
poll('status', showStatus, (error) => showStatus({}, error.status === 0 || error.status >= 500));
