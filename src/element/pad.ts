import { FeedError, messageOf } from '../errors';
import { leafOf, rowShape } from './columns';
import { ndarray } from './create';
import { type DType, formatShape, sizeOf } from './dtype';
import { allocateArray, copyPart, copyValues, viewPart } from './memory';
import type { NDArray } from './ndarray';
import { describePath, leavesByPath, mapLeaves } from './nest';
import type { RaggedArray, RaggedColumns } from './ragged';
import type { ArrayStacker } from './stack';
import type { Element } from './types';

export type PadValue = number | boolean | string;
export type PadShape = readonly (number | null)[];

/** Each is one setting for every array, or settings by field path, such as `tokens` or `[0].mask`. */
export interface Padding {
  /** What fills the gaps. Default: zero, false or the empty string. */
  padValue?: PadValue | Readonly<Record<string, PadValue>>;
  /** The shape to pad to. Null, the default for each axis, is the longest in the batch. */
  padTo?: PadShape | Readonly<Record<string, PadShape>>;
  /** @internal The length for the first axis of some fields, or of all, under `padToBoundary`. */
  boundary?: { length: number; fields?: readonly string[] };
}

const byField = (setting: unknown): setting is Record<string, unknown> =>
  typeof setting === 'object' && !Array.isArray(setting);

/** A misspelt field would otherwise get the default without a word. */
export function checkPaddedFields(element: Element, padding: Padding): void {
  const { padValue, padTo, boundary } = padding;
  const named = [padValue, padTo].flatMap((setting) => (byField(setting) ? Object.keys(setting) : []));
  named.push(...(boundary?.fields ?? []));
  const paths = named.length > 0 ? leavesByPath(element).map(([path]) => path) : [];
  const unknown = named.find((path) => !paths.includes(path));
  if (unknown !== undefined) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `The padding names field "${unknown}", but the element has: ${paths.join(', ')}`,
    );
  }
}

function settingFor(setting: unknown, path: string): unknown {
  if (!byField(setting)) return setting;
  return Object.hasOwn(setting, path) ? setting[path] : undefined;
}

function filler(dtype: DType, { padValue }: Padding, path: string): NDArray {
  const value = settingFor(padValue, path) as PadValue | undefined;
  try {
    if (dtype === 'bytes') return ndarray([new TextEncoder().encode(String(value ?? ''))]);
    if (dtype === 'complex64') return ndarray([value ?? 0, 0], [1], dtype);
    if (dtype !== 'string' && /^(NaN|-?Infinity)$/.test(String(value))) return ndarray([Number(value)], [1], dtype);
    return ndarray([value ?? (dtype === 'string' ? '' : 0)], [1], dtype);
  } catch (cause) {
    const reason = `The padValue does not suit ${describePath(path)}: ${messageOf(cause)}. Give padValue by field`;
    throw new FeedError('INVALID_ARGUMENT', reason, { cause });
  }
}

function targetOf(arrays: NDArray[], { padTo, boundary }: Padding, path: string): PadShape | undefined {
  if (!boundary) return settingFor(padTo, path) as PadShape | undefined;
  if (boundary.fields?.includes(path) === false) return undefined;
  const long = arrays.find(({ shape }) => shape[0] > boundary.length);
  if (long) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `Shape ${formatShape(long.shape)} of ${describePath(path)} is longer than its bucket's ${boundary.length}. ` +
        "Name the fields to pad, as in padToBoundary: ['tokens', 'mask']",
    );
  }
  return arrays[0].shape.map((_, axis) => (axis === 0 ? boundary.length : null));
}

