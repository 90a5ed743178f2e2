// Dialogs. One stays open, with all that was typed, until its action has succeeded.

import {fromBase64, refresh, signIn, toBase64} from './api.js';
import {h, patch} from './dom.js';
import {asText, hexPairs, lossyText} from './format.js';
import {redraw} from './route.js';

let toastTimer;

export function toast(text) {
  const place = document.getElementById('toast');
  patch(place, h('p', text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(place), 4000);
}

// dialog calls run when the user confirms, and shows what it returns as a toast.
// explain may add to the message of a failure.
export function dialog({title, body, action, run, explain, danger = false, large = false}) {
  const problem = h('div', {role: 'alert'});
  const confirm = action && h(danger ? 'button.danger' : 'button.primary', {type: 'submit'}, action);
  const cancel = h('button.plain', {type: 'button', autofocus: danger, onclick: () => box.close()}, action ? 'Cancel' : 'Close');
  let typed = false, busy = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    confirm.setAttribute('aria-disabled', 'true');
    try {
      const result = await run();
      box.close();
      if (result) toast(result);
    } catch (error) {
      const denied = [401, 403].includes(error.status) && !box.querySelector('[type=password]');
      patch(problem, h('div.problem', h('p', error.message),
        denied && h('button.plain', {type: 'button', onclick: signInDialog}, 'Sign in'), await explain?.(error, confirm)));
    }
    busy = false;
    confirm.removeAttribute('aria-disabled');
    refresh();
  }

  const form = h('form', {
    onsubmit,
    oninput() { typed = large; },
    onkeydown(event) {
      if (event.key === 'Enter' && (event.ctrlKey || event.metaKey) && action) form.requestSubmit();
      if (event.key === 'Escape' && typed) { // one key must not throw an edit away
        event.preventDefault();
        cancel.focus();
      }
    },
  }, h('h2', title), body, problem, h('div.buttons', cancel, confirm));
  const box = h(large ? 'dialog.large' : 'dialog', {'aria-label': title}, form);
  const warn = (event) => typed && event.preventDefault();
  addEventListener('beforeunload', warn);
  box.onclose = () => {
    removeEventListener('beforeunload', warn);
    box.remove();
  };
  document.body.append(box);
  box.showModal();
}

export const field = (label, control, hint) => h('label', h('span', label), control, hint && h('small', hint));

export function signInDialog() {
  const user = h('input', {name: 'user', autocomplete: 'username', autocapitalize: 'off', spellcheck: 'false'});
  const password = h('input', {name: 'password', type: 'password', autocomplete: 'current-password', required: true});
  dialog({
    title: 'Sign in', action: 'Sign in',
    body: [
      field('User', user, 'A digest or SASL user. Leave it empty for the admin token.'),
      field('Password or admin token', password, 'The token is in the file admin-token, in this server’s data directory.'),
    ],
    async run() {
      await signIn(user.value.trim(), password.value);
      redraw();
    },
  });
}

// editor edits bytes, given and returned in base64. A text area would rewrite every
// line end, so CRLF is put back, and what could not come back as it was is edited as hex.
export function editor(data) {
  const bytes = fromBase64(data), text = asText(bytes);
  const crlf = text?.includes('\r') ?? false;
  const hex = text === null || (crlf && /\r(?!\n)|(?<!\r)\n/.test(text));
  const area = h('textarea.mono', {name: 'data', spellcheck: 'false', autocapitalize: 'off', wrap: hex ? 'soft' : 'off'});
  area.value = hex ? hexPairs(bytes) : text;
  area.setSelectionRange(0, 0);
  return {
    area,
    field: field(hex ? 'Data, in hex' : 'Data', area),
    value() {
      if (!hex) return toBase64(new TextEncoder().encode(crlf ? area.value.replaceAll('\n', '\r\n') : area.value));
      const digits = area.value.replace(/\s/g, '');
      if (digits.length % 2 || /[^0-9a-f]/i.test(digits)) throw new Error('The data must be pairs of hex digits.');
      return toBase64((digits.match(/../g) ?? []).map((pair) => parseInt(pair, 16)));
    },
    goTo(line, column) {
      const at = area.value.split('\n', line - 1).reduce((sum, before) => sum + before.length + 1, column - 1);
      area.setSelectionRange(at, at + 1);
      area.focus();
    },
  };
}

// editDialog saves over the revision that the user has seen. After a conflict it shows
// the other's data, from reread, and only then offers to replace that.
export function editDialog({title, seen, save, reread, edit = editor(seen.data), more}) {
  dialog({
    title, large: true, action: 'Save', body: [edit.field, more],
    async run() {
      await save({data: edit.value(), version: seen.version, mzxid: seen.mzxid});
      return 'Saved.';
    },
    async explain(error, confirm) {
      if (error.line) edit.goTo(error.line, error.column);
      const theirs = error.status === 409 && await reread().catch(() => null);
      if (!theirs) return null;
      seen = theirs;
      confirm.textContent = `Replace version ${theirs.version}`;
      return [h('p', 'Your text is kept above. Theirs is:'), h('pre', lossyText(fromBase64(theirs.data)))];
    },
  });
}
