import { allocateBuffer } from '../../element/memory';
import { hasCode } from '../../errors';
import type { ByteStream } from '../streams';

const FIRST_READ_BYTES = 32 << 10;
const READ_BYTES = 256 << 10;
const LARGE_READ_BYTES = 1 << 20;

/** A window that moves over a stream. What it has shown is never overwritten, so records may be views of it. */
export class Cursor {
  /** What has been read and not yet passed. */
  bytes: Buffer = Buffer.alloc(0);
  /** Where the stream ends, if that is known. */
  readonly end: number | undefined;
  #ended = false;
  #whole = false;
  #readBytes = FIRST_READ_BYTES;
  #damage: { error: unknown } | undefined;

  /** `offset` is that of `bytes` in the file's content. */
  constructor(
    private readonly stream: ByteStream,
    public offset: number,
  ) {
    this.end = stream.bytes === undefined ? undefined : offset + stream.bytes;
  }

  /** Whether the stream is known to have nothing after `bytes`. */
  get ended(): boolean {
    return this.#ended;
  }

  /** For records that cost little each: fewer and larger blocks spare the work that each block takes. */
  readInLargePieces(): void {
    if (this.end !== undefined) [this.#readBytes, this.#whole] = [LARGE_READ_BYTES, true];
  }

  /** Whether a buffer's records should go on together, with the buffer. */
  get readsWholePieces(): boolean {
    return this.#whole;
  }

  /** For records that wait undecoded. Their buffers would outlive the young collections, so someone must free them. */
  readInWholePieces(): void {
    this.#whole = true;
    if (this.end !== undefined) this.#readBytes = Math.max(this.#readBytes, READ_BYTES);
  }

  /** Adds to `bytes`, and gives false at the end. They at most double, so a false length takes no memory. */
  more(): boolean {
    if (this.#damage) throw this.#damage.error;
    const kept = this.bytes.length;
    const room = Math.min(Math.max(this.#readBytes, kept), (this.end ?? Infinity) - this.offset - kept);
    if (this.#ended || room === 0) return false;
    if (this.#readBytes < READ_BYTES) this.#readBytes = Math.min(READ_BYTES, 4 * this.#readBytes);
    const grown = allocateBuffer(kept + room);
    let filled = this.bytes.copy(grown);
    try {
      while (filled < grown.length && !this.#ended) {
        const count = this.stream.read(grown.subarray(filled));
        filled += count;
        this.#ended = count === 0;
      }
    } catch (error) {
      // The records before the damage come first.
      if (filled === kept || !hasCode(error, 'DATA_LOSS')) throw error;
      this.#damage = { error };
    }
    this.bytes = grown.subarray(0, filled);
    return filled > kept;
  }

  /** Reads until `length` bytes are at hand, and gives false if the stream has fewer. */
  reach(length: number): boolean {
    while (this.bytes.length < length) if (!this.more()) return false;
    return true;
  }

  /**
   * Yields whether the caller may have the buffer for its own, and passes `length` bytes when it is resumed. That is
   * so where the rest costs little to copy.
   */
  *handOver(length: number): Generator<boolean> {
    const { bytes } = this;
    // At an offset, the bytes before have been shown.
    const owned = bytes.byteOffset === 0 && bytes.length - length <= length / 4;
    const rest = owned ? Buffer.allocUnsafeSlow(bytes.length - length) : bytes.subarray(length);
    if (owned) bytes.copy(rest, 0, length);
    yield owned;
    this.bytes = rest;
    this.offset += length;
  }

  pass(length: number): void {
    this.bytes = this.bytes.subarray(length);
    this.offset += length;
  }
}
