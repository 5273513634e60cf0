import { brotliDecompressSync, crc32, gunzipSync } from 'node:zlib';
import { giveBack } from '../../../element/garbage';
import { allocate } from '../../../element/memory';
import { native } from '../../../native/addon';
import { ReadAhead } from '../../../storage/byte-reader';
import { type ByteReader, readBytes } from '../../storage';
import type { ByteRange } from '../format';
import { asBuffer } from '../vector';
import { type PageHeader, parquetHeader } from './library';

/** In the order of the numbers that a graph has for them. */
export const CODECS = ['UNCOMPRESSED', 'SNAPPY', 'ZSTD', 'LZ4_RAW', 'GZIP', 'BROTLI'];
const IN_THE_CORE = ['none', 'snappy', 'zstd', 'lz4'] as const;

const FIRST_HEADER_BYTES = 256;
/** Statistics in a header may hold whole values. */
const MAX_HEADER_BYTES = 16 << 20;

type PageAllocator = (bytes: number, header: PageHeader) => Buffer;

/** Memory that is used again for each page. */
export class Scratch {
  #bytes: Uint8Array = new Uint8Array(0);

  take(length: number): Buffer {
    if (length > this.#bytes.length) {
      this.free();
      this.#bytes = allocate('uint8', length + (length >> 3));
    }
    return asBuffer(this.#bytes.subarray(0, length));
  }

  free(): void {
    giveBack(this.#bytes.buffer);
    this.#bytes = new Uint8Array(0);
  }
}

/** Reads the pages of one column chunk in turn, so that a row group of any size takes the memory of a page. */
export class PageReader {
  readonly #ahead: ReadAhead;
  readonly #start: number;
  readonly #end: number;
  readonly #codec: number;
  #offset: number;

  /** `packed` may be shared among the readers of one thread. */
  constructor(
    private readonly file: ByteReader,
    [start, end, codec]: ByteRange,
    windowBytes: number,
    private readonly packed: Scratch,
  ) {
    [this.#start, this.#offset, this.#end, this.#codec] = [start, start, end, codec];
    this.#ahead = new ReadAhead(file, start, end, { least: windowBytes, most: windowBytes });
  }

  /** Undefined after the last. A page's levels and values come unpacked, in memory from `allocatePage`. */
  next(
    allocatePage: PageAllocator,
    passesOver?: (header: PageHeader) => boolean,
  ): [header: PageHeader, content: Buffer] | undefined {
    while (this.#offset < this.#end) {
      if (!passesOver) this.#ahead.reach(this.#offset);
      const header = this.#readHeader();
      const { compressed_page_size: storedBytes, uncompressed_page_size: bytes } = header;
      if (!(storedBytes >= 0 && bytes >= 0 && this.#offset + storedBytes <= this.#end))
        throw new Error('a page runs past its column');
      if (!passesOver?.(header)) return [header, this.#readContent(header, allocatePage)];
      this.#offset += storedBytes;
    }
    return undefined;
  }

  /** The chunk's first page once more, in memory of its own. */
  first(): ReturnType<PageReader['next']> {
    const offset = this.#offset;
    this.#offset = this.#start;
    const page = this.next(
      (bytes) => Buffer.allocUnsafeSlow(bytes),
      () => false,
    );
    this.#offset = offset;
    return page;
  }

  close(): void {
    this.#ahead.close();
  }

  #readContent(header: PageHeader, allocatePage: PageAllocator): Buffer {
    const { compressed_page_size: storedBytes, uncompressed_page_size: bytes, data_page_header_v2: second } = header;
    const isPlain = this.#codec === 0 || second?.is_compressed === false;
    const stored = isPlain ? allocatePage(storedBytes, header) : this.packed.take(storedBytes);
    this.file.readInto(stored, this.#offset);
    this.#offset += storedBytes;
    if (header.crc !== undefined && header.crc >>> 0 !== crc32(stored))
      throw new Error('a page does not match its checksum');
    if (isPlain) return stored;

    // In the second kind of page, the levels are never compressed.
    const levelBytes = second ? second.repetition_levels_byte_length + second.definition_levels_byte_length : 0;
    const page = allocatePage(bytes, header);
    stored.copy(page, 0, 0, levelBytes);
    if (bytes > levelBytes) this.#unpack(stored.subarray(levelBytes), page.subarray(levelBytes));
    return page;
  }

  /** Only parsing a header tells its length. */
  #readHeader(): PageHeader {
    const left = Math.min(MAX_HEADER_BYTES, this.#end - this.#offset);
    for (let length = FIRST_HEADER_BYTES; ; length *= 8) {
      const bytes = readBytes(this.file, this.#offset, Math.min(length, left));
      const reader = { view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length), offset: 0 };
      try {
        const header = parquetHeader(reader);
        this.#offset += reader.offset;
        return header;
      } catch (cause) {
        if (length >= left) throw new Error("a page's header is not sound", { cause });
      }
    }
  }

  #unpack(stored: Buffer, out: Buffer): void {
    const codec = IN_THE_CORE.at(this.#codec);
    const unpack = CODECS[this.#codec] === 'GZIP' ? gunzipSync : brotliDecompressSync;
    const isWhole = codec
      ? native.decompress(codec, stored, out)
      : unpack(stored, { maxOutputLength: out.length }).copy(out) === out.length;
    if (!isWhole) throw new Error(`a page is not sound ${CODECS[this.#codec]}`);
  }
}
