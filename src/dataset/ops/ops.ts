import { ndarray } from '../../element/create';
import { REAL_DTYPES, type RealDType } from '../../element/dtype';
import type { NDArray } from '../../element/ndarray';
import { FeedError, invalid } from '../../errors';
import { type BuiltinTree, isMixStep } from '../../graph/builtin';
import {
  aFiniteNumber,
  anything,
  aSize,
  type Check,
  checkOptions,
  isPlainObject,
  listOf,
  oneOf,
  satisfying,
} from '../../util/checks';
import { augmentOps } from './augment-ops';
import { type Builtin, builtinOf } from './builtin-types';
import { decodeOps } from './decode-ops';
import { type Features, featuresOf, type Parsed } from './features';
import { imageOps } from './image-ops';
import { mixOps } from './mix-ops';
import { tableOps } from './table-ops';
import { textOps } from './text-ops';

export type { AfterBuiltins, Builtin, BuiltinsFor } from './builtin-types';

type PerChannel = number | readonly number[];
type Stored = NDArray<'int64' | 'float32' | 'bytes'>;

const MAX_RANK = 32;
const aRealDType = oneOf(REAL_DTYPES);
const aDeviation = satisfying(
  'a positive number',
  (value): value is number => Number.isFinite(value) && Number(value) > 0,
);
const areAxes = (value: unknown): value is number[] =>
  Array.isArray(value) && value.length <= MAX_RANK && value.every(Number.isSafeInteger);
const anOrder = satisfying(
  'each axis once, such as [2, 0, 1],',
  (order): order is number[] => areAxes(order) && order.every((_, axis) => order.includes(axis)),
);
const aShape = satisfying(
  'an array of lengths, of which one may be -1,',
  (shape): shape is number[] =>
    areAxes(shape) && shape.every((length, axis) => length >= 0 || axis === shape.indexOf(-1)),
);

/** `(x - mean) / std`, as float32 unless the input is float64. A list has a value for each place on the last axis. */
function normalize(mean: PerChannel, std: PerChannel): Builtin<'float', 'numbers'>;
function normalize(options: { mean: PerChannel; std: PerChannel }): Builtin<'float', 'numbers'>;
function normalize(first: unknown, second?: unknown): Builtin<'float', 'numbers'> {
  const owner = 'ops.normalize()';
  const given = isPlainObject(first)
    ? checkOptions(first, owner, { mean: anything, std: anything })
    : { mean: first, std: second };
  const listIn = (name: 'mean' | 'std', check: Check<number>): number[] => {
    const subject = `the ${name} of ${owner}`;
    return Array.isArray(given[name]) ? listOf(check)(given[name], subject) : [check(given[name], subject)];
  };
  const [means, stds] = [listIn('mean', aFiniteNumber), listIn('std', aDeviation)];
  const length = Math.max(means.length, stds.length);
  const spread = (list: number[]): number[] => {
    if (list.length === 1 || list.length === length) return Array.from({ length }, (_, at) => list[at % list.length]);
    throw invalid(`1 or ${length} values`, `the ${list === means ? 'mean' : 'std'} of ${owner}`, list);
  };
  return builtinOf({ name: 'normalize', mean: spread(means), std: spread(stds) });
}

/** Parses a tf.train.Example or SequenceExample. Without `features` it gives all of them, as they are stored. */
function parseExample(): Builtin<Record<string, Stored | Stored[]>, 'bytes'>;
function parseExample<const F extends Features>(features: F): Builtin<Parsed<F>, 'bytes'>;
function parseExample(features?: unknown): Builtin<object, 'bytes'> {
  return builtinOf({ name: 'parseExample', features: features === undefined ? undefined : featuresOf(features) });
}

