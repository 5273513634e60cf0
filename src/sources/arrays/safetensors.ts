import type { DType } from '../../element/dtype';
import { FeedError, messageOf } from '../../errors';
import type { StoredArray } from '../../graph/file-args';
import { type ByteReader, damaged, describeStart, notOfFormat, readBytes } from '../storage';
import { contentOf, headOf, packingOf } from '../streams';
import { checkDepth } from '../text/json';
import { bytesOfValues, checkRoom, type FoundArrays, MAX_RANK } from './stored';

const LENGTH_BYTES = 8;
/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;

const DTYPES = new Map<unknown, DType>([
  ['BOOL', 'bool'],
  ['I8', 'int8'],
  ['U8', 'uint8'],
  ['I16', 'int16'],
  ['U16', 'uint16'],
  ['I32', 'int32'],
  ['U32', 'uint32'],
  ['I64', 'int64'],
  ['U64', 'uint64'],
  ['F16', 'float16'],
  ['BF16', 'bfloat16'],
  ['F32', 'float32'],
  ['F64', 'float64'],
  ['C64', 'complex64'],
]);

export const isSafetensors = (head: Buffer): boolean =>
  head.toString('latin1', LENGTH_BYTES, LENGTH_BYTES + 1) === '{' && head.readBigUInt64LE(0) <= MAX_HEADER_BYTES;

const areCounts = (value: unknown): value is number[] =>
  Array.isArray(value) && value.every((count) => Number.isSafeInteger(count) && count >= 0);

/** Where one of `wanted` is missing, it gives the names alone. */
export function findSafetensors(file: ByteReader, wanted?: string[]): FoundArrays {
  const { path } = file;
  // A header's length may begin as gzip does.
  const packing = isSafetensors(readBytes(file, 0, LENGTH_BYTES + 1)) ? undefined : packingOf(file);
  const head = headOf(contentOf(file, packing), LENGTH_BYTES + 1);
  if (!isSafetensors(head))
    throw notOfFormat(
      path,
      'a safetensors file',
      `${describeStart(head)}. Expected a length of up to 100 MB, and then JSON`,
    );
  const dataStart = LENGTH_BYTES + head.readUInt32LE(0);
  const text = headOf(contentOf(file, packing), dataStart).toString('utf8', LENGTH_BYTES);
  let header: Record<string, Partial<Record<string, unknown>> | null>;
  try {
    checkDepth(text);
    header = JSON.parse(text) as typeof header;
  } catch (cause) {
    throw damaged(path, `its header is not JSON (${messageOf(cause)})`, cause);
  }

  const all = Object.keys(header).filter((name) => name !== '__metadata__');
  if (wanted?.some((name) => !all.includes(name))) return { packing, names: all, arrays: [] };
  const names = wanted ?? all;
  const arrays = names.map((name): StoredArray => {
    const place = `"${name}" in ${path}`;
    const { dtype: code, shape, data_offsets: offsets } = header[name] ?? {};
    if (!areCounts(shape) || shape.length > MAX_RANK || !areCounts(offsets) || offsets.length !== 2)
      throw damaged(place, 'it lacks a shape or offsets');
    const dtype = DTYPES.get(code);
    if (!dtype) {
      const fix = 'Convert it, or leave it out with the option "fields"';
      throw new FeedError('UNIMPLEMENTED', `${place} has the dtype ${String(code)}, which tensorfeed lacks. ${fix}`);
    }
    const array = { dtype, shape, start: dataStart + offsets[0] };
    if (bytesOfValues(array, shape) !== offsets[1] - offsets[0])
      throw damaged(place, 'its offsets do not fit its shape');
    checkRoom(place, array, file.bytes, packing);
    return array;
  });
  return { packing, names, arrays };
}
