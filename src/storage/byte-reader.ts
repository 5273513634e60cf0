import type { Hold } from './extents';

/** An open file or object. Every source gets its bytes through this. */
export interface ByteReader {
  readonly path: string;
  readonly bytes: number;
  /** Changes when the file is written to, and also when it is renamed or gets other permissions. */
  readonly version: string;
  /** Its size and the time of its last write, when it was opened. */
  readonly stamp: string;
  stampNow(): string;
  /** Fills `target`, or throws. */
  readInto(target: Uint8Array, offset: number): void;
  /** Only an object has it. It begins to fetch a range that will be read. */
  hold?: (start: number, end: number) => Hold;
  close(): void;
}

const GROWTH = 4;

/** Keeps the bytes ahead of a reader on their way. The window grows with what has been read, as a look may be brief. */
export class ReadAhead {
  readonly #holds: { hold: Hold; end: number }[] = [];

  constructor(
    private readonly file: ByteReader,
    private readonly start: number,
    private readonly end: number,
    private readonly window: { least: number; most: number },
  ) {}

  /** Says that nothing before `offset` will be read again. */
  reach(offset: number): void {
    const { file, start, window } = this;
    if (!file.hold) return;
    while (this.#holds.length > 0 && this.#holds[0].end <= offset) this.#holds.shift()?.hold.release();
    const bytes = Math.min(window.most, Math.max(window.least, GROWTH * (offset - start)));
    const [from, end] = [this.#holds.at(-1)?.end ?? offset, Math.min(this.end, offset + bytes)];
    if (from < end && from - offset <= bytes / 2) this.#holds.push({ hold: file.hold(from, end), end });
  }

  close(): void {
    for (const { hold } of this.#holds.splice(0)) hold.release();
  }
}
