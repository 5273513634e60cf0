// Shuffles a streamed stage that is not read in strips. For files, that is the order of version 1, in which its states
// and graphs finish.
import { type Blocks, countFrom } from '../blocks/block';
import { changeBlocks, overlapping, withoutSilentHoles } from '../blocks/streams';
import type { Run, Streamed } from '../plan/stage';
import { mix } from '../random/keys';
import { permutation } from '../random/permutation';
import { type KeyOf, shuffleStream } from './windows';

/** A shuffled streamed stage has at most this many splits, and reads this many at once. Orders depend on both. */
const MAX_SPLITS = 256;
const CYCLE_LENGTH = 4;
/** The same for the parts of files, which may make any number of splits. */
const FILE_CYCLE_LENGTH = 16;

/** How a streamed stage is shuffled: in how many splits, how many at once, and in windows of what width. */
interface Cut {
  splits: number;
  cycleLength: number;
  width: number;
  /** The ranges of input units that a split reads, and a number that keys its windows. */
  partsOf(split: number, key: number): [ranges: [start: number, end: number][], salt: number];
}

/** Permutes runs of consecutive units. */
function cutIntoRuns({ units, cycle }: Streamed, width: number): Cut {
  const splitUnits = Math.max(1, Math.ceil(units / MAX_SPLITS));
  const splits = Math.ceil(units / splitUnits);
  return {
    splits,
    cycleLength: Math.max(CYCLE_LENGTH, cycle?.length ?? 0),
    width,
    partsOf(split, key) {
      const first = permutation(splits, key)(split) * splitUnits;
      return [[[first, Math.min(first + splitUnits, units)]], first + 1];
    },
  };
}

/** Files are often sorted, so each split takes units from all over them. The open splits share the buffer. */
function cutScattered({ units }: Streamed, bufferSize: number, rowsPerUnit: number): Cut {
  const cycleLength = Math.min(FILE_CYCLE_LENGTH, units);
  const width = Math.ceil(bufferSize / cycleLength);
  const splits = Math.max(cycleLength, Math.floor(units / Math.ceil(width / rowsPerUnit)));
  return {
    splits,
    cycleLength,
    width,
    partsOf(split, key) {
      const drawn = countFrom(split, Math.ceil((units - split) / splits), splits).map(permutation(units, key));
      return [Array.from(drawn, (unit) => [unit, unit + 1]), split + 1];
    },
  };
}

/** Shuffles within fixed splits, and reads several in turn. */
export function shuffleSplits(input: Streamed, bufferSize: number, keyOf: KeyOf): Streamed {
  const { rowsPerUnit, ...rest } = input;
  const cut =
    rowsPerUnit && input.units > 0 ? cutScattered(input, bufferSize, rowsPerUnit) : cutIntoRuns(input, bufferSize);
  const readRanges = (ranges: [number, number][], run: Run): Blocks =>
    changeBlocks(
      overlapping(ranges, ([start, end]) => input.read(start, end, run), 0),
      (block) => {
        const gaps = block.gaps?.map((gap) => (gap?.kind === 'vacant' ? ({ ...gap, kind: 'hole' } as const) : gap));
        return gaps ? withoutSilentHoles(block.withGaps(gaps)) : block;
      },
    );
  return {
    ...rest,
    sizes: undefined,
    units: cut.splits,
    cycle: { length: cut.cycleLength, blockLength: 1, period: cut.splits },
    async *read(start, end, run) {
      const key = keyOf(run.keys, run.keys.pass);
      for (let split = start; split < end; split++) {
        const [ranges, salt] = cut.partsOf(split, key);
        yield* shuffleStream(readRanges(ranges, run), cut.width, mix(key, salt));
      }
    },
  };
}

/** A few files, which may differ in size, would not mix evenly in turn. The number of their rows is a rough guess. */
export const fitsBuffer = ({ units, rowsPerUnit }: Streamed, bufferSize: number): boolean =>
  rowsPerUnit !== undefined && units < 4 * FILE_CYCLE_LENGTH && 2 * bufferSize >= units * rowsPerUnit;
