import { Dataset, distribute, fromDatasetId, fromModule, type NDArray, ndarray, ops } from 'tensorfeed';
import { elementsOf } from './expect.mjs';

const numbers = Dataset.range(10);
const examples = numbers.map(async (x) => ({ image: new Uint8Array(x), label: x, name: `${x}` }));
type Example = { image: NDArray<'uint8'>; label: number; name: string };
type Batch = { image: NDArray<'uint8'>; label: NDArray<'float64'>; name: NDArray<'string'> };

// @ts-expect-error The check itself can fail.
elementsOf(numbers).are<string>();
// @ts-expect-error It takes no wider type either.
elementsOf(numbers).are<number | string>();

elementsOf(examples).are<Example>();
elementsOf(Dataset.fromTensors({ a: Float32Array.of(1), b: [1n] })).are<{ a: NDArray<'float32'>; b: bigint[] }>();
elementsOf(Dataset.fromTensorSlices(['a'])).are<string>();
elementsOf(Dataset.fromTensorSlices({ x: ndarray([[1]], [1, 1], 'int8'), y: [true] })).are<{
  x: NDArray<'int8'>;
  y: boolean;
}>();
elementsOf(Dataset.listFiles('*')).are<string>();
elementsOf(Dataset.idx('a')).are<NDArray>();
elementsOf(
  Dataset.fromGenerator(async function* () {
    yield Int32Array.of(1);
  }),
).are<NDArray<'int32'>>();
elementsOf(Dataset.zip(numbers, examples)).are<[number, Example]>();
elementsOf(Dataset.zip({ a: numbers, b: [examples] })).are<{ a: number; b: [Example] }>();
elementsOf(Dataset.sample([numbers, Dataset.listFiles('*')])).are<number | string>();
elementsOf(fromDatasetId<Example>({ service: 'local', datasetId: 'a' })).are<Example>();

elementsOf(examples.shuffle().repeat().take(1).skip(1).shard(2, 0).cache().prefetch().ignoreErrors()).are<Example>();
elementsOf(examples.withOptions({ seed: 1 }).distribute({ service: 'local' })).are<Example>();
elementsOf(examples.apply(distribute({ service: 'local' }))).are<Example>();
elementsOf(examples.enumerate()).are<[number, Example]>();
elementsOf(numbers.concatenate(Dataset.listFiles('*')).filter((x) => typeof x === 'string')).are<string>();
elementsOf(numbers.map((x, { random }) => [x, `${random()}`] as const)).are<[number, `${number}`]>();
elementsOf(numbers.map(fromModule<{ a: Int8Array }>('./a.js', 'f'))).are<{ a: NDArray<'int8'> }>();
elementsOf(numbers.filter(fromModule('./a.js', 'f'))).are<number>();
elementsOf(numbers.flatMap(fromModule<string[]>('./a.js', 'f'))).are<string>();
elementsOf(numbers.flatMap((x) => [`${x}`])).are<string>();
elementsOf(numbers.flatMap(() => examples)).are<Example>();
elementsOf(numbers.interleave(async () => examples, 2)).are<Example>();
elementsOf(numbers.flatMap(() => examples.batch(2)).unbatch()).are<Example>();

elementsOf(examples.batch(2)).are<Batch>();
elementsOf(examples.paddedBatch(2).unbatch()).are<Example>();
elementsOf(examples.bucketByLength({ boundaries: [3], batchSize: 2, length: ({ label }) => label })).are<Batch>();
elementsOf(Dataset.zip(numbers, examples).batch(2)).are<[NDArray<'float64'>, Batch]>();
elementsOf(numbers.batch(2).batch(2).unbatch().unbatch()).are<number>();
elementsOf(
  numbers
    .map((x) => x > 1)
    .batch(2)
    .unbatch(),
).are<boolean>();

elementsOf(numbers.map(ops.scale(2))).are<NDArray<'float64'>>();
elementsOf(Dataset.idx('a').map([ops.cast('uint8'), ops.scale(2)])).are<NDArray<'float32'>>();
elementsOf(examples.map({ image: ops.scale(1 / 255), label: [ops.cast('int32')] })).are<{
  image: NDArray<'float32'>;
  label: NDArray<'int32'>;
  name: string;
}>();
elementsOf(Dataset.zip(numbers, numbers).map({ 1: ops.cast('int8') })).are<[number, NDArray<'int8'>]>();

for await (const { image, label } of examples.batch(2)) [image.data, label.data] satisfies [Uint8Array, Float64Array];
(await examples.toArray()) satisfies Example[];
examples.iterator({ resume: examples.iterator().state() });
