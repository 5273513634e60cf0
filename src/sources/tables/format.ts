import type { ColumnType } from '../../graph/file-args';
import type { Look } from '../ahead';
import type { ByteReader } from '../storage';
import type { Vector } from './vector';

export type ByteRange = [start: number, end: number, codec: number];

/** What the statistics of a row group say of a field. */
export interface Bounds {
  min?: unknown;
  max?: unknown;
  nulls?: number;
}

/** Consecutive rows that can be read without those before them. */
export interface Piece {
  rows: number;
  /** Unpacked, for these columns. */
  bytesOf(columns: readonly string[]): number;
  rangesOf(columns: readonly string[]): ByteRange[];
  boundsOf?(path: readonly string[]): Bounds | undefined;
}

export interface Footer {
  fields: [name: string, type: ColumnType][];
  pieces: Piece[];
  /** What `read` needs of the schema for these columns, as text. */
  schemaOf(columns: readonly string[]): string;
}

export interface PieceToRead {
  schema: string;
  /** In the order in which `schemaOf` and `rangesOf` got them. */
  columns: readonly string[];
  ranges: ByteRange[];
  rows: number;
  rowsPerBlock: number;
}

/** A format of columns. Any error of its own that is no FeedError means damage. */
export interface TableFormat {
  /** Of its files in a folder. */
  ending: RegExp;
  look(file: ByteReader): Look<Footer>;
  /** Gives a number of rows, and a vector of so many for each column. */
  read(file: ByteReader, piece: PieceToRead): Generator<[rows: number, vectors: Vector[]]>;
}

/** What is fetched of one piece before its first row is read, and kept ahead from then on. */
const WINDOW_BYTES = 16 << 20;
const LEAST_WINDOW_BYTES = 256 << 10;

/** How much of each range is fetched ahead: all of it if the piece is small, and otherwise its share. */
export function windowsOf(ranges: readonly ByteRange[]): number[] {
  const total = ranges.reduce((sum, [start, end]) => sum + end - start, 0);
  return ranges.map(([start, end]) =>
    Math.min(end - start, Math.max(LEAST_WINDOW_BYTES, Math.ceil(((end - start) * WINDOW_BYTES) / total))),
  );
}
