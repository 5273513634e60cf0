import {
  type CsvOptions,
  Dataset,
  type Element,
  type JsonLinesOptions,
  type NDArray,
  ops,
  type TableOptions,
} from 'tensorfeed';
import { elementsOf } from './expect.mjs';

type Cell = number | bigint | boolean | string | null;
declare const [names, csvOptions, jsonOptions, tableOptions]: [string[], CsvOptions, JsonLinesOptions, TableOptions];

// CSV

const sales = Dataset.csv('a.csv', { columns: ['price', 'region'], types: { price: 'number', region: 'string' } });
elementsOf(sales).are<{ price: number; region: string }>();
// @ts-expect-error -- `columns` leaves it out.
sales.map((row) => row.prize);
for await (const { price } of sales.shuffle(10_000).batch(256)) price satisfies NDArray<'float64'>;
sales.map({ features: ops.stack(['price']) });

elementsOf(Dataset.csv('a.csv', { columns: ['a', 'b'] })).are<{ a: Cell; b: Cell }>();
elementsOf(Dataset.csv('a.csv', { columns: ['a', 'b'], types: 'number' })).are<{ a: number; b: number }>();
elementsOf(Dataset.csv('a.csv', { types: 'string' })).are<Record<string, string>>();
elementsOf(Dataset.csv('a.csv', { header: false, names: ['a', 'b'], types: { a: 'number' } })).are<{
  a: number;
  b: Cell;
}>();
elementsOf(Dataset.csv('a.csv', { header: true, names: ['a', 'b'], columns: ['b'], types: { a: 'number' } })).are<{
  b: Cell;
}>();

const nullable = { columns: ['id', 'paid'], types: { id: 'bigint', paid: 'boolean' } } as const;
elementsOf(Dataset.csv('a.csv', nullable)).are<{ id: bigint | null; paid: boolean | null }>();
elementsOf(Dataset.csv('a.csv', { ...nullable, defaults: { paid: false } })).are<{
  id: bigint | null;
  paid: boolean;
}>();

const open = Dataset.csv('a.csv', { types: { price: 'number' }, where: [['price', '>', 1]] });
elementsOf(open.map(({ price, other }) => ({ price, other }))).are<{ price: number; other: Cell }>();
for await (const { price } of open.batch(2)) price satisfies NDArray<'float64'>;
elementsOf(Dataset.csv('a.csv', { columns: names, types: { a: 'number' } }).map((row) => row.a)).are<number>();

elementsOf(Dataset.csv('a.csv')).are<Record<string, Cell>>();
elementsOf(Dataset.csv('a.csv', { delimiter: ';' })).are<Record<string, Cell>>();
elementsOf(Dataset.csv('a.csv', csvOptions)).are<Record<string, Cell>>();
// @ts-expect-error -- A misspelt option.
Dataset.csv('a.csv', { columns: ['a'], delimeter: ';' });
// @ts-expect-error -- A cell is no array.
Dataset.csv('a.csv', { types: { a: 'int32' } });

// JSON Lines

const posts = Dataset.jsonLines('a.jsonl', {
  types: { tokens: 'int32', score: 'number', 'user.id': 'bigint', 'user.place.point': 'float32' },
});
elementsOf(posts.map(({ tokens, score, user }) => ({ tokens, score, id: user.id, point: user.place.point }))).are<{
  tokens: NDArray<'int32'>;
  score: number;
  id: bigint;
  point: NDArray<'float32'>;
}>();
for await (const { title, user } of posts) [title, user.name] satisfies Element[];
// @ts-expect-error -- Nothing is known of a field that `types` leaves out.
for await (const { title } of posts) title satisfies string;
for await (const { tokens } of posts.paddedBatch(32)) tokens satisfies NDArray<'int32'>;
for await (const { tokens } of posts
  .map((row) => ({ ...row, more: 1 }))
  .batch(2)
  .unbatch())
  tokens satisfies NDArray<'int32'>;
for await (const { tokens } of posts.map({ tokens: ops.cast('int64') }).batch(2)) tokens satisfies NDArray<'int64'>;
posts.batch(2).toTfjs({ xs: 'tokens', ys: 'score' });
posts.mapTensors(({ tokens }) => tokens);
elementsOf(Dataset.jsonLines('a.jsonl', { types: { '': 'uint8' } })).are<NDArray<'uint8'>>();

elementsOf(Dataset.jsonLines('a.jsonl')).are<Record<string, Element>>();
elementsOf(Dataset.jsonLines('a.jsonl', jsonOptions)).are<Record<string, Element>>();
// @ts-expect-error -- No such dtype.
Dataset.jsonLines('a.jsonl', { types: { a: 'int33' } });

// Parquet and Arrow

elementsOf(Dataset.parquet('a', { columns: ['a', 'b'], where: [['c', '>', 1]] })).are<{ a: Element; b: Element }>();
elementsOf(Dataset.arrow('a', { columns: ['a'] })).are<{ a: Element }>();
// @ts-expect-error -- `columns` leaves it out.
Dataset.parquet('a', { columns: ['a'] }).filter((row) => row.b);
Dataset.parquet('a', { columns: names }).filter((row) => row.b);
Dataset.parquet('a', tableOptions).filter((row) => row.b);

for await (const { a } of Dataset.parquet('a', { columns: ['a'] })
  .map(({ a }) => ({ a }))
  .batch(2))
  a satisfies Element;

// A type argument, or a declared type, comes before what the options say.

interface Sale {
  price: number;
  header: boolean;
}
elementsOf(Dataset.csv<Sale>('a.csv')).are<Sale>();
elementsOf(Dataset.csv<Sale>('a.csv', { columns: ['price', 'header'], types: { header: 'boolean' } })).are<Sale>();
elementsOf(Dataset.jsonLines<Sale>('a.jsonl', { types: { price: 'number' } })).are<Sale>();
elementsOf(Dataset.jsonLines<string>('a.jsonl', { types: {} })).are<string>();
elementsOf(Dataset.parquet<Sale>('a', { columns: ['price', 'header'] })).are<Sale>();
elementsOf(Dataset.arrow<Sale>('a', { columns: ['price', 'header'] })).are<Sale>();

export const declared: Dataset<Sale>[] = [
  Dataset.csv('a.csv'),
  Dataset.csv('a.csv', { columns: ['price', 'header'] }),
  Dataset.jsonLines('a.jsonl', { types: { price: 'number' } }),
  Dataset.parquet('a', { columns: ['price', 'header'] }),
];
export const ofDeclaredRow = <Row,>(): Dataset<Row> => Dataset.csv('a.csv', { columns: ['a'] });
elementsOf(Dataset.listFiles('*').interleave((path) => Dataset.csv(path, { columns: ['a'], types: 'number' }))).are<{
  a: number;
}>();
export const ofAnyRow = <Row,>(options: CsvOptions): Dataset<Row> => Dataset.csv<Row>('a.csv', options);
elementsOf(Dataset.sample(names.map((name) => Dataset.csv(name, { columns: ['a'], types: 'number' })))).are<{
  a: number;
}>();
elementsOf(Dataset.zip({ sale: Dataset.csv('a.csv', { columns: ['a'], types: 'number' }) })).are<{
  sale: { a: number };
}>();
