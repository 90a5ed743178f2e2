// What the views are made of.

import {h, patch} from './dom.js';
import {signInDialog} from './dialog.js';
import {number} from './format.js';
import {adjust, param, pollWhileShown} from './route.js';

// live returns an element that shows render(answer), for as long as the view does.
// While the server is away it keeps the last answer, which a banner says. A region
// that is dear to draw and tells no ages is `still`: it is drawn only for news.
export function live(name, render, {refused = refusal, still = false} = {}) {
  const region = h('div.region', {'aria-busy': 'true'});
  let drawn;
  const draw = (content) => {
    patch(region, content);
    region.removeAttribute('aria-busy');
  };
  pollWhileShown(name, (answer, same) => {
    if (!(still && same && drawn)) draw(render(answer));
    drawn = true;
  }, (error) => {
    drawn = false;
    if (error.status !== 0) draw(refused(error));
  });
  return region;
}

export function refusal(error) {
  const title = {401: 'Sign in to continue', 403: 'Protected', 404: 'Not found'}[error.status] ?? 'This cannot be shown';
  return card(empty(title, h('p', error.message), [401, 403].includes(error.status) && button('Sign in', signInDialog, 'primary')));
}

export const button = (label, onclick, kind = 'plain', attributes = {}) => h(`button.${kind}`, {type: 'button', onclick, ...attributes}, label);
export const link = (url, ...children) => h('a', {href: url}, children);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const chip = (text) => h('span.chip', {title: text}, text);
export const mono = (...children) => h('span.mono', children);
export const faint = (...children) => h('span.faint', children);
export const card = (...children) => h('section.card', children);
export const cardHead = (title, ...tools) => h('div.card-head', h('h2', title), tools);
export const empty = (title, ...children) => h('div.empty', h('h2', title), children);
export const commands = (...lines) => h('pre.commands', lines.map((line) => h('code', line)));
export const heading = (title, ...tools) => h('div.heading', h('h1', title), h('div.tools', tools));

// crumbs takes [text, url] pairs, of which the last is the place itself.
export function crumbs(...steps) {
  return steps.map(([text, url], i) => [i > 0 && h('span.slash', '/'), i < steps.length - 1 ? link(url, text) : h('span', text)]);
}

export function filterBox(label) {
  let timer;
  const box = h('input', {
    type: 'search', placeholder: label, 'aria-label': label, 'aria-keyshortcuts': '/', value: param('filter'), spellcheck: 'false',
    oninput() {
      clearTimeout(timer);
      timer = setTimeout(() => box.isConnected && adjust({filter: box.value, offset: '', after: ''}), 120);
    },
  });
  return box;
}

// pathBox calls open with a path that the user has typed.
export function pathBox(label, open) {
  const box = h('input.mono', {placeholder: label, 'aria-label': label, spellcheck: 'false', autocapitalize: 'off'});
  return h('form', {onsubmit(event) {
    event.preventDefault();
    open(`/${box.value.trim().replace(/^\/+|\/+$/g, '')}`);
  }}, box);
}

// table takes columns as [title, cell, class]. The class `wide` hides one in a narrow window.
export function table(rows, key, columns) {
  return h('div.scroll', h('table',
    h('thead', h('tr', columns.map(([title, , kind]) => h('th', {class: kind, scope: 'col', 'aria-label': title ? null : 'Actions'}, title)))),
    h('tbody', rows.map((row, i) => h('tr', {'data-key': key(row)}, columns.map(([title, cell, kind]) => h('td', {class: kind, 'data-title': title}, cell(row, i))))))));
}

const steps = (text, back, backLabel, forward) => h('div.pager', faint(text),
  button(backLabel, () => adjust(back), 'plain', {disabled: !back}), button('Next', () => adjust(forward), 'plain', {disabled: !forward}));

export function pager({rows, offset, total, size}) {
  const end = offset + rows.length;
  return total > size && steps(`${number(offset + 1)}–${number(end)} of ${number(total)}`,
    offset > 0 && {offset: Math.max(offset - size, 0) || ''}, 'Previous', end < total && {offset: end});
}

// namePager pages through a node's children, which are found by name and not by position.
export function namePager({rows, matches, more, byAge}) {
  return (more || param('after')) && steps(`${number(rows.length)} of ${number(matches)}${byAge ? ', oldest first' : ''}`,
    param('after') && {after: ''}, 'First', more && {after: rows.at(-1).name});
}

export const noMatch = () => param('filter') && empty('Nothing matches the filter');
