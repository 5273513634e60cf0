import { createHash, randomInt } from 'node:crypto';
import { mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { messageOf } from '../../errors';
import { notice } from '../../util/notice';
import type { StoredObject } from '../messages';

const BLOCK_BYTES = 1 << 20;
/** A file has one block and then its CRC-32. The number is the format's version. */
const PREFIX = 'tensorfeed-object-1-';
const CHECKSUM_BYTES = 4;
/** What a small file takes of a disk. */
const PAGE_BYTES = 4096;

type Fetch = (start: number, end: number) => Promise<Uint8Array>;

const onDisk = (bytes: number): number => Math.ceil(bytes / PAGE_BYTES) * PAGE_BYTES;

/** Keeps blocks of objects in a folder, by URL and version. Whatever is missing or damaged is fetched again. */
export class DiskCache {
  readonly #sizes = new Map<string, number>();
  readonly #names: string[] = [];
  /** Blocks that are being fetched or written, so that neighbouring ranges share them. */
  readonly #coming = new Map<string, Promise<Uint8Array>>();
  #bytes = 0;
  #warned = false;

  constructor(
    private readonly folder: string,
    private readonly maxBytes: number,
  ) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(folder))
      if (name.startsWith(PREFIX))
        this.#count(name, statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0);
    for (const name of this.#evict(0)) rmSync(join(folder, name), { force: true });
  }

  async read(object: StoredObject, start: number, end: number, fetch: Fetch): Promise<Uint8Array> {
    const bytes = new Uint8Array(Buffer.allocUnsafeSlow(end - start).buffer);
    const stem = createHash('sha256')
      .update(JSON.stringify([object.url, object.bytes, object.version]))
      .digest('hex');
    const copies: Promise<void>[] = [];
    for (let from = start - (start % BLOCK_BYTES); from < end; from += BLOCK_BYTES) {
      const [name, to] = [
        `${PREFIX}${stem.slice(0, 32)}-${from / BLOCK_BYTES}`,
        Math.min(object.bytes, from + BLOCK_BYTES),
      ];
      const copy = (block: Uint8Array): void =>
        bytes.set(block.subarray(Math.max(0, start - from), end - from), Math.max(0, from - start));
      let block = this.#coming.get(name);
      if (!block)
        this.#coming.set(
          name,
          (block = this.#obtain(name, to - from, () => fetch(from, to)).finally(() => this.#coming.delete(name))),
        );
      copies.push(block.then(copy));
    }
    await Promise.all(copies);
    return bytes;
  }

  async #obtain(name: string, length: number, fetch: () => Promise<Uint8Array>): Promise<Uint8Array> {
    const path = join(this.folder, name);
    const kept = this.#sizes.has(name) ? await readFile(path).catch(() => undefined) : undefined;
    if (kept?.length === length + CHECKSUM_BYTES && kept.readUInt32LE(length) === crc32(kept.subarray(0, length)))
      return kept.subarray(0, length);

    const block = await fetch();
    if (onDisk(length + CHECKSUM_BYTES) > this.maxBytes) return block;
    const checksum = Buffer.alloc(CHECKSUM_BYTES);
    checksum.writeUInt32LE(crc32(block));
    const evicted = this.#evict(onDisk(length + CHECKSUM_BYTES));
    this.#count(name, length + CHECKSUM_BYTES);
    try {
      await Promise.all(evicted.map((other) => rm(join(this.folder, other), { force: true })));
      await writeFile(path, [block, checksum], { mode: 0o600 });
      // It may have been evicted while it was written.
      if (!this.#sizes.has(name)) await rm(path, { force: true });
    } catch (error) {
      if (!this.#warned)
        notice(`The object cache in ${this.folder} cannot take more, and reading goes on without: ${messageOf(error)}`);
      this.#warned = true;
    }
    return block;
  }

  #count(name: string, bytes: number): void {
    if (!this.#sizes.has(name)) this.#names.push(name);
    this.#bytes += onDisk(bytes) - (this.#sizes.get(name) ?? 0);
    this.#sizes.set(name, onDisk(bytes));
  }

  /** At random: an epoch that is larger than the cache would never find what was used longest ago. */
  #evict(room: number): string[] {
    const [names, evicted] = [this.#names, [] as string[]];
    while (names.length > 0 && this.#bytes + room > this.maxBytes) {
      const at = randomInt(names.length);
      const name = names[at];
      names[at] = names[names.length - 1];
      names.pop();
      this.#bytes -= this.#sizes.get(name) ?? 0;
      this.#sizes.delete(name);
      evicted.push(name);
    }
    return evicted;
  }
}
