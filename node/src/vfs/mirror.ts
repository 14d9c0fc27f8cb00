// Keeps one folder and one company's rows in step. It remembers what each file held when the two last agreed, and so
// can tell which side changed it.
import { createHash } from 'node:crypto';
import type { Folder, Stamp } from './folder.js';
import { escapePath, isStorable, parents } from './names.js';
import type { Rows, Table } from './table.js';

const BATCH_BYTES = 16 * 2 ** 20;
const BATCH_FILES = 1000;

/** A call that prepared the folder and has not synced it is taken to be at work for this long. */
const CALL_MS = 10 * 60_000;

export interface PrepareResult {
  folder: string;
  /** Rows that are not in the folder: a bad path, a file that is also another's folder, or one too large. */
  skipped: string[];
}

export interface SyncResult {
  created: string[];
  modified: string[];
  deleted: string[];
  /** Files that also changed in the table, whose version stays. The folder's, unless deleted, is stored as savedAs. */
  conflicts: { path: string; savedAs?: string }[];
  /** What could not be stored: links, special files, and files too large or too deep. */
  skipped: string[];
}

interface Local {
  stamp: Stamp;
  hash: string;
}

export class Mirror {
  /** The version is that of the row which held this content, if known. */
  #agreed = new Map<string, { hash: string; version?: string }>();
  #local = new Map<string, Local>();
  #identity: string | undefined;
  #calls: number[] = [];

  constructor(
    private readonly company: string,
    private readonly folder: Folder,
    private readonly table: Table,
    private readonly maxFileBytes: number,
  ) {}

  /** Whether a call is between its prepare and its sync. */
  get busy(): boolean {
    this.#calls = this.#calls.filter((since) => performance.now() - since < CALL_MS);
    return this.#calls.length > 0;
  }

