import { Dataset, fromModule, ndarray, ops } from 'tensorfeed';

const numbers = Dataset.range(10);
const examples = numbers.map((x) => ({ image: new Uint8Array(x), name: `${x}` }));

// @ts-expect-error The element is a number.
numbers.map((x: string) => x);
// @ts-expect-error A batch is an NDArray.
numbers.batch(2).map((x) => x + 1);
// @ts-expect-error A typed array arrives as an NDArray.
examples.map(({ image }) => image.length);
// @ts-expect-error There is no such field.
examples.map({ picture: ops.scale(2) });
// @ts-expect-error A built-in needs a field here.
examples.map(ops.scale(2));
// @ts-expect-error Text cannot be scaled.
examples.map({ name: ops.scale(2) });
// @ts-expect-error Nor can it as a whole element.
Dataset.listFiles('*').map(ops.scale(2));
// @ts-expect-error A built-in is opaque.
void ops.scale(2).tensorfeedOp;
// @ts-expect-error Only ops makes one.
numbers.map({ tensorfeedOp: { name: 'cast', dtype: 'int8' } } as const);
// @ts-expect-error A module's export is opaque.
void fromModule('./a.js', 'f').tensorfeedModule;
// @ts-expect-error Only fromModule() makes one.
numbers.filter({});
// @ts-expect-error A cast is to a real dtype.
ops.cast('string');
// @ts-expect-error The function must give several elements.
numbers.flatMap((x) => x);
// @ts-expect-error The option is misspelt.
numbers.batch(2, { drop_remainder: true });
// @ts-expect-error The seed is an option.
numbers.shuffle(10, 42);
// @ts-expect-error The length is a number.
examples.bucketByLength({ boundaries: [1], batchSize: 1, length: ({ name }) => name });
// @ts-expect-error Only datasets are zipped.
Dataset.zip({ a: numbers, b: [1] });
// @ts-expect-error The service is required.
numbers.distribute({});
// @ts-expect-error There is no such mode.
numbers.distribute({ service: 'local', processingMode: 'dynamic' });
// @ts-expect-error There is no such field.
examples.toTfjs({ xs: 'picture' });
// @ts-expect-error There is no such dtype.
ndarray([1], [1], 'float');
// @ts-expect-error A state is an object.
numbers.iterator({ resume: '{}' });
