// Calls to the server, and the polling that keeps a view live.

const storageKey = 'roost.authorization';

export const signedIn = () => sessionStorage.getItem(storageKey) !== null;

// signIn keeps the credentials for this tab, if the server takes them.
export async function signIn(user, password) {
  const basic = (text) => `Basic ${toBase64(new TextEncoder().encode(text))}`;
  const authorization = user ? basic(`${user}:${password}`) : basic(`:${password.trim()}`);
  const status = await (await send('status', {headers: {authorization}})).json();
  if (!user && !status.admin) throw new Error('That is not this server’s admin token.');
  sessionStorage.setItem(storageKey, authorization);
}

export const signOut = () => sessionStorage.removeItem(storageKey);

export const toBase64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
export const fromBase64 = (text) => Uint8Array.from(atob(text ?? ''), (char) => char.charCodeAt(0));

// send throws an Error with the answer's status, which is 0 if there was none.
async function send(path, options = {}) {
  const headers = {...(signedIn() && {authorization: sessionStorage.getItem(storageKey)}), ...options.headers};
  let response;
  try {
    response = await fetch(`/ui/api/${path}`, {...options, headers, signal: AbortSignal.timeout(options.method ? 60000 : 15000)});
  } catch {
    const doubt = options.method ? ' The change may or may not have been made.' : '';
    throw Object.assign(new Error(`The server does not answer.${doubt}`), {status: 0});
  }
  if (response.ok || response.status === 304) return response;
  const failure = response.headers.get('content-type') === 'application/json' ? await response.json() : {error: await response.text()};
  throw Object.assign(new Error(failure.error), failure, {status: response.status});
}

export const get = async (name, query) => (await send(`${name}?${new URLSearchParams(query)}`)).json();

export async function post(name, body) {
  return (await send(name, {method: 'POST', headers: {'content-type': 'application/json'}, body: JSON.stringify(body)})).json();
}

const polls = new Set();

// poll asks for name, with the page's own query, every second while the page is
// visible. It rests longer after a dear answer, so the server works for it at most
// a twentieth of the time. show also learns whether the answer is the same as before.
export function poll(name, show, fail) {
  let timer, tag, answer, asked, turn = 0;
  async function ask() {
    clearTimeout(timer);
    const mine = ++turn;
    let rest = 1000;
    if (asked !== location.search) [asked, tag] = [location.search, null];
    try {
      const response = await send(name + asked, {headers: tag ? {'if-none-match': tag} : {}});
      const fresh = response.status === 304 ? null : await response.json();
      if (mine !== turn) return;
      [tag, answer] = [response.headers.get('etag'), fresh ?? answer];
      rest = Math.min(Math.max(rest, 20 * (response.headers.get('server-timing')?.match(/dur=(\d+)/)?.[1] ?? 0)), 5000);
      show(answer, !fresh);
    } catch (error) {
      if (mine !== turn) return;
      if (error.status === undefined) reportError(error);
      tag = null;
      fail(error);
    }
    if (mine === turn && !document.hidden) timer = setTimeout(ask, rest);
  }
  polls.add(ask);
  ask();
  return () => {
    turn++;
    clearTimeout(timer);
    polls.delete(ask);
  };
}

export const refresh = () => polls.forEach((ask) => ask());

document.addEventListener('visibilitychange', () => document.hidden || refresh());
