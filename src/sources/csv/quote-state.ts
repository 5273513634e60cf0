// Tells whether a byte of a CSV file lies in a quoted cell, from the bytes around it. Only an odd run of quotes can
// change that. At what may be a cell's start, it opens a cell or closes one. Anywhere else, it leaves none open.
import { createHash } from 'node:crypto';
import { native } from '../../native/addon';
import { type ByteReader, readBytes } from '../storage';
import type { RowLayout } from './table';

const [LF, CR, QUOTE] = [0x0a, 0x0d, 0x22];
const WINDOW_BYTES = 64 << 10;
const PADDING_BYTES = 64;
/** What the strips of so many bytes do is found and remembered at one go. */
const GROUP_BYTES = 1 << 20;
const SPACE = 'csv-quotes/';
/** Enough for some hundreds of gigabytes. */
const MAX_SPACE_BYTES = 64 << 20;

/** What some bytes do, as bits: they have an odd run; they swap inside and outside; what came before does not matter. */
const [QUOTED, SWAPS, SETTLES] = [1, 2, 4];

interface Run {
  end: number;
  mayOpen: boolean;
}

let scratch: Buffer | undefined;

export class QuoteState {
  /** No row is longer than `maxRowBytes`. */
  constructor(
    private readonly reader: ByteReader,
    private readonly layout: RowLayout,
    private readonly stripBytes: number,
    private readonly maxRowBytes: number,
  ) {}

  /** Whether a cell that was open at `at`, a line's start, would be closed properly within `bytes`. */
  mayClose(at: number, bytes: number): boolean {
    const [run] = this.#oddRuns(at, Math.min(at + bytes, this.reader.bytes)) as Iterable<Run | undefined>;
    if (!run) return false;
    const [rest] = readBytes(this.reader, run.end, PADDING_BYTES).toString().split(this.layout.delimiter);
    return /^\s*(\r|\n|\uFFFD?$)/.test(rest);
  }

  /** Reads back from `at`, a line's start, as far as it takes. */
  isInside(at: number): boolean {
    return this.#lookBack(at, (strip) => this.#effectOfStrip(strip));
  }

  /** The same, but this process reads each strip only once for it. Without quotes, many neighbours ask about each. */
  isInsideByMemory(at: number): boolean {
    const size = Math.ceil(GROUP_BYTES / this.stripBytes);
    let last: { first: number; effects: string } | undefined;
    let name: string | undefined;
    return this.#lookBack(at, (strip) => {
      const first = strip - (strip % size);
      if (last?.first !== first) last = { first, effects: this.#recall((name ??= this.#name()), first, size) };
      return Number(last.effects[strip - first]);
    });
  }

  #lookBack(at: number, effectOfStrip: (strip: number) => number): boolean {
    const { stripBytes } = this;
    let strip = Math.floor((at - 1) / stripBytes);
    let effect = this.#effectOf(strip * stripBytes, at);
    for (let [isInside, unquotedBytes] = [false, 0]; ;) {
      if (effect & SWAPS) isInside = !isInside;
      if (effect & SETTLES || unquotedBytes >= this.maxRowBytes || strip === 0) return isInside;
      effect = effectOfStrip(--strip);
      unquotedBytes = effect & QUOTED ? 0 : unquotedBytes + stripBytes;
    }
  }

  #name(): string {
    const { reader, layout, stripBytes } = this;
    const parts = [reader.path, reader.version, reader.bytes, layout.delimiter, layout.start, stripBytes];
    return createHash('sha256').update(JSON.stringify(parts)).digest('base64').slice(0, 22);
  }

  /** A digit for each of `count` strips. */
  #recall(name: string, first: number, count: number): string {
    const key = `${name} ${first}`;
    const known = native.findShared(SPACE, key) as string | undefined;
    if (known !== undefined) return known;
    const effects = Array.from({ length: count }, (_, at) => this.#effectOfStrip(first + at)).join('');
    if (!native.share(SPACE, key, effects, MAX_SPACE_BYTES)) native.dropShared(SPACE);
    return effects;
  }

  #effectOfStrip(strip: number): number {
    return this.#effectOf(strip * this.stripBytes, Math.min((strip + 1) * this.stripBytes, this.reader.bytes));
  }

  #effectOf(from: number, to: number): number {
    let effect = 0;
    for (const { mayOpen } of this.#oddRuns(Math.max(from, this.layout.start), to))
      effect = QUOTED | (mayOpen ? effect ^ SWAPS : SETTLES);
    return effect;
  }

  /** Those whose first quote lies between `from` and `to`. */
  *#oddRuns(from: number, to: number): Generator<Run> {
    const { reader, layout } = this;
    for (let offset = from; offset < to; offset += WINDOW_BYTES) {
      const window = (scratch ??= Buffer.allocUnsafeSlow(WINDOW_BYTES)).subarray(0, to - offset);
      reader.readInto(window, offset);
      const byteAt = (at: number): number | undefined =>
        offset + at < layout.start
          ? LF
          : at >= 0 && at < window.length
            ? window[at]
            : readBytes(reader, offset + at, 1).at(0);
      const isBreak = (at: number): boolean => byteAt(at) === LF || byteAt(at) === CR;
      const followsMark = (at: number): boolean =>
        byteAt(at - 1) === 0xbf && byteAt(at - 2) === 0xbb && byteAt(at - 3) === 0xef && isBreak(at - 4);
      for (let start = window.indexOf(QUOTE), end; start >= 0; start = window.indexOf(QUOTE, end)) {
        const before = byteAt(start - 1);
        // The rest of a run that began before this window has been counted.
        const last = before === QUOTE ? window.length : Infinity;
        for (end = start + 1; end < last && byteAt(end) === QUOTE;) end++;
        if (before === QUOTE || (end - start) % 2 === 0) continue;
        const mayOpen = before === layout.delimiter.charCodeAt(0) || isBreak(start - 1) || followsMark(start);
        yield { end: offset + end, mayOpen };
      }
    }
  }
}
