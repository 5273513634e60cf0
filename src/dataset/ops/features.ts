import { ndarray } from '../../element/create';
import { formatShape, sizeOf } from '../../element/dtype';
import { NDArray, type Nested } from '../../element/ndarray';
import { describe, FeedError, invalid } from '../../errors';
import type { Feature } from '../../graph/builtin';
import type { FeatureDType } from '../../native/kernel-types';
import { aBoolean, aName, anything, checkOptions, isPlainObject, oneOf, satisfying } from '../../util/checks';

interface FeatureOptions {
  /** Other integers than int64 fail where they cannot hold a value. 'uint8' also reads the bytes of a bytes value. */
  dtype: FeatureDType;
  /** Null, as the first axis, stands for any length. In a sequence this is one step's shape. Default: []. */
  shape?: readonly (number | null)[];
  /** For a record that lacks the feature: one value, or all. Default: the record fails. */
  default?: Nested<number | bigint | boolean | string | Uint8Array> | readonly unknown[] | NDArray;
  /** The name in the record. Default: that of the field. */
  key?: string;
  /** Reads a feature list of a SequenceExample, which adds a first axis of steps. Default: false. */
  sequence?: boolean;
  /** A missing feature list has no steps. Default: the record fails. */
  allowMissing?: boolean;
}

/** A dtype alone is one value that every record has. */
export type Features = Readonly<Record<string, FeatureDType | FeatureOptions>>;

export type Parsed<F extends Features> = {
  -readonly [K in keyof F]: F[K] extends FeatureDType
    ? NDArray<F[K]>
    : F[K] extends { dtype: infer D extends FeatureDType }
      ? F[K] extends { sequence: true; shape: readonly [null, ...unknown[]] }
        ? NDArray<D>[]
        : NDArray<D>
      : never;
};

const MAX_RANK = 16;
const aFeatureDType = oneOf<FeatureDType>([
  ...(['int64', 'float32', 'bytes', 'string', 'bool'] as const),
  ...(['int8', 'uint8', 'int16', 'uint16', 'int32', 'uint32', 'uint64'] as const),
]);
const aShape = satisfying(
  'an array of positive lengths, of which the first may be null,',
  (shape): shape is Feature['shape'] =>
    Array.isArray(shape) &&
    shape.length <= MAX_RANK &&
    shape.every((length, axis) => (length === null ? axis === 0 : Number.isSafeInteger(length) && length > 0)),
);

function defaultOf(given: unknown, { dtype, shape }: Pick<Feature, 'dtype' | 'shape'>, owner: string): string[] {
  const flat = given instanceof NDArray ? given.toArray() : given;
  const spread = (item: unknown): unknown => {
    if (dtype === 'bytes') return typeof item === 'string' ? Buffer.from(item) : item;
    return ArrayBuffer.isView(item) ? Array.from(item as Uint8Array) : item;
  };
  const items = [flat].flat(MAX_RANK).flatMap(spread);
  const count = sizeOf(shape as number[]);
  const problem = `Expected one ${dtype} value${count > 1 ? `, or ${count} for shape ${formatShape(shape)},` : ''}`;
  const message = `${problem} for the default of ${owner}, received ${describe(given)}`;
  if (items.length !== 1 && items.length !== count) throw new FeedError('INVALID_ARGUMENT', message);
  try {
    const { data } = ndarray(items as number[], undefined, dtype);
    return Array.from(data as ArrayLike<number | bigint | string | Uint8Array>, (item) =>
      item instanceof Uint8Array ? Buffer.from(item).toString('base64') : String(item),
    );
  } catch (cause) {
    throw new FeedError('INVALID_ARGUMENT', message, { cause });
  }
}

function featureOf(name: string, given: unknown): Feature {
  const owner = `feature "${name}" of ops.parseExample()`;
  const { default: fallback, ...options } = checkOptions(
    typeof given === 'string' ? { dtype: given } : given,
    owner,
    { dtype: aFeatureDType, shape: aShape, default: anything, key: aName, sequence: aBoolean, allowMissing: aBoolean },
    ['dtype'],
  );
  const feature = {
    name,
    key: name,
    sequence: false,
    allowMissing: false,
    ...options,
    shape: [...(options.shape ?? [])],
  };
  const refusal = (problem: string): FeedError => new FeedError('INVALID_ARGUMENT', `The ${owner} ${problem}`);
  if (feature.allowMissing && !feature.sequence)
    throw refusal('is not a sequence, so it takes a default and not allowMissing');
  if (fallback === undefined) return feature;
  if (feature.sequence) throw refusal('is a sequence, so it takes allowMissing and not a default');
  if (feature.shape[0] === null) throw refusal('has any length, so it takes no default: where missing, it is empty');
  return { ...feature, default: defaultOf(fallback, feature, owner) };
}

export function featuresOf(given: unknown): Feature[] {
  if (!isPlainObject(given) || Object.keys(given).length === 0)
    throw invalid("an object such as { image: 'bytes', label: 'int64' }", 'the features of ops.parseExample()', given);
  return Object.entries(given).map(([name, feature]) => featureOf(name, feature));
}
