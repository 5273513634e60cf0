// Lists of several lengths, and JSON Lines, are kept by column. Each must give what rows give.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { Dataset, ndarray } from 'tensorfeed';
import { native } from '../../dist/native/addon.js';
import { seededRandom } from '../support/random.mjs';
import { range, startCluster } from '../support/service.mjs';
import { fileMaker } from './helpers.mjs';

const file = fileMaker(t);
const { target: service } = await startCluster(t, { workers: 2 });

const NUMBERS = '0 -0 -0.0 1 -1 255 256 1.0 1.5 1e3 -0e0 0.1 16777217 4294967296 9007199254740991 9007199254740993';
const ODD = ['-9223372036854775808', '18446744073709551615', '1e400', '1e39', '4e-324', 'NaN', '01', '1.', 'null'];
const TEXTS = ['""', '"é€😀"', '"\\ud83d\\ude00\\n"', '"\\ud800"', '"a\\u0000"', '"-0,"'];
const KEYS = ['a', 'b', '__proto__', '7', 'a\\u0062', 'ab'];
const TYPES = ['number', 'bigint', 'uint8', 'int32', 'uint32', 'int64', 'uint64', 'float16', 'float32', 'float64'];

const number = fc.oneof(
  { weight: 12, arbitrary: fc.nat(200).map(String) },
  { weight: 4, arbitrary: fc.constantFrom(...NUMBERS.split(' ')) },
  { weight: 1, arbitrary: fc.constantFrom(...ODD) },
);
const list = (item) => fc.array(item, { maxLength: 3 }).map((items) => `[${items.join(', ')}]`);
const objectOf = (fields) =>
  fc.tuple(...fields.map(([key, value]) => value.map((text) => `"${key}":${text}`))).map((all) => `{${all.join()}}`);
const leaf = fc.constantFrom(number, list(number), list(number), fc.constantFrom(...TEXTS), fc.boolean().map(String));
const fieldsOf = (value) => fc.array(fc.tuple(fc.constantFrom(...KEYS), value), { minLength: 1, maxLength: 2 });
const shape = fieldsOf(fc.oneof({ weight: 5, arbitrary: leaf }, fieldsOf(leaf).map(objectOf))).map(objectOf);
const someLines = fc
  .tuple(shape, shape)
  .chain(([usual, rare]) => fc.array(fc.oneof({ weight: 20, arbitrary: usual }, rare), { minLength: 1, maxLength: 3 }));

/** The elements, and the error that ends them without its place. */
async function outcomeOf(lines, types) {
  const elements = [];
  try {
    for await (const element of Dataset.jsonLines(file(lines.join('\n')), { types })) elements.push(element);
  } catch (error) {
    elements.push(error.message.replace(/ of \S+/, ''));
  }
  return elements;
}

t.test('the core parses JSON Lines as JavaScript does', async (t) => {
  const { parseJsonLines } = native;
  t.teardown(() => (native.parseJsonLines = parseJsonLines));
  let parsed = 0;
  const property = fc.asyncProperty(
    someLines,
    fc.infiniteStream(fc.option(fc.constantFrom(...TYPES))),
    async (lines, draws) => {
      const names = ['a', 'b', '7', 'ab'].filter((key) => lines[0].includes(`"${key}":`));
      const types = Object.fromEntries(names.map((key) => [key, draws.next().value]).filter(([, type]) => type));
      native.parseJsonLines = () => undefined;
      const expected = await outcomeOf(lines, types);
      native.parseJsonLines = (...args) => {
        const columns = parseJsonLines(...args);
        if (columns) parsed++;
        return columns;
      };
      const found = await outcomeOf(lines, types);
      assert.deepStrictEqual(found, expected);
      assert.deepStrictEqual(found.map(Object.keys), expected.map(Object.keys));
    },
  );
  await t.resolves(fc.assert(property, { seed: 1, numRuns: 500 }));
  t.ok(parsed > 50, `the core took ${parsed} of the files`);
});

