import { native } from '../../native/addon';
import { chunkSpace, CONTENT_KEY } from '../orders';

/** Of all that may be held, the part that may wait for readers who have not asked yet, and its bound. */
const RETAINED_SHARE = 1 / 4;
const MOST_RETAINED_BYTES = 2 ** 30;
/** What a chunk's records cost beside its rows. */
const OVERHEAD_BYTES = 1024;

export interface Chunk {
  readonly key: string;
  readonly length: number;
  readonly bytes: number;
  /** Whether a reader that has not had it may still come for it. */
  awaited(): boolean;
  onDropped(): void;
}

/**
 * The chunks in a worker's native memory. Each is a cache of a pure function, so any may go when there is no room:
 * first those that no reader has pinned, and the longest unused first.
 */
export class ChunkStore {
  bytes = 0;
  evictions = 0;
  readonly #chunks = new Map<string, { chunk: Chunk; pins: number }>();
  readonly #retained = new Set<Chunk>();
  #retainedBytes = 0;
  #lastKey = 0;

  constructor(
    private readonly workerId: string,
    readonly maxBytes: number,
  ) {}

  newKey(): string {
    return (++this.#lastKey).toString(36);
  }

  /** Takes over what a thread has put under the chunk's key. */
  add(chunk: Chunk): void {
    this.#chunks.set(chunk.key, { chunk, pins: 0 });
    this.bytes += chunk.bytes + OVERHEAD_BYTES;
    this.#retain(chunk, true);
    const mostRetained = Math.min(MOST_RETAINED_BYTES, RETAINED_SHARE * this.maxBytes);
    for (const old of this.#retained) {
      if (old === chunk || (this.#retainedBytes <= mostRetained && this.bytes <= this.maxBytes)) break;
      this.drop(old);
    }
    for (const { chunk: old } of this.#chunks.values()) {
      if (old === chunk || this.bytes <= this.maxBytes) break;
      this.evictions++;
      this.drop(old);
    }
  }

  pin(chunk: Chunk): void {
    const entry = this.#chunks.get(chunk.key);
    if (!entry) return;
    entry.pins++;
    this.#retain(chunk, false);
    this.#chunks.delete(chunk.key);
    this.#chunks.set(chunk.key, entry);
  }

  unpin(chunk: Chunk): void {
    const entry = this.#chunks.get(chunk.key);
    if (!entry || --entry.pins > 0) return;
    if (chunk.awaited()) this.#retain(chunk, true);
    else this.drop(chunk);
  }

  /** Drops the chunks that no reader has pinned or will come for. */
  sweep(): void {
    for (const chunk of this.#retained) if (!chunk.awaited()) this.drop(chunk);
  }

  /** Some rows as a value that only a frame can take, and about how many bytes they are. */
  select(key: string, ranges: Uint32Array): { rows: unknown; bytes: number } | undefined {
    if (!this.#chunks.has(key)) return undefined;
    const selected = native.selectShared(chunkSpace(this.workerId, key), CONTENT_KEY, ranges);
    return selected && { rows: selected.handle, bytes: selected.bytes };
  }

  drop(chunk: Chunk): void {
    if (!this.#chunks.delete(chunk.key)) return;
    this.#retain(chunk, false);
    this.bytes -= chunk.bytes + OVERHEAD_BYTES;
    this.free(chunk.key);
    chunk.onDropped();
  }

  /** For a key that may hold rows which never became a chunk. */
  free(key: string): void {
    native.dropShared(chunkSpace(this.workerId, key));
  }

  #retain(chunk: Chunk, retained: boolean): void {
    if (retained === this.#retained.has(chunk)) return;
    if (retained) this.#retained.add(chunk);
    else this.#retained.delete(chunk);
    this.#retainedBytes += (retained ? 1 : -1) * (chunk.bytes + OVERHEAD_BYTES);
  }
}
