// A company's folder. An agent's code writes there, perhaps at this moment, so no link in it is ever followed.
import { randomUUID } from 'node:crypto';
import { type BigIntStats, constants } from 'node:fs';
import * as fs from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { parents, toBytes, toRaw } from './names.js';

/** File times can be this coarse, so a file that changed more recently may change again unseen. */
const SETTLE_MS = 2000;

export interface Stamp {
  /** Differs after any change, once the file has settled. */
  text: string;
  settled: boolean;
  size: number;
}

export class Folder {
  constructor(readonly path: string) {}

  /** Tells this folder from a new one in its place. Undefined if there is none. */
  async identity(): Promise<string | undefined> {
    const stats = await unlessGone(fs.lstat(this.path, { bigint: true }));
    return stats?.isDirectory() ? `${stats.dev}:${stats.ino}` : undefined;
  }

  async create(): Promise<void> {
    await fs.mkdir(this.path, { recursive: true });
  }

  /** Lists the regular files, and the links and special files. */
  async scan(): Promise<{ files: Map<string, Stamp>; others: string[] }> {
    const found = { files: new Map<string, Stamp>(), others: [] as string[] };
    const walk = async (dir: string, prefix: string) => {
      const names = await fs.readdir(toBytes(dir), 'latin1');
      const entries = await Promise.all(names.map(async (name) => ({ name, stats: await lstat(`${dir}/${name}`) })));
      for (const { name, stats } of entries) {
        if (stats?.isFile()) found.files.set(prefix + name, stamp(stats));
        else if (stats?.isDirectory())
          await unlessGone(enter(`${dir}/${name}`, (sub) => walk(sub, `${prefix}${name}/`)));
        else if (stats) found.others.push(prefix + name);
      }
    };
    await enter(toRaw(this.path), (dir) => walk(dir, ''));
    return found;
  }

  /** Undefined if the path is no longer a regular file. */
  read(raw: string): Promise<Buffer | undefined> {
    return unlessGone(
      this.#at(raw, false, async (path) => {
        // Without O_NONBLOCK, opening a FIFO would wait for a writer.
        const file = await fs.open(toBytes(path), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
        try {
          return (await file.stat()).isFile() ? await file.readFile() : undefined;
        } finally {
          await file.close();
        }
      }),
    );
  }

  /** Writes a file whole, unless the path has changed since it was seen, or something is in the way. */
  async write(raw: string, content: Buffer, seen: Stamp | undefined): Promise<boolean> {
    // Beside the folder, so that a half-written file is never in it.
    const draft = join(dirname(this.path), `.${randomUUID()}`);
    const place = async (path: string) => {
      const stats = await lstat(path);
      if (stats?.isDirectory()) await removeEmpty(path);
      else if ((stats && stamp(stats).text) !== seen?.text) return false;
      await fs.rename(draft, toBytes(path));
      return true;
    };
    let placed = false;
    try {
      await fs.writeFile(draft, content, { flag: 'wx' });
      placed = (await unlessGone(this.#at(raw, true, place))) ?? false;
      return placed;
    } finally {
      if (!placed) await fs.rm(draft, { force: true });
    }
  }

  /** Removes a file unless it has changed since it was seen, and the folders that this leaves empty. */
  async remove(raw: string, seen: Stamp): Promise<boolean> {
    const unlink = async (path: string) => {
      const stats = await lstat(path);
      return stats && stamp(stats).text === seen.text && succeeds(fs.unlink(toBytes(path)));
    };
    if (!(await unlessGone(this.#at(raw, false, unlink)))) return false;
    for (const parent of parents(raw)) {
      if (!(await succeeds(this.#at(parent, false, (path) => fs.rmdir(toBytes(path)))))) break;
    }
    return true;
  }

  /** Removes a link or a special file. */
  async unlink(raw: string): Promise<void> {
    await unlessGone(this.#at(raw, false, (path) => fs.unlink(toBytes(path))));
  }

  /** Descends to the path one folder at a time. */
  #at<T>(raw: string, create: boolean, use: (path: string) => Promise<T>): Promise<T> {
    const descend = (folder: string, [name, ...rest]: string[]): Promise<T> =>
      enter(folder, async (dir) => {
        const path = `${dir}/${name}`;
        if (rest.length === 0) return use(path);
        if (create) await unlessGone(fs.mkdir(toBytes(path)));
        return descend(path, rest);
      });
    return descend(toRaw(this.path), raw.split('/'));
  }
}

/**
 * Opens a folder that must not be a link. Node has no openat, but on Linux a path through the descriptor does the
 * same: it keeps leading to this folder, whatever is put in its place.
 */
async function enter<T>(raw: string, use: (dir: string) => Promise<T>): Promise<T> {
  const dir = await fs.open(toBytes(raw), constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW);
  try {
    return await use(process.platform === 'linux' ? `/proc/self/fd/${dir.fd}` : raw);
  } finally {
    await dir.close();
  }
}

/** Removes a folder that holds nothing but empty folders. */
async function removeEmpty(raw: string): Promise<void> {
  await enter(raw, async (dir) => {
    for (const name of await fs.readdir(toBytes(dir), 'latin1')) await removeEmpty(`${dir}/${name}`);
  });
  await fs.rmdir(toBytes(raw));
}

const lstat = (raw: string) => unlessGone(fs.lstat(toBytes(raw), { bigint: true }));

const stamp = (stats: BigIntStats): Stamp => ({
  text: `${stats.ino}:${stats.size}:${stats.ctimeNs}`,
  settled: Date.now() - Number(stats.ctimeMs) > SETTLE_MS,
  size: Number(stats.size),
});

/** The errors that mean that the path is not, or is no longer, what it was taken for. */
const GONE = ['ENOENT', 'ENOTDIR', 'ELOOP', 'EEXIST', 'EISDIR', 'ENOTEMPTY'];

async function unlessGone<T>(step: Promise<T>): Promise<T | undefined> {
  try {
    return await step;
  } catch (error) {
    if (GONE.includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

const succeeds = async (step: Promise<void>) => (await unlessGone(step.then(() => true))) ?? false;