const random = seededRandom(1);
// Runs of equal and of empty lists make blocks of each kind, which must join.
const lengthAt = (id) => (id % 1000 < 200 ? 5 : id % 1000 < 300 ? 0 : random.integer(0, 200));
const documents = range(6000).map((id) => ({ id, name: `d${id}`, tokens: range(id + lengthAt(id), id) }));
const asRow = ({ tokens, ...rest }) => ({ ...rest, tokens: ndarray(tokens, undefined, 'int32') });
const lines = file(documents.map((document) => JSON.stringify(document)).join('\n'));
const fromLines = Dataset.jsonLines(lines, { types: { tokens: 'int32' }, splitBytes: 40_000 });
const keeps = ({ id }) => id % 7 > 0;

t.test('lists keep their values through shuffles, filters and batches', async (t) => {
  const sources = {
    'JSON Lines': fromLines,
    'a function': Dataset.fromTensorSlices({
      id: range(6000),
      length: documents.map(({ tokens }) => tokens.length),
    }).map(({ id, length }) => ({ id, name: `d${id}`, tokens: Int32Array.from({ length }, (_, at) => id + at) })),
  };
  const padded = (ids) => {
    const width = Math.max(...ids.map((id) => documents[id].tokens.length));
    return ids.map((id) => range(width).map((at) => documents[id].tokens[at] ?? -1));
  };
  for (const [name, source] of Object.entries(sources)) {
    const mixed = source.filter(keeps).shuffle({ seed: 1, bufferSize: 500 });
    const rows = await mixed.toArray();
    const ids = rows.map(({ id }) => id);
    assert.deepStrictEqual(
      rows.toSorted((a, b) => a.id - b.id),
      documents.filter(keeps).map(asRow),
    );
    t.equal(new Set(rows.map(({ tokens }) => tokens.data.buffer)).size, rows.length, `${name}: no row shares memory`);

    const batched = mixed.paddedBatch(24, { padValue: { tokens: -1 } });
    const expected = range(Math.ceil(ids.length / 24)).map((at) => padded(ids.slice(24 * at, 24 * at + 24)));
    for (const [where, batches] of [
      ['here', batched],
      ['on workers', batched.distribute({ service })],
    ]) {
      const found = (await batches.toArray()).map(({ tokens }) => tokens.toArray());
      t.doesNotThrow(() => assert.deepStrictEqual(found, expected), `${name}, padded ${where}`);
    }
  }
});

t.test('a function that changes its list changes no other', async (t) => {
  const rows = await fromLines.filter(({ tokens }) => new Uint8Array(tokens.data.buffer).fill(0).length >= 0).toArray();
  t.doesNotThrow(() => assert.deepStrictEqual(rows, documents.map(asRow)));
});

t.test('a list that a function keeps stays whole, and is like any other array', async (t) => {
  const kept = [];
  await fromLines
    .filter(({ tokens }) => kept.push(tokens))
    .paddedBatch(8)
    .toArray();
  const expected = documents.map((document) => asRow(document).tokens);
  t.doesNotThrow(() => assert.deepStrictEqual({ ...kept[500] }, { ...expected[500] }));
  t.doesNotThrow(() => assert.deepStrictEqual(structuredClone(kept[501]), structuredClone(expected[501])));
  t.doesNotThrow(() => assert.deepStrictEqual(kept, expected));
});

t.test('lists whose other axes differ are not joined', async (t) => {
  const boxes = Dataset.range(200).map((id) =>
    ndarray(range(1 + (id % 3)).map(() => range(id < 150 ? 2 : 3).fill(id))),
  );
  const mixed = boxes
    .filter(() => true)
    .shuffle({ seed: 1 })
    .paddedBatch(4);
  t.strictSame(await mixed.distribute({ service }).toArray(), await mixed.toArray());
});

t.test('lists of rows are padded along their first axis', async (t) => {
  const rowsOf = (id) => range(id % 4).map((row) => [id, row]);
  const boxes = Dataset.range(200)
    .map((id) => ndarray(rowsOf(id).flat(), [id % 4, 2], 'int32'))
    .filter(() => true)
    .paddedBatch(3, { padValue: -1, dropRemainder: true });
  const expected = range(66).map((batch) => {
    const lists = range(3 * batch + 3, 3 * batch).map(rowsOf);
    const longest = Math.max(...lists.map(({ length }) => length));
    const values = lists.flatMap((rows) => range(longest).flatMap((at) => rows[at] ?? [-1, -1]));
    return ndarray(values, [3, longest, 2], 'int32');
  });
  t.strictSame(await boxes.distribute({ service }).toArray(), expected);
});
