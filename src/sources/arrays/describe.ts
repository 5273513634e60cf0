import { constants } from 'node:buffer';
import { formatShape, sameShape } from '../../element/dtype';
import { FeedError, refuse } from '../../errors';
import { Constant } from '../../graph/constant';
import type { ArrayArgs, ArrayFile, StoredArray } from '../../graph/file-args';
import type { NodeOf } from '../../graph/node';
import { freezeEach } from '../frozen';
import { type ByteReader, listed } from '../storage';
import { findIdx } from './idx';
import { findNpy } from './npy';
import { findNpz } from './npz';
import { findSafetensors } from './safetensors';
import { bytesOfValues, canSeek, type FoundArrays } from './stored';

/** Up to this much is unpacked into memory, where it can be read in any order. */
const MAX_HELD_BYTES = 1 << 30;
/** The most that Node 20 puts in one buffer. Later versions allow more, for arrays that are read whole. */
const MAX_SLICE_BYTES = 2 ** 32;

export const FINDERS: Record<ArrayArgs['format'], (file: ByteReader, fields?: string[]) => FoundArrays> = {
  idx: findIdx,
  npy: findNpy,
  npz: findNpz,
  safetensors: findSafetensors,
};

export interface ArrayOptions {
  /** False makes each file one element. Default: true, for an element from each slice along the first axis. */
  slices?: boolean;
  /** Whether compressed arrays are held in memory, unpacked, and not streamed. Default: true for up to 1 GiB. */
  indexed?: boolean;
}

export interface NamedArrayOptions<Field extends string = string> extends ArrayOptions {
  /** The arrays to read. Default: all. */
  fields?: readonly Field[];
}

const accountOf = ({ dtype, shape }: StoredArray): string => `${dtype} ${formatShape(shape)}`;

function inOrder({ names = [], packing, arrays }: FoundArrays, fields: string[], path: string): ArrayFile {
  if (names.length === 0) refuse(`${path} holds no arrays`);
  const places = new Map(names.map((name, at) => [name, at]));
  if (arrays.length !== fields.length || fields.some((name) => !places.has(name)))
    refuse(`Expected the arrays ${listed(fields)}, but ${path} has ${listed(names)}. Choose with the option "fields"`);
  return { packing, arrays: fields.map((name) => arrays[places.get(name) as number]) };
}

/** An array of rank 0 counts as one slice. */
export const sliceCount = ({ arrays: [first] }: ArrayFile): number => first.shape.at(0) ?? 1;

export const haveOneLength = ({ arrays }: ArrayFile): boolean =>
  arrays.every(({ shape }) => shape.at(0) === arrays[0].shape.at(0));

function checkSlices(found: ArrayFile[], paths: string[], fields: string[] | undefined): void {
  const whole = 'pass slices: false for an element from each file';
  found.forEach(({ arrays }, file) => {
    if (!haveOneLength(found[file])) {
      refuse(
        `The arrays of ${paths[file]} differ in their first axis: ` +
          `${listed(arrays.map((array, at) => `${fields?.[at] ?? ''} is ${formatShape(array.shape)}`))}. ` +
          `Choose some that belong together with the option "fields", or ${whole}`,
      );
    }
    const first = found[0].arrays;
    const at = arrays.findIndex(
      ({ dtype, shape }, field) =>
        dtype !== first[field].dtype || !sameShape(shape.slice(1), first[field].shape.slice(1)),
    );
    if (at < 0) return;
    refuse(
      `The files differ${fields ? ` in "${fields[at]}"` : ''}: ${paths[0]} holds ${accountOf(first[at])}, and ` +
        `${paths[file]} holds ${accountOf(arrays[at])}. Read each kind on its own and zip() them, or ${whole}`,
    );
  });
}

/** Refuses what would have to lie in one piece of memory, and cannot. */
function checkSizes(file: ArrayFile, path: string, { slices, indexed }: Required<ArrayOptions>): void {
  for (const array of file.arrays) {
    const check = (what: string, shape: number[], fix: string, limit = constants.MAX_LENGTH): void => {
      const bytes = bytesOfValues(array, shape);
      if (bytes <= limit) return;
      throw new FeedError(
        'RESOURCE_EXHAUSTED',
        `${path} claims ${accountOf(array)}, so ${what} takes ${bytes} bytes, over the limit of ${limit}. ` +
          `If the file is not damaged, ${fix}`,
      );
    };
    if (!slices) check('an element', array.shape, 'leave out slices: false');
    else check('one slice', array.shape.slice(1), 'save it with a longer first axis', MAX_SLICE_BYTES);
    if (indexed && !canSeek(file, array))
      check('holding it', array.shape, array.columnMajor ? 'save it in C order' : 'pass indexed: false, or unpack it');
  }
}

/** Reads the files' headers, and freezes the files. */
export function describeArrays(
  paths: string[],
  format: ArrayArgs['format'],
  options: NamedArrayOptions,
): NodeOf<'arrays'> {
  const { slices = true } = options;
  const wanted = options.fields && [...new Set(options.fields)];
  const { files, found } = freezeEach(paths, (file) => FINDERS[format](file, wanted));
  const fields = wanted ?? found[0].names;
  const stored = fields ? found.map((one, file) => inOrder(one, fields, paths[file])) : found;
  if (slices) checkSlices(stored, paths, fields);

  let held = 0;
  for (const file of stored)
    for (const array of file.arrays) if (!canSeek(file, array)) held += bytesOfValues(array, array.shape);
  // Rows of a column-major array cannot be read one after another.
  const mustHold = stored.some(({ arrays }) => arrays.some(({ columnMajor }) => columnMajor));
  const indexed = !slices || mustHold || held === 0 || (options.indexed ?? held <= MAX_HELD_BYTES);
  stored.forEach((file, at) => checkSizes(file, paths[at], { slices, indexed }));
  const count = slices ? stored.reduce((sum, file) => sum + sliceCount(file), 0) : paths.length;
  return {
    op: 'arrays',
    inputs: [],
    args: { format, fields, slices, indexed, count },
    files,
    data: Constant.of(stored),
  };
}
