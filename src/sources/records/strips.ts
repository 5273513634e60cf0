// Orders depend on every value that this file computes.
import type { FrozenFile } from '../../graph/node';
import { lookOf } from '../csv/strip-framing';
import { type Cut, lastAtMost, runStarts, type StripSource, type Survey } from '../source';
import { guessSizes, MAX_SPLIT_BYTES } from './describe';
import type { RecordFiles } from './format';
import { isSeekable, splitCount, totalSplits } from './read';
import { formatOf, type StreamedArgs, undecodedRecords } from './source';

/** A request to a store is worth this much at least. */
const LEAST_STRIP_BYTES = 128 << 10;
/** A strip is so many times longer than the search for its end, and twice that while it stays short. */
const SEARCHES_PER_STRIP = 4;
const SHORT_STRIP_BYTES = 1 << 20;
/** Buffers, and for zstd the window of its usual levels. */
const OPEN_BYTES = { gzip: 768 << 10, zstd: 2 << 20 };

const sumOf = (numbers: number[]): number => numbers.reduce((sum, number) => sum + number, 0);

const rowsOf = (args: StreamedArgs, files: FrozenFile[]): number =>
  args.rowsPerSplit * totalSplits({ ...args, files }, args.splitBytes);

function csvLookOf(args: StreamedArgs, source: RecordFiles): Cut {
  if (args.format !== 'csv' || !args.quote || args.multiline) return {};
  return lookOf(source, args.layouts);
}

export function surveyRecords(args: StreamedArgs, files: FrozenFile[]): Survey {
  const source = { ...args, files };
  const sizes = guessSizes(source);
  const [bytes, rows] = [sumOf(sizes), rowsOf(args, files)];
  const unseekable = sizes.filter((_, file) => !isSeekable(source, file));
  const searched = (SEARCHES_PER_STRIP * (formatOf(source, args).searchedRecords ?? 3) * bytes) / rows;
  // Longer splits than usual are the user's word that the files cannot be cut finer.
  const mayCut = args.splitBytes <= MAX_SPLIT_BYTES;
  // Any line looks like a row of one column, so only a long search can tell where those begin.
  const isBlind = args.format === 'csv' && args.quote && args.layouts.some(({ width }) => width < 2);
  const usual =
    mayCut && !isBlind
      ? Math.min(args.splitBytes, Math.max(LEAST_STRIP_BYTES, searched, Math.min(SHORT_STRIP_BYTES, 2 * searched)))
      : args.splitBytes;
  const cut = Math.ceil(Math.max(usual, sumOf(unseekable) / Math.max(1, unseekable.length)));
  const seeks = mayCut && unseekable.length === 0;
  const packing = args.wrappings.some((wrapping) => wrapping.packing === 'zstd') ? 'zstd' : 'gzip';
  return {
    cut: { bytes: cut, ...(cut < MAX_SPLIT_BYTES && !isBlind && csvLookOf(args, source)) },
    ...{ strips: totalSplits(source, cut), bytes, rows, seeks },
    shareBytes: seeks ? cut : Math.max(LEAST_STRIP_BYTES, bytes / rows),
    guessed: unseekable.length > 0,
    openBytes: OPEN_BYTES[packing],
  };
}

/** The records are undecoded. */
export function recordStrips(args: StreamedArgs, files: FrozenFile[], inStrips: Cut): StripSource {
  const [source, { bytes: cut = args.splitBytes }] = [{ ...args, files }, inStrips];
  const firsts = runStarts(files.map((_, file) => splitCount(source, file, cut)));
  const rowsPerSplit = rowsOf(args, files) / firsts[files.length];
  const sizes = guessSizes(source);
  const sizeOfStrip = (strip: number): number => {
    const file = lastAtMost(firsts, strip);
    const size = sizes[file];
    return isSeekable(source, file) ? Math.min(cut, size - (strip - firsts[file]) * cut) : size;
  };
  return {
    ...undecodedRecords({ ...args, splitBytes: cut, rowsPerSplit, inStrips }, files),
    sizes: () => Promise.resolve(sizeOfStrip),
  };
}
