import { convert } from '../element/convert';
import { isFixed } from '../element/dtype';
import { NDArray } from '../element/ndarray';
import { childPath, describePath, isBranch, setKey } from '../element/nest';
import { isTensor, MAX_DEPTH, snapshot } from '../element/snapshot';
import { scalarOf } from '../element/stack';
import type { Element, Leaf } from '../element/types';
import { describe, FeedError } from '../errors';
import { isPlainObject } from '../util/checks';
import type { Tensor, Tfjs } from './runtime';

function refuse(path: string, reason: string): never {
  throw new FeedError('INVALID_ARGUMENT', `Cannot make a tensor of ${describePath(path)}: ${reason}`);
}

/** tfjs has only float32 and int32, and would change an integer that does not fit without a word. */
function narrow(array: NDArray, to: 'float32' | 'int32', path: string): NDArray {
  if (array.dtype === to) return array;
  const narrowed = convert(array, to);
  if (['float64', 'uint32', 'int64', 'uint64'].includes(array.dtype)) {
    const values = array.data as ArrayLike<number | bigint>;
    for (let at = 0; at < values.length; at++) {
      const value = Number(values[at]);
      if (value !== narrowed.data[at] && (to === 'int32' || Number.isSafeInteger(value))) {
        refuse(
          path,
          `${to} cannot hold the integer ${values[at]}. To round it on purpose, use map(ops.cast('float32'))`,
        );
      }
    }
  }
  return narrowed;
}

function toTensor(tf: Tfjs, array: NDArray, path: string): Tensor {
  const { dtype, shape, data } = array;
  if (dtype === 'bytes')
    refuse(path, 'tfjs has no dtype that keeps bytes whole. Decode them with map(), or leave the field out');
  if (dtype === 'string' || dtype === 'bool') return tf.tensor(shape.length === 0 ? data[0] : data, shape, dtype);
  if (dtype === 'complex64') {
    const parts = [0, 1].map((part) =>
      tf.tensor(
        (data as Float32Array).filter((_, at) => at % 2 === part),
        shape,
        'float32',
      ),
    );
    const tensor = tf.complex(parts[0], parts[1]);
    for (const part of parts) part.dispose();
    return tensor;
  }
  const to = dtype.includes('float') ? 'float32' : 'int32';
  return tf.tensor(narrow(array, to, path).data, shape, to);
}

const isNumeric = (leaf: Leaf): boolean =>
  leaf instanceof NDArray ? isFixed(leaf.dtype) : typeof leaf === 'number' || typeof leaf === 'boolean';

/** The same structure with a tensor at each leaf, or each numeric one. A float32 or int32 array is adopted, not copied. */
export function toTensors(tf: Tfjs, element: Element, numericOnly = false): unknown {
  const made: Tensor[] = [];
  const visit = (nest: Element, path: string): unknown => {
    if (Array.isArray(nest)) return nest.map((item, at) => visit(item, childPath(path, at)));
    if (isBranch(nest)) {
      const record: Record<string, unknown> = {};
      for (const [key, item] of Object.entries(nest)) setKey(record, key, visit(item, childPath(path, key)));
      return record;
    }
    if (numericOnly && !isNumeric(nest)) return nest;
    if (nest === null || nest === undefined) refuse(path, `it is ${describe(nest)}`);
    made.push(toTensor(tf, nest instanceof NDArray ? nest : scalarOf(nest, path), path));
    return made.at(-1);
  };
  try {
    return visit(element, '');
  } catch (error) {
    for (const tensor of made) tensor.dispose();
    throw error;
  }
}

/** As `snapshot`, but the thread is free while a GPU finishes the tensors. All else is copied before that wait. */
export async function readBack(result: unknown): Promise<Element> {
  const reads: Promise<unknown>[] = [];
  const visit = (value: unknown, depth: number): unknown => {
    if (isTensor(value)) {
      reads.push((value as unknown as { data(): Promise<unknown> }).data());
      return value;
    }
    if (depth < MAX_DEPTH && Array.isArray(value)) return Array.from(value, (item) => visit(item, depth + 1));
    if (depth < MAX_DEPTH && isPlainObject(value))
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, visit(item, depth + 1)]));
    // What is too deep or of no use is left for the error that names its place.
    return value instanceof NDArray || ArrayBuffer.isView(value) ? snapshot(value) : value;
  };
  const copy = visit(result, 0);
  await Promise.all(reads);
  return snapshot(copy);
}
