// Numbers, times and bytes as people read them.

import {h} from './dom.js';

let skew = 0;

export function setClock(serverNow) {
  skew = serverNow - Date.now();
}

export const number = (n) => n.toLocaleString('en-US', n < 100 ? {maximumSignificantDigits: 3} : {maximumFractionDigits: 0});
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return `${number(Math.round(bytes / 1024 ** power * 10) / 10)}\u00a0${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

export function duration(millis) {
  const s = Math.max(0, Math.floor(millis / 1000));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

export const moment = (millis) => (millis ? new Date(millis).toISOString().replace('T', ' ').replace('Z', ' UTC') : '–');
export const age = (millis, suffix = '') => (millis ? h('time', {title: moment(millis)}, duration(Date.now() + skew - millis) + suffix) : '–');

export const join = (parent, name) => `${parent === '/' ? '' : parent}/${name}`;
export const parentOf = (path) => path.slice(0, path.lastIndexOf('/')) || '/';
export const nameOf = (path) => path.slice(path.lastIndexOf('/') + 1);

// asText returns null for bytes that are not plain UTF-8 text.
export function asText(bytes) {
  try {
    const text = new TextDecoder('utf-8', {fatal: true, ignoreBOM: true}).decode(bytes);
    return /[\0-\x08\x0b\x0c\x0e-\x1f]/.test(text) ? null : text;
  } catch {
    return null;
  }
}

export const lossyText = (bytes) => new TextDecoder().decode(bytes);

export const hexPairs = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(' ');

export function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const row = bytes.subarray(at, at + 16);
    const chars = Array.from(row, (byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : '.')).join('');
    lines.push(`${at.toString(16).padStart(6, '0')}  ${hexPairs(row).padEnd(47)}  ${chars}`);
  }
  return lines.join('\n');
}

// indentJSON returns null unless text is a JSON object or array. It only moves white
// space, since parsing and printing would round large numbers and drop repeated keys.
export function indentJSON(text) {
  try {
    if (!(JSON.parse(text) instanceof Object)) return null;
  } catch {
    return null;
  }
  const deepestIndent = 24, mostColoured = 50000;
  let depth = 0;
  const newline = () => `\n${'  '.repeat(Math.min(depth, deepestIndent))}`;
  const tokens = text.match(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g);
  const coloured = text.length <= mostColoured;
  const parts = tokens.map((token, i) => {
    switch (token) {
      case '{': case '[': depth++; return token + newline();
      case '}': case ']': depth--; return newline() + token;
      case ',': return token + newline();
      case ':': return ': ';
      default: return coloured && tokens[i + 1] !== ':' ? h(token[0] === '"' ? 'span.string' : 'span.literal', token) : token;
    }
  });
  return coloured ? parts : parts.join('');
}
