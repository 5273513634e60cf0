import type { DType } from '../element/dtype';
import type { NDArray } from '../element/ndarray';
import type { Packing } from '../native/format-types';

// What the nodes of file sources hold. Lists "by file" are in the order of the node's `files`.

export type CellType = 'number' | 'bigint' | 'boolean' | 'string';

export interface CsvColumn {
  name: string;
  type: CellType;
  /** The user named the type, so a cell may lose zeros or digits to it. */
  declared?: boolean;
  /** What a missing cell gives, as text. */
  fill?: string;
}

/** How one CSV file is written. */
export interface CsvLayout {
  delimiter: string;
  /** Where its first row of data may begin. */
  start: number;
  /** Its header's bytes, as Latin-1, to know it when it comes again. */
  header?: string;
  /** How many cells a row has. */
  width: number;
  trim: boolean;
  /** For each column, its place in this file's rows, and its decimal mark. */
  places: number[];
  decimals: string;
}

export interface CsvSettings {
  columns: CsvColumn[];
  quote: boolean;
  missing: string[];
  /** By file. */
  layouts: CsvLayout[];
  /**
   * True leaves out any footer, and 'totals', which is inferred, only one that is beyond doubt. False reads it as data.
   * Otherwise it is an error.
   */
  footer?: boolean | 'totals';
  /** No quoted cell is doubted, however much its lines look like rows. */
  multiline?: true;
}

export interface JsonSettings {
  /** Fields by their keys from the top, leaving out arrays, and what their values become. */
  types: [path: string[], type: 'number' | 'bigint' | DType][];
}

export interface WebDatasetSettings {
  decode: boolean;
  /** Members in hidden folders are read, or with false left out unremarked. */
  hidden?: boolean;
}

export type RecordFormatArgs =
  | { format: 'tfRecord' }
  | { format: 'textLines' }
  | ({ format: 'csv' } & CsvSettings)
  | ({ format: 'jsonLines' } & JsonSettings)
  | ({ format: 'webDataset' } & WebDatasetSettings);

/** How a file's bytes become its content. */
export interface Wrapping {
  packing?: Packing;
  /** Of text that is not UTF-8. */
  encoding?: string;
}

export interface RecordLimits {
  /** By file. */
  wrappings: Wrapping[];
  maxRecordBytes: number;
}

export type RecordArgs = RecordFormatArgs &
  RecordLimits &
  ({ count: number } | { count?: undefined; splitBytes: number; rowsPerSplit: number });

/** Where each record lies. `firsts` has, by file, the number of its first record. */
export interface RecordIndex {
  firsts: number[];
  starts: NDArray<'float64'>;
  ends: NDArray<'float64'>;
}

/** One array in a file. */
export interface StoredArray {
  dtype: DType;
  shape: number[];
  /** The zip archive's member that holds it, if that is compressed. */
  member?: { start: number; end: number; crc: number };
  /** Where its values begin, in the member or else in the file's content. */
  start: number;
  /** Nothing may follow its values. */
  last?: boolean;
  bigEndian?: boolean;
  columnMajor?: boolean;
  /** The bytes that each string takes. */
  itemBytes?: number;
}

export interface ArrayFile extends Pick<Wrapping, 'packing'> {
  /** By field. */
  arrays: StoredArray[];
}

export interface ArrayArgs {
  format: 'idx' | 'npy' | 'npz' | 'safetensors';
  /** Left out where an element is a lone array. */
  fields?: string[];
  /** An element is a slice along the first axis, and not a whole file. */
  slices: boolean;
  indexed: boolean;
  count: number;
}

/** The files of an image folder. Paths lie end to end in UTF-8, which a worker's threads share. */
export interface ImageList {
  paths: NDArray<'uint8'>;
  pathEnds: NDArray<'float64'>;
  /** Where some are objects in a store, their versions: end to end, and where each ends. */
  versions?: [NDArray<'uint8'>, NDArray<'float64'>];
  sizes: NDArray<'float64'>;
  labels: NDArray<'int32'>;
}

export interface ImageFolderArgs {
  count: number;
  meanBytes: number;
  withPath: boolean;
}

/** What a column of a Parquet or Arrow file holds. A decimal is float64 or a string, and a time has a `unit`. */
export type ColumnType =
  | { kind: 'scalar'; dtype: Exclude<DType, 'complex64'>; unit?: 'day' | 's' | 'ms' | 'us' | 'ns' }
  | { kind: 'null' }
  | { kind: 'list'; item: ColumnType }
  | { kind: 'map'; key: ColumnType; value: ColumnType }
  | { kind: 'struct'; fields: [name: string, type: ColumnType][] }
  | { kind: 'unsupported'; name: string };

export interface TableArgs {
  format: 'parquet' | 'arrow';
  /** The fields of a row, in order. */
  columns: string[];
  splits: number;
  count: number;
}

/** All that the footers say and a worker needs, so that it reads no footer itself. */
export interface TableIndex {
  /** The files' distinct schemas: Parquet's as JSON, and Arrow's as a stream in base64. */
  schemas: string[];
  /** By file: the place of its schema, and the fields that its folders' names give. */
  files: { schema: number; partition: Record<string, string | number | null> }[];
  /** For each split: its file, its first row there, its rows, its bytes unpacked, and where its `ranges` end. */
  splits: NDArray<'float64'>;
  /** For each range of bytes that a split reads: its start, its end, and its codec's number. */
  ranges: NDArray<'float64'>;
}

export interface SavedArgs {
  /** By file. */
  counts: number[];
  /** Unpacked, going by the first elements. */
  bytesPerRow: number;
}
