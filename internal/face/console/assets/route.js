// The URL says all that a view shows: its path chooses the view, and its query the rest.

import {poll, refresh} from './api.js';

export const param = (name) => new URLSearchParams(location.search).get(name) ?? '';

export function href(view, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value !== '' && value != null)));
  return `/ui/${view}${search && '?'}${search.replaceAll('%2F', '/')}`;
}

// redraw builds the view anew.
export const redraw = () => dispatchEvent(new PopStateEvent('popstate'));

export function go(url) {
  history.pushState(null, '', url);
  redraw();
}

// adjust changes the query of the view that is showing, and keeps the view.
export function adjust(changes) {
  const query = {...Object.fromEntries(new URLSearchParams(location.search)), ...changes};
  history.replaceState(null, '', href(location.pathname.split('/')[2], query));
  refresh();
}

const stops = [];

// pollWhileShown is poll, until the view is left.
export function pollWhileShown(name, show, fail) {
  stops.push(poll(name, show, fail));
}

export const leaveView = () => stops.splice(0).forEach((stop) => stop());
