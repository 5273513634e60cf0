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
  /** How many rows to pass over, if the format `skips`, and how many to read then. */
  skip: number;
  rows: number;
  rowsPerBlock: number;
  /** How much of each range to fetch ahead. */
  windows: number[];
}

/** A format of columns. Any error of its own that is no FeedError means damage. */
export interface TableFormat {
  /** Of its files in a folder. */
  ending: RegExp;
  /** Whether rows of this schema can be passed over without decoding them. */
  skips?(schema: string): boolean;
  look(file: ByteReader): Look<Footer>;
  /** Gives a number of rows, and a vector of so many for each column. */
  read(file: ByteReader, piece: PieceToRead): Generator<[rows: number, vectors: Vector[]]>;
}