function paddedShape(arrays: NDArray[], padTo: PadShape | undefined, path: string): number[] {
  const wanted = padTo ?? arrays[0].shape.map(() => null);
  const unfit = arrays.find(
    ({ shape }) => shape.length !== wanted.length || shape.some((length, axis) => length > (wanted[axis] ?? length)),
  );
  if (unfit) {
    const target = padTo ? `padTo ${formatShape(padTo)}` : `the rank of ${formatShape(arrays[0].shape)}`;
    throw new FeedError(
      'INVALID_ARGUMENT',
      `Shape ${formatShape(unfit.shape)} of ${describePath(path)} does not fit ${target}`,
    );
  }
  return wanted.map((length, axis) => length ?? arrays.reduce((most, { shape }) => Math.max(most, shape[axis]), 0));
}

function fill(column: NDArray, value: NDArray): void {
  const count = sizeOf(column.shape);
  if (!Array.isArray(value.data) && value.data.length === 1) {
    (column.data as Float64Array).fill(value.data[0] as number);
    return;
  }
  if (count > 0) copyValues(value, 0, 1, column, 0);
  for (let filled = 1; filled < count; filled *= 2)
    copyValues(column, 0, Math.min(filled, count - filled), column, filled);
}

function place(source: NDArray, column: NDArray, axis: number, from: number, to: number): void {
  const { shape } = source;
  if (axis >= shape.length - 1) {
    copyValues(source, from, shape.at(-1) ?? 1, column, to);
    return;
  }
  const [step, paddedStep] = [sizeOf(shape.slice(axis + 1)), sizeOf(column.shape.slice(axis + 2))];
  for (let i = 0; i < shape[axis]; i++) place(source, column, axis + 1, from + i * step, to + i * paddedStep);
}

export function paddingStacker(padding: Padding): ArrayStacker {
  return (arrays, path) => {
    const [{ dtype, shape: first }] = arrays;
    // A scalar, such as a label beside the tokens, needs no padding.
    const scalar = first.length === 0;
    const shape = paddedShape(arrays, scalar ? undefined : targetOf(arrays, padding, path), path);
    const column = allocateArray(dtype, [arrays.length, ...shape]);
    if (!scalar) fill(column, filler(dtype, padding, path));
    arrays.forEach((array, at) => place(array, column, 0, 0, at * sizeOf(shape)));
    return column;
  };
}

/** Rows [start, end), each as long as the longest. Only their first axis differs, so each is one copy. */
function padToLongest({ values, offsets }: RaggedArray, start: number, end: number, value: NDArray): NDArray {
  let longest = 0;
  for (let at = start; at < end; at++) longest = Math.max(longest, offsets[at + 1] - offsets[at]);
  const rest = rowShape(values);
  const [column, step] = [allocateArray(values.dtype, [end - start, longest, ...rest]), sizeOf(rest)];
  fill(column, value);
  for (let at = start; at < end; at++)
    copyValues(
      values,
      step * offsets[at],
      step * (offsets[at + 1] - offsets[at]),
      column,
      step * longest * (at - start),
    );
  return column;
}

/** Makes padded batches of rows [start, end) as `paddingStacker` does, with no element for each row. */
export function columnPadder(
  { columns, ragged }: RaggedColumns,
  padding: Padding,
): (start: number, end: number) => Element {
  const { layout, arrays, primitive } = columns;
  const [stackArrays, paths] = [paddingStacker(padding), new Map(leavesByPath(layout).map(([path, at]) => [at, path]))];
  const fillers: NDArray[] = [];
  return (start, end) => {
    checkPaddedFields(layout, padding);
    return mapLeaves(layout, (column) => {
      if (primitive[column]) return copyPart(arrays[column], start, [end - start]);
      const [lists, path] = [ragged.at(column), paths.get(column) as string];
      if (lists && !padding.boundary && !settingFor(padding.padTo, path)) {
        fillers[column] ??= filler(lists.values.dtype, padding, path);
        return padToLongest(lists, start, end, fillers[column]);
      }
      const rows: NDArray[] = [];
      for (let at = start; at < end; at++)
        rows.push(lists?.part(at, at + 1, viewPart) ?? (leafOf(columns, column, at, viewPart) as NDArray));
      return stackArrays(rows, path);
    });
  };
}