/** Built-in steps for `map()`. They run in the native core, on whole batches at once. */
export const ops = Object.freeze({
  ...decodeOps,
  ...imageOps,
  ...augmentOps,
  ...mixOps,
  ...tableOps,
  ...textOps,
  normalize,
  parseExample,

  /** Converts to another real dtype. Floats become integers by truncation, and saturate; integers wrap. */
  cast<D extends RealDType>(dtype: D): Builtin<D, 'numbers'> {
    return builtinOf({ name: 'cast', dtype: aRealDType(dtype, 'the dtype of ops.cast()') });
  },

  /** `x * factor + offset`, as float32 unless the input is float64. */
  scale(factor: number, offset = 0): Builtin<'float', 'numbers'> {
    return builtinOf({
      name: 'scale',
      factor: aFiniteNumber(factor, 'the factor of ops.scale()'),
      offset: aFiniteNumber(offset, 'the offset of ops.scale()'),
    });
  },

  /** Axis i of the result is axis `order[i]` of the input. Without an order, the axes are reversed. */
  transpose(order?: readonly number[]): Builtin<'same', 'numbers'> {
    const checked = order === undefined ? undefined : [...anOrder(order, 'the order of ops.transpose()')];
    return builtinOf({ name: 'transpose', order: checked });
  },

  /** The same values in another shape. A length of -1 takes what is left. */
  reshape(shape: readonly number[]): Builtin<'same', 'any'> {
    return builtinOf({ name: 'reshape', shape: [...aShape(shape, 'the shape of ops.reshape()')] });
  },

  /** Adds a last axis that is `on` (1) at the label and `off` (0) elsewhere, as float32 unless `dtype` says. */
  oneHot<D extends RealDType = 'float32'>(
    depth: number,
    options?: { dtype?: D; on?: number; off?: number },
  ): Builtin<NoInfer<D>, 'numbers'> {
    const checks = { dtype: aRealDType, on: aFiniteNumber, off: aFiniteNumber };
    const { dtype = 'float32', on = 1, off = 0 } = checkOptions(options, 'ops.oneHot()', checks);
    try {
      ndarray([on, off], undefined, dtype);
    } catch (cause) {
      const message = `Expected values that ${dtype} can hold for "on" and "off" of ops.oneHot(), received ${on} and ${off}`;
      throw new FeedError('INVALID_ARGUMENT', message, { cause });
    }
    return builtinOf({ name: 'oneHot', depth: aSize(depth, 'the depth of ops.oneHot()'), dtype, on, off });
  },
});

const isBuiltin = (value: unknown): value is Builtin => isPlainObject(value) && isPlainObject(value.tensorfeedOp);

export function toBuiltinTree(given: unknown, subject = 'map()'): BuiltinTree {
  const steps: unknown[] = Array.isArray(given) ? given : [given];
  if (steps.slice(0, -1).some((step) => isBuiltin(step) && step.tensorfeedOp.name === 'parseExample')) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      'ops.parseExample() gives an object, so it must end its list. Put the steps for its fields in a second map()',
    );
  }
  if (steps.slice(1).some((step) => isBuiltin(step) && step.tensorfeedOp.name === 'stack'))
    throw new FeedError('INVALID_ARGUMENT', 'ops.stack() takes an object, so it must begin its list');
  if (steps.slice(1).some((step) => isBuiltin(step) && step.tensorfeedOp.name === 'tokenize'))
    throw new FeedError('INVALID_ARGUMENT', 'ops.tokenize() takes a string, so it must begin its list');
  const mixes = steps.filter((step) => isBuiltin(step) && isMixStep(step.tensorfeedOp));
  if (mixes.length > 0 && (mixes.length < steps.length || subject !== 'map()')) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      'ops.mixUp() and ops.cutMix() take a whole batch, so give them a map() of their own, as in map(ops.mixUp({ classes: 10 }))',
    );
  }
  if (steps.length > 0 && steps.every(isBuiltin)) return { steps: steps.map((step) => ({ ...step.tensorfeedOp })) };
  if (isPlainObject(given) && Object.keys(given).length > 0) {
    return {
      fields: Object.entries(given).map(([name, inner]) => [name, toBuiltinTree(inner, `field "${name}" of map()`)]),
    };
  }
  const builtins = 'a built-in such as ops.scale(2), a list of built-ins, or an object of them by field';
  throw invalid(subject === 'map()' ? `a function, fromModule(...), ${builtins}` : builtins, subject, given);
}
