import type { RealDType } from '../element/dtype';

/** Rows of CSV. For each, `bounds` has where its cells begin in `bytes`, and where one more would. */
export type CsvRows = [bytes: Buffer, bounds: Uint32Array, delimiter: number, quote: boolean, width: number];

/** An empty cell is `fill`. */
export type CsvNumbers = [place: number, decimalMark: number, fill: number, out: Float64Array];

/** What native/addon/tables.cc exports. */
export interface TableFunctions {
  /** Fills the bounds, and gives the rows with a line break in a cell. Undefined unless every row is plain. */
  cutCsvRows(...args: [...CsvRows, starts: Float64Array, ends: Float64Array]): Uint32Array | undefined;
  /** Gives the column and the row of each cell that it has left unread. */
  readCsvNumbers(...args: [...CsvRows, columns: CsvNumbers[]]): Uint32Array;
  /**
   * Copies the cells in one place end to end, without their quoting, and gives their bytes. A cell that repeats that of
   * row r is left out, and has -1 - r for its length.
   */
  packCsvTexts(...args: [...CsvRows, place: number, out: Uint8Array, lengths: Int32Array]): number;
  /** Casts `count` values of each array, and lays them side by side. */
  stack(arrays: ArrayBufferView[], dtypes: RealDType[], count: number, to: RealDType, out: ArrayBufferView): void;
}
