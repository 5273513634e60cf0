import { rowShape } from '../../element/columns';
import { convert } from '../../element/convert';
import { ndarray } from '../../element/create';
import { bytesPerValue, formatShape, isFixed, sizeOf, type DType, type FixedDType } from '../../element/dtype';
import { allocate } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { FeedError, invalid } from '../../errors';
import type { StepOf } from '../../graph/builtin';
import { native } from '../../native/addon';
import { columnPass, type Pass } from './work';

export function reshapePass({ shape }: StepOf<'reshape'>): Pass {
  const known = sizeOf(shape.filter((length) => length >= 0));
  return columnPass((column) => {
    const size = sizeOf(rowShape(column));
    const lengths = shape.map((length) => (length < 0 ? Math.floor(size / known) : length));
    if (sizeOf(lengths) === size) return new NDArray(column.dtype, [column.shape[0], ...lengths], column.data);
    throw new FeedError(
      'INVALID_ARGUMENT',
      `ops.reshape() cannot make ${formatShape(shape)} of an array of shape ${formatShape(rowShape(column))}`,
    );
  });
}

/** `shape` is that of one element. */
export function checkedOrder(order: number[], dtype: DType, shape: readonly number[]): number[] {
  if (order.length === shape.length && isFixed(dtype)) return order;
  throw new FeedError(
    'INVALID_ARGUMENT',
    `Expected numbers of rank ${order.length} for ops.transpose(), received ${dtype} of shape ${formatShape(shape)}`,
  );
}

export function transposePass(step: StepOf<'transpose'>): Pass {
  return columnPass((column) => {
    const { dtype, shape, data } = column as NDArray<FixedDType>;
    const rank = shape.length - 1;
    const order = checkedOrder(
      step.order ?? Array.from({ length: rank }, (_, axis) => rank - 1 - axis),
      dtype,
      shape.slice(1),
    );
    const axes = [0, ...order.map((axis) => axis + 1)];
    const out = allocate(dtype, sizeOf(shape));
    native.transpose(data, bytesPerValue(dtype), shape, axes, out);
    const lengths = axes.map((axis) => shape[axis]);
    return new NDArray(dtype, lengths, out);
  });
}

/** As in TensorFlow, this label stands for no class. */
const NO_CLASS = -1;

export function oneHotPass({ depth, dtype, on, off }: StepOf<'oneHot'>): Pass {
  // Of whatever type the dtype's arrays hold.
  const [cold, hot] = ndarray([off, on], undefined, dtype).data as Float64Array;
  return columnPass((column) => {
    const labels = convert(column, 'float64').data;
    const unfit = labels.find((label) => !Number.isInteger(label) || label < NO_CLASS || label >= depth);
    if (unfit !== undefined) {
      throw invalid(`an integer from 0 to ${depth - 1}, or -1 for no class,`, `a label of ops.oneHot(${depth})`, unfit);
    }
    const out = (allocate(dtype, labels.length * depth) as Float64Array).fill(cold);
    for (let at = 0; at < labels.length; at++) if (labels[at] !== NO_CLASS) out[at * depth + labels[at]] = hot;
    return new NDArray(dtype, [...column.shape, depth], out);
  });
}
