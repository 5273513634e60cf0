import { type Builtin, Dataset, type NDArray, ops } from 'tensorfeed';
import { elementsOf } from './expect.mjs';

const files = Dataset.fromTensors(new Uint8Array(1));
const labelled = Dataset.fromTensors({ image: new Uint8Array(1), label: 1 });

elementsOf(files.map(ops.decodeImage())).are<NDArray<'uint8'>>();
elementsOf(files.map([ops.decodeImage({ channels: 1 }), ops.centerCrop(2)])).are<NDArray<'uint8'>>();
elementsOf(files.map([ops.decodeImage({ dtype: 'uint16' }), ops.randomFlip(), ops.transpose()])).are<
  NDArray<'uint16'>
>();
elementsOf(files.map([ops.decodeImage(), ops.resize([2, 2]), ops.randomCrop(1)])).are<NDArray<'float32'>>();
elementsOf(files.map([ops.decodeImage(), ops.resize([2, 2], { method: 'nearest' })])).are<NDArray<'uint8'>>();
elementsOf(
  labelled
    .map({
      image: [ops.decodeImage(), ops.randomResizedCrop(2), ops.normalize([1], [2]), ops.cast('float16')],
      label: ops.oneHot(3),
    })
    .batch(2),
).are<{ image: NDArray<'float16'>; label: NDArray<'float32'> }>();
elementsOf(Dataset.range(2).map([ops.oneHot(2, { dtype: 'bool' }), ops.reshape([1, 2])])).are<NDArray<'bool'>>();
elementsOf(Dataset.range(2).map(ops.reshape([1]))).are<NDArray<'float64'>>();

const built: Builtin[] = [ops.decodeImage(), ops.scale(2)];
elementsOf(files.map(built)).are<NDArray>();
elementsOf(Dataset.range(2).map(built)).are<NDArray>();

const parsed = files.map(
  ops.parseExample({
    image: { key: 'image/encoded', dtype: 'bytes' },
    label: 'int64',
    box: {
      dtype: 'float32',
      shape: [2, 2],
      default: [
        [0, 0],
        [1, 1],
      ],
    },
    frames: { dtype: 'uint8', shape: [4], sequence: true },
    words: { dtype: 'string', shape: [null], sequence: true },
  }),
);
type Rest = { box: NDArray<'float32'>; frames: NDArray<'uint8'>; words: NDArray<'string'>[] };
elementsOf(parsed).are<{ image: NDArray<'bytes'>; label: NDArray<'int64'> } & Rest>();
elementsOf(parsed.map({ image: [ops.decodeImage(), ops.scale(2)], label: ops.cast('int32') })).are<
  { image: NDArray<'float32'>; label: NDArray<'int32'> } & Rest
>();
elementsOf(labelled.map({ image: ops.parseExample({ id: 'int32' }) })).are<{
  image: { id: NDArray<'int32'> };
  label: number;
}>();
type Stored = NDArray<'int64' | 'float32' | 'bytes'>;
elementsOf(files.map(ops.parseExample())).are<Record<string, Stored | Stored[]>>();
files.map(ops.parseExample()).map({ image: ops.decodeImage(), label: [ops.reshape([]), ops.cast('int32')] });

// @ts-expect-error A number is no file.
labelled.map({ label: ops.decodeImage() });
// @ts-expect-error Nor is it in a list.
labelled.map({ label: [ops.decodeImage(), ops.scale(2)] });
// @ts-expect-error The image is not decoded yet.
parsed.map({ image: ops.resize([2, 2]) });
// @ts-expect-error There is no such feature.
parsed.map({ picture: ops.decodeImage() });
// @ts-expect-error Examples hold no float64.
ops.parseExample({ x: 'float64' });
// @ts-expect-error An image has at most four channels.
ops.decodeImage({ channels: 5 });
// @ts-expect-error The size is a pair.
ops.resize(224);

const table = Dataset.csv<{ a: number; b: number; word: string; tags: string[] }>('table.csv');
const ids = ops.lookup(await table.vocabulary<string>('word'), { unknown: -1 });
elementsOf(table.map(ops.stack(['a', 'b']))).are<NDArray<'float32'>>();
elementsOf(table.map({ word: ids, tags: ids }).map(({ word, tags }) => ({ word, tags }))).are<
  Record<'word' | 'tags', NDArray<'int32'>>
>();
elementsOf(table.map({ xs: ops.stack(['a', 'b'], { dtype: 'float64' }), word: ids })).are<{
  tags: string[];
  word: NDArray<'int32'>;
  xs: NDArray<'float64'>;
}>();
elementsOf(
  Dataset.parquet('rows')
    .map({ xs: [ops.stack(['a']), ops.cast('int8')] })
    .map(({ xs }) => xs),
).are<NDArray<'int8'>>();
elementsOf(table.pack(8, { fields: ['a'], padValue: { a: -1 } }).map(({ segmentIds }) => segmentIds)).are<
  NDArray<'int32'>
>();
// @ts-expect-error Only a stack makes a new field.
table.map({ xs: ops.scale(2) });
// @ts-expect-error It is not among the fields.
table.pack(8, { padValue: { labels: -100 } });

const augmented = Dataset.imageFolder('photos')
  .map({ image: [ops.decodeImage(), ops.randomResizedCrop(8, { dtype: 'uint8' }), ops.randAugment()] })
  .batch(2);
elementsOf(augmented.map(ops.cutMix({ classes: 2 }))).are<{ image: NDArray<'uint8'>; label: NDArray<'float32'> }>();
elementsOf(augmented.map([ops.mixUp({ classes: 2 }), ops.cutMix()])).are<{
  image: NDArray<'float32'>;
  label: NDArray<'float32'>;
}>();
elementsOf(Dataset.textLines('a.txt').map(ops.tokenize('tokenizer.json'))).are<NDArray<'int32'>>();
