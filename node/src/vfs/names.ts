// File names are bytes, which need not be UTF-8. Here they are held as latin1 strings, one character to a byte, and
// called raw. Tables hold them in the workers' reversible escape.
import { isUtf8 } from 'node:buffer';

const MAX_NAME_BYTES = 255;
const MAX_PATH_BYTES = 2500;

export const toBytes = (raw: string) => Buffer.from(raw, 'latin1');
export const toRaw = (text: string) => Buffer.from(text).toString('latin1');

/** U+FFFD, then the hex of a byte that isn't ASCII. */
const ESCAPE = /\xEF\xBF\xBD([89A-F][0-9A-F])/g;

/** A real U+FFFD that would read as an escape, or what may be one character, or a stray byte. */
const SUSPECT =
  /(\xEF\xBF\xBD)(?=[89A-F][0-9A-F])|[\xC2-\xDF][\x80-\xBF]|[\xE0-\xEF][\x80-\xBF]{2}|[\xF0-\xF4][\x80-\xBF]{3}|[\x80-\xFF]/g;

export function escapePath(raw: string): string {
  const escaped = raw.replace(SUSPECT, (run, ambiguous) =>
    !ambiguous && isUtf8(toBytes(run))
      ? run
      : [...toBytes(run)].map((byte) => `\xEF\xBF\xBD${byte.toString(16).toUpperCase()}`).join(''),
  );
  return toBytes(escaped).toString();
}

export const unescapePath = (path: string) =>
  toRaw(path).replace(ESCAPE, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));

/** Whether a path stays inside its folder, has only one spelling, and is short enough for the workers. */
export function isStorable(raw: string): boolean {
  const isName = (name: string) => name !== '' && name !== '.' && name !== '..' && name.length <= MAX_NAME_BYTES;
  return raw.split('/').every(isName) && Buffer.byteLength(escapePath(raw)) <= MAX_PATH_BYTES;
}

/** The folders above a path, the deepest first. */
export function* parents(raw: string): Generator<string> {
  for (let end = raw.lastIndexOf('/'); end > 0; end = raw.lastIndexOf('/', end - 1)) yield raw.slice(0, end);
}
