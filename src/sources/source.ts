import type { Columns } from '../element/columns';
import type { RaggedColumns } from '../element/ragged';
import type { Element } from '../element/types';
import type { FeedError } from '../errors';
import type { PackedRecords } from '../native/kernel-types';
import { firstWhere } from '../util/search';
import type { Range } from './ahead';

/** A uint8 array for each record, none of which has failed. */
export interface PackedRows {
  records: PackedRecords;
  /** Nothing else has a view of their buffer. */
  owned?: boolean;
}

export interface Rows {
  content: Columns | RaggedColumns | Element[] | PackedRows;
  /** The content is the source's own memory, which the caller must not change or hand out. */
  shared?: boolean;
  /** In the places of the elements that could not be made. */
  errors?: (FeedError | undefined)[];
}

export interface OpenSource {
  /** On average. */
  bytesPerRow: number;
  read(positions: Float64Array): Rows;
  /** For files in a store: what `read` will need. */
  rangesOf?: (positions: Float64Array) => readonly Range[];
}

/** Elements that can be read in any order. */
export interface Source {
  size: number;
  /** Called before each run of reads. `space` names native memory in which to keep what is costly to load. */
  open(space: () => string): Promise<OpenSource> | OpenSource;
  /** Says where an element lies, for errors. */
  placeOf?: (position: number) => string | undefined;
}

export type PlacedRows = Rows & { positions: Float64Array };

/** Splits that are each read from front to back. */
export interface SplitSource {
  splits: number;
  /** A guess. */
  rowsPerSplit: number;
  /** The number of elements, if it is known. */
  size: number | null;
  read(start: number, end: number): Iterable<PlacedRows> | AsyncIterable<PlacedRows>;
  /** For files in a store: what to fetch before a split is read. */
  rangesOf?: () => Promise<(split: number) => readonly Range[]>;
  placeOf: (position: number) => string | undefined;
}

/** The place of the last of some rising numbers that is at most `value`. */
export const lastAtMost = (numbers: ArrayLike<number>, value: number): number =>
  firstWhere(numbers.length - 1, (at) => numbers[at + 1] > value);

/** Where each of some runs begins when they lie end to end, and then where the last ends. */
export function runStarts(lengths: readonly number[]): number[] {
  const starts = [0];
  for (const length of lengths) starts.push(starts[starts.length - 1] + length);
  return starts;
}

/** Where a source's strips begin. */
export interface Cut {
  /** Of records: the bytes of a strip, and for CSV how far to look for quotes, if less than a row may be long. */
  bytes?: number;
  lookBytes?: number;
  /** Of CSV in a store: a row is longer than that, so each strip's start is checked as in a local file. */
  looksBack?: true;
  /** Of tables: how many strips a row group makes. */
  perGroup?: number;
}

/** What a shuffle must know of files to cut them into strips, each of which is read from front to back. Bytes are unpacked. */
export interface Survey {
  cut: Cut;
  strips: number;
  bytes: number;
  rows: number;
  /** The least that is worth taking of an open strip at one go. */
  shareBytes: number;
  /** Up to this size, files of a few long strips are best shuffled whole. */
  wholeBytes?: number;
  /** What an open strip takes of memory beside that. */
  openBytes: number;
  /** Whether a strip may begin almost anywhere. */
  seeks: boolean;
  /** They are compressed, so there may be many times more bytes and rows. */
  guessed?: boolean;
}

/** A source whose splits are strips. Many are open at once, so each reads less far ahead. */
export interface StripSource extends SplitSource {
  /** Gives numbers in proportion to the strips' rows, as far as those are known. */
  sizes(): Promise<(strip: number) => number>;
}
