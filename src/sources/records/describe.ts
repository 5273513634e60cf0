import { FeedError } from '../../errors';
import { Constant } from '../../graph/constant';
import type { RecordFormatArgs, Wrapping } from '../../graph/file-args';
import type { NodeOf } from '../../graph/node';
import { freezeEach } from '../frozen';
import type { ByteReader } from '../storage';
import type { Framing, RecordFiles } from './format';
import { buildIndex, isSeekable, piecesOf, totalSplits } from './read';
import { firstOf, spanOf } from './sample';
import { formatOf } from './source';

/** Up to this many bytes, finding every record takes a fraction of a second. */
export const MAX_INDEXED_BYTES = 32 << 20;
const WANTED_SPLITS = 256;
const MIN_SPLIT_BYTES = 128 << 10;
export const MAX_SPLIT_BYTES = 4 << 20;
const HEAD_BYTES = 128 << 10;
/** Only for a guess at the number of records. */
const USUAL_PACKING_RATIO = 2;

export interface RecordOptions {
  /**
   * Finds every record when the dataset is built. It then has a cardinality and shuffles fully.
   * Default: true for uncompressed UTF-8 files of up to 32 MiB in all.
   */
  indexed?: boolean;
  /** The share of a streamed file that one thread reads at a time. Default: from 128 KiB to 4 MiB, by size. */
  splitBytes?: number;
  /** A longer record is an error. Default: 256 MiB, and 4 MiB for CSV. */
  maxRecordBytes?: number;
}

export interface RecordKind {
  owner: string;
  maxRecordBytes?: number;
  wrappingOf(file: ByteReader): Wrapping;
  settle(source: RecordFiles): RecordFormatArgs;
}

/** By file, unpacked. */
export const guessSizes = ({ files, wrappings }: RecordFiles): number[] =>
  files.map(({ bytes }, file) => bytes * (wrappings[file].packing ? USUAL_PACKING_RATIO : 1));

function guessRows(source: RecordFiles, framing: Framing): number {
  const sizes = guessSizes(source);
  const largest = sizes.reduce((best, size, file) => (size > sizes[best] ? file : best), 0);
  let [rows, bytes] = [0, 1];
  for (const pieces of firstOf(piecesOf(source, framing, largest), HEAD_BYTES)) {
    rows += pieces.ends.length;
    bytes += spanOf(pieces);
  }
  return (sizes.reduce((sum, size) => sum + size) * rows) / bytes;
}

/** A file that is compressed otherwise, or is not UTF-8, fails when it is read. Almost any bytes pass for UTF-16. */
const showsIfWrong = ({ encoding }: Wrapping): boolean => !encoding?.startsWith('utf-16');

/** Looks into the files, and fixes all that their elements depend on. */
export function describeRecords(paths: string[], kind: RecordKind, options: RecordOptions): NodeOf<'records'> {
  const { files, found: wrappings } = freezeEach(paths, (file) => kind.wrappingOf(file), showsIfWrong);
  const limits = { wrappings, maxRecordBytes: options.maxRecordBytes ?? kind.maxRecordBytes ?? 256 << 20 };
  const source = { ...limits, files };
  const settings = kind.settle(source);
  const format = formatOf(source, settings);
  const total = files.reduce((sum, { bytes }) => sum + bytes, 0);
  const unseekable = files.find((_, file) => !isSeekable(source, file));

  if (options.indexed ?? (!unseekable && total <= MAX_INDEXED_BYTES && options.splitBytes === undefined)) {
    if (unseekable) {
      throw new FeedError(
        'INVALID_ARGUMENT',
        `${kind.owner} cannot index ${unseekable.path}, which is compressed or not UTF-8. Convert it, or leave "indexed" out`,
      );
    }
    const index = buildIndex(source, format);
    const args = { ...settings, ...limits, count: index.starts.data.length };
    return { op: 'records', inputs: [], args, files, data: Constant.of(index) };
  }
  const usual = Math.min(MAX_SPLIT_BYTES, Math.max(MIN_SPLIT_BYTES, Math.ceil(total / WANTED_SPLITS)));
  const splitBytes = Math.min(options.splitBytes ?? usual, Number.MAX_SAFE_INTEGER);
  const splits = totalSplits(source, splitBytes);
  const rowsPerSplit = Math.max(1, Math.round(guessRows(source, format) / splits));
  return { op: 'records', inputs: [], args: { ...settings, ...limits, splitBytes, rowsPerSplit }, files };
}