  async prepare(): Promise<PrepareResult> {
    const known = this.#isKnown();
    if (!known) this.folder.create();
    const others = await this.#scan();
    // What an earlier process left may be stale, and an emptied folder may be a new one with the old inode number.
    // Neither counts as a change.
    if (!known || this.#local.size === 0) {
      this.#agreed = new Map([...this.#local].map(([raw, { hash }]) => [raw, { hash }]));
      this.#identity = this.folder.identity();
    }
    if (!this.busy) for (const raw of others) await this.folder.unlink(raw);
    const skipped = await this.table.transaction(this.company, 'read', (rows) => this.#pull(rows));
    this.#calls.push(performance.now());
    return { folder: this.folder.path, skipped: skipped.sort() };
  }

  async sync(): Promise<SyncResult> {
    if (!this.#isKnown()) {
      throw new Error(
        `${this.folder.path} was not prepared by this process, or was removed since; call prepareVfs first`,
      );
    }
    const skipped = (await this.#scan()).map(escapePath);
    const result: SyncResult = { created: [], modified: [], deleted: [], conflicts: [], skipped };
    // Sorted, so that two hosts lock rows in the same order.
    const changed = [...new Set([...this.#agreed.keys(), ...this.#local.keys()])]
      .filter((raw) => this.#local.get(raw)?.hash !== this.#agreed.get(raw)?.hash)
      .sort();
    const stored = new Map<string, string | undefined>();
    if (changed.length > 0) {
      await this.table.transaction(this.company, 'write', async (rows) => {
        for (const raw of changed) {
          const local = this.#local.get(raw);
          const storable = local && local.stamp.size <= this.maxFileBytes && isStorable(raw);
          const content = storable ? await this.folder.read(raw) : undefined;
          if (local && !content) skipped.push(escapePath(raw));
          else stored.set(raw, await this.#push(rows, raw, content, result));
        }
      });
    }
    for (const [raw, hash] of stored) {
      if (hash) this.#agreed.set(raw, { hash });
      else this.#agreed.delete(raw);
    }
    this.#calls.shift();
    return result;
  }

  #isKnown(): boolean {
    return this.#identity !== undefined && this.#identity === this.folder.identity();
  }

  /** Reads the files that may have changed since the last scan. Returns the links and special files. */
  async #scan(): Promise<string[]> {
    const { files, others } = await this.folder.scan();
    const local = new Map<string, Local>();
    for (const [raw, stamp] of files) {
      const last = this.#local.get(raw);
      if (last?.stamp.settled && last.stamp.text === stamp.text) {
        local.set(raw, last);
        continue;
      }
      const content = stamp.size <= this.maxFileBytes ? await this.folder.read(raw) : undefined;
      local.set(raw, { stamp, hash: content ? digest(content) : `unread ${stamp.text}` });
    }
    this.#local = local;
    return others;
  }

  /** Brings the table's changes in, around any that another call has made here and not yet synced. */
  async #pull(rows: Rows): Promise<string[]> {
    const { rows: listed, bad: skipped } = await rows.list();
    const folders = new Set(listed.flatMap(({ raw }) => [...parents(raw)]));
    const wanted = new Map(listed.map((row) => [row.raw, row]));
    for (const { raw, size } of listed) {
      // Base64 in a text column takes a third more room than its file.
      if (!folders.has(raw) && size <= this.maxFileBytes * 1.5) continue;
      wanted.delete(raw);
      skipped.push(escapePath(raw));
    }

    for (const [raw, { hash }] of this.#agreed) {
      if (wanted.has(raw)) continue;
      const local = this.#local.get(raw);
      if (!local || (local.hash === hash && (await this.folder.remove(raw, local.stamp)))) this.#agreed.delete(raw);
    }

    const busy = this.busy;
    const stale = [...wanted.values()].filter(({ raw, version }) => {
      const [local, agreed] = [this.#local.get(raw), this.#agreed.get(raw)];
      // A file that went missing while no call was at work is no deletion: a clean-up job may have taken it.
      if (!local) return !(agreed && busy);
      return local.hash === agreed?.hash && version !== agreed.version;
    });
    for (const batch of batches(stale)) {
      for (const { raw, version, content } of await rows.fetch(batch)) {
        const [local, hash] = [this.#local.get(raw), digest(content)];
        if (local?.hash === hash || (await this.folder.write(raw, content, local?.stamp))) {
          this.#agreed.set(raw, { hash, version });
        } else {
          if (!local) this.#agreed.delete(raw);
          skipped.push(escapePath(raw));
        }
      }
    }
    return skipped;
  }

  /** Stores one change, and returns the hash of what the folder holds. */
  async #push(rows: Rows, raw: string, content: Buffer | undefined, result: SyncResult): Promise<string | undefined> {
    const [path, ours, base] = [escapePath(raw), content && digest(content), this.#agreed.get(raw)?.hash];
    let current = await rows.lock(raw);
    if (content && !current) {
      if (await rows.insert(raw, content)) {
        result.created.push(path);
        return ours;
      }
      current = await rows.lock(raw);
      if (!current) throw new Error(`could not store ${JSON.stringify(path)}: a unique index of the table refuses it`);
    }
    const theirs = current && digest(current);
    if (theirs === ours || ours === base) return ours;
    if (theirs !== base) {
      result.conflicts.push(content ? { path, savedAs: await keepBeside(rows, raw, content) } : { path });
    } else if (content) {
      await rows.update(raw, content);
      result.modified.push(path);
    } else {
      await rows.delete(raw);
      result.deleted.push(path);
    }
    return ours;
  }
}

/** The name comes from the content, so storing it again changes nothing. */
async function keepBeside(rows: Rows, raw: string, content: Buffer): Promise<string> {
  const mark = `conflict-${digest(content).slice(0, 8)}`;
  const copy = isStorable(`${raw}.${mark}`) ? `${raw}.${mark}` : mark;
  if (!(await rows.lock(copy))) await rows.insert(copy, content);
  return escapePath(copy);
}

function* batches(rows: { raw: string; size: number }[]): Generator<string[]> {
  let [batch, bytes] = [[] as string[], 0];
  for (const { raw, size } of rows) {
    batch.push(raw);
    bytes += size;
    if (bytes < BATCH_BYTES && batch.length < BATCH_FILES) continue;
    yield batch;
    [batch, bytes] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

const digest = (content: Buffer) => createHash('sha256').update(content).digest('hex');
