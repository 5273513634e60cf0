// Values as short texts.
import { isUtf8 } from 'node:buffer';
import { formatShape, sizeOf } from '../../element/dtype';
import { viewPart } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import type { Leaf } from '../../element/types';
import { shortened } from '../../util/text';
import { sliceOf } from './examples';
import { bytesIn } from './image-layout';

/** A value that stands alone gets more, as a latitude needs. */
const DIGITS = { usual: 5, alone: 7 };
/** So many equal values in a row, such as padding, are written once. */
const MIN_RUN = 5;
/** How far a list is searched for the end of a run. */
const MAX_SCANNED = 1 << 14;
/** A uint8 vector with fewer values is taken for numbers, even if they spell something. */
const MIN_TEXT_BYTES = 8;

export const withCommas = (count: number): string => count.toLocaleString('en');

/** Integers in full, and fractions to a few digits. */
export function formatNumber(value: number | bigint, digits = DIGITS.usual): string {
  if (typeof value === 'bigint' || Number.isSafeInteger(value) || !Number.isFinite(value)) return String(value);
  const hasManyDigits = Math.abs(value) >= 10 ** (digits - 2) && Math.abs(value) < Number.MAX_SAFE_INTEGER;
  return String(Number(hasManyDigits ? value.toFixed(2) : value.toPrecision(digits)));
}

function formatText(text: string, room: number): string {
  const short = shortened(text, room);
  return short === text ? text : `${short} (${withCommas(text.length)} characters)`;
}

/** Bytes as the text that they are, if they are one. */
function textIn(bytes: Uint8Array, room: number): string | undefined {
  if (!isUtf8(bytes)) return undefined;
  const text = Buffer.from(bytes.subarray(0, 4 * room + 4)).toString();
  return /[^\P{Cc}\t\r\n]/u.test(text) ? undefined : shortened(text, room);
}

function formatSingle(value: unknown, room: number, inList: boolean): string {
  if (typeof value === 'number' || typeof value === 'bigint')
    return formatNumber(value, inList ? DIGITS.usual : DIGITS.alone);
  if (value instanceof NDArray) return formatArray(value as NDArray, room, inList);
  if (Array.isArray(value)) return `${formatNumber(value[0] as number)} + ${formatNumber(value[1] as number)}i`;
  const text =
    value instanceof Uint8Array ? textIn(value, room) : typeof value === 'string' ? formatText(value, room) : undefined;
  if (text !== undefined) return inList || text === '' ? JSON.stringify(text) : text;
  return value instanceof Uint8Array ? `${withCommas(value.length)} bytes` : String(value);
}

/** As many of `length` items as fit in about `room` characters. */
function formatList(
  length: number,
  itemAt: (at: number) => unknown,
  room: number,
  itemRoom = room,
  separator = ', ',
): string {
  const parts: string[] = [];
  let [at, used] = [0, 0];
  while (at < Math.min(length, MAX_SCANNED) && used < room) {
    const item = itemAt(at);
    let run = 1;
    while (typeof item !== 'object' && at + run < Math.min(length, MAX_SCANNED) && Object.is(itemAt(at + run), item))
      run++;
    const text =
      formatSingle(item, Math.max(1, Math.min(itemRoom, room - used)), true) + (run >= MIN_RUN ? ` ×${run}` : '');
    parts.push(text);
    [at, used] = [at + (run >= MIN_RUN ? run : 1), used + text.length + separator.length];
  }
  if (at < length) parts.push(`… ${withCommas(length - at)} more`);
  return `[${parts.join(separator)}]`;
}

/** The first `most` values of an array of any shape. */
export const valuesOf = (array: NDArray, most: number): unknown[] =>
  viewPart(array, 0, [Math.min(most, sizeOf(array.shape))]).toArray() as unknown[];

function formatArray(array: NDArray, room: number, inList: boolean): string {
  const { shape } = array;
  if (shape.length === 0) return formatSingle(array.toArray(), room, inList);
  if (shape.length > 1) {
    if (sizeOf(shape) === 0) return `empty ${formatShape(shape)}`;
    const rowRoom = Math.ceil(room / Math.min(shape[0], 4));
    return formatList(shape[0], (at) => sliceOf(array, at), room, rowRoom, ',\n ');
  }
  const bytes = array.dtype === 'uint8' && shape[0] >= MIN_TEXT_BYTES ? bytesIn(array) : undefined;
  const text = bytes && textIn(bytes, room);
  if (text !== undefined) return `bytes ${JSON.stringify(text)}`;
  const values = valuesOf(array, MAX_SCANNED);
  return formatList(shape[0], (at) => values[at], room);
}

/** A field of one example in about `room` characters. */
export function formatField(name: string, leaves: Leaf[], room: number): string {
  if (!name.includes('[]')) return formatSingle(leaves[0], room, false);
  return formatList(leaves.length, (at) => leaves[at], room);
}
