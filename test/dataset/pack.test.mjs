import fc from 'fast-check';
import t from 'tap';
import { Dataset, ndarray } from 'tensorfeed';
import { HeldChunk } from '../../dist/reader/tickets/chunks.js';
import { untilFailure } from '../files/helpers.mjs';
import { seededRandom } from '../servers/helpers.mjs';
import { cases, pull, read, sorted, startCluster, stateAfter, upTo } from './helpers.mjs';

const { target: service } = await startCluster(t, 2);
t.capture(process.stderr, 'write', () => true);
const MODES = ['concat', 'bestFit'];

/** A token tells its document and its place there. */
const documentsOf = (lengths) =>
  Dataset.range(lengths.length).map((id) => {
    const tokens = Int32Array.from({ length: Math.abs(lengths[id]) }, (_, at) => 10_000 * (id + 1) + at);
    return { tokens, mask: lengths[id] < 0 ? 'none' : Array.from(tokens, (token) => token % 2) };
  });

/** Each row's runs of one segment id, checked against the positions and the padding. */
function segmentsOf({ tokens, mask, segmentIds, positions }) {
  const segments = [];
  segmentIds.forEach((id, at) => {
    const own = id > 0 ? (segments[id - 1] ??= []) : [];
    const expected = id === 0 ? [-1, 7, 0] : [tokens[at], tokens[at] === 2 ? 7 : tokens[at] % 2, own.length];
    if (String([tokens[at], mask[at], positions[at]]) !== String(expected)) throw new Error(`place ${at} of ${tokens}`);
    own.push(tokens[at]);
  });
  return segments;
}

t.test('rows have the fields, segment ids and positions', async (t) => {
  const documents = Dataset.fromTensorSlices(
    [[1, 2, 3], [], [4, 5, 6, 7, 8], [9]].map((tokens) => ({ tokens, id: 'x' })),
  );
  t.strictSame(await read(documents.pack(5, { separator: 99 })), [
    { tokens: [1, 2, 3, 99, 4], segmentIds: [1, 1, 1, 1, 2], positions: [0, 1, 2, 3, 0] },
    { tokens: [5, 6, 7, 8, 99], segmentIds: [1, 1, 1, 1, 1], positions: [0, 1, 2, 3, 4] },
    { tokens: [9, 99, 0, 0, 0], segmentIds: [1, 1, 0, 0, 0], positions: [0, 1, 0, 0, 0] },
  ]);
  const labelled = Dataset.fromTensors({ ids: BigInt64Array.of(5n), labels: [6], weights: [0.5] });
  const options = {
    fields: ['ids', 'labels', 'weights'],
    separator: { ids: 1, labels: 1 },
    padValue: { labels: -100 },
  };
  const [{ ids, labels, weights }] = await labelled.pack(3, options).toArray();
  t.strictSame(
    [ids, labels, weights].map((array) => `${array.dtype} ${array.toArray()}`),
    ['int64 5,1,0', 'int32 6,1,-100', 'float32 0.5,0,0'],
  );
  t.strictSame((await read(Dataset.fromTensors(Uint16Array.of(1, 2)).repeat().pack(3).take(2)))[1].tokens, [2, 1, 2]);
});

t.test('no token is lost, wherever it runs and resumes', async () => {
  const lengths = fc.array(fc.oneof({ arbitrary: fc.integer({ min: -1, max: 9 }), weight: 9 }, fc.nat(90)), {
    maxLength: 200,
    size: 'max',
  });
  const property = fc.asyncProperty(
    lengths,
    fc.integer({ min: 1, max: 12 }),
    fc.constantFrom(...MODES),
    fc.boolean(),
    fc.nat(),
    async (own, length, mode, separates, at) => {
      const options = {
        fields: ['tokens', 'mask'],
        mode,
        separator: separates ? 2 : undefined,
        padValue: { tokens: -1, mask: 7 },
      };
      const packed = documentsOf(own).pack(length, options).ignoreErrors();
      const quiet = packed.distribute({ service, onNotice() {} });
      const documents = own.flatMap((count, id) =>
        count > 0 ? [[...upTo(count).map((at) => 10_000 * (id + 1) + at), ...(separates ? [2] : [])]] : [],
      );
      fc.pre(documents.length > 0);
      const rows = await read(quiet);
      const segments = rows.flatMap(segmentsOf);
      const cut = documents.flatMap((tokens) =>
        upTo(Math.ceil(tokens.length / length)).map((row) => String(tokens.slice(row * length, (row + 1) * length))),
      );
      const [found, wanted] =
        mode === 'concat' ? [segments.flat(), documents.flat()] : [segments.map(String).sort(), cut.sort()];
      const count = at % (rows.length + 1);
      const [here, there] = [await stateAfter(packed, count), await stateAfter(quiet, count)];
      const rests = [await read(quiet, { resume: here }), await read(packed, { resume: there })];
      return (
        found.join('|') === wanted.join('|') &&
        (mode !== 'concat' || rows.length === Math.ceil(found.length / length)) &&
        rests.every((rest) => JSON.stringify(rest) === JSON.stringify(rows.slice(count)))
      );
    },
  );
  await fc.assert(property, { ...cases(25), endOnFailure: true });
});

t.test('bestFit pads little, and mixes long and short documents', async (t) => {
  const random = seededRandom(1);
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const lengths = upTo(6000).map(() => Math.ceil(200 * Math.exp(normal())));
  const rows = await Dataset.fromTensorSlices(lengths)
    .map((length) => new Uint16Array(length))
    .pack(2048, { mode: 'bestFit' })
    .toArray();
  t.ok(1 - lengths.reduce((sum, length) => sum + length) / (2048 * rows.length) < 0.02);
  const meanSegments = (some) =>
    some.reduce((sum, { segmentIds }) => sum + Math.max(...segmentIds.data), 0) / some.length;
  t.ok(meanSegments(rows.slice(0, 32)) > meanSegments(rows) / 2);
});

t.test('trainers share the rows of long documents, and leave nothing held', async (t) => {
  const needed = new Map();
  const { need } = HeldChunk.prototype;
  t.capture(HeldChunk.prototype, 'need', function (rows) {
    needed.set(this, (needed.get(this) ?? 0) + rows);
    need.call(this, rows);
  });
  for (const mode of MODES) {
    const rows = documentsOf(upTo(20).map((id) => (id % 9 ? 300 : 9999)))
      .filter(Boolean)
      .pack(64, { mode });
    const batches = rows
      .map(({ tokens }, { random }) => [tokens.data[0], tokens.data[63], random()])
      .batch(3)
      .withOptions({ seed: 1 });
    const expected = await read(batches);
    const shards = await Promise.all(upTo(2).map((rank) => read(batches.shard(2, rank).distribute({ service }))));
    t.strictSame(
      expected.map((_, step) => shards[step % 2][step >> 1]),
      expected,
      mode,
    );
    t.equal(
      new Set(expected.flatMap((batch) => batch[2])).size,
      expected.flatMap((batch) => batch[2]).length,
      'each row draws anew',
    );
  }
  t.strictSame([...needed.values()].filter(Boolean), []);
});

t.test('a resume far into an epoch makes few documents again', async (t) => {
  for (const mode of MODES) {
    let made = 0;
    const rows = Dataset.range(1e9)
      .map(() => new Int32Array(3 + (made++ & 0)))
      .pack(4, { mode });
    const resume = await stateAfter(rows, 40_000);
    made = 0;
    await pull(rows.iterator({ resume }), 1);
    t.ok(made < 12_000, `${mode}: ${made}`);
  }
});

t.test('what cannot be packed names the cause', async (t) => {
  const one = (element, options) => Dataset.fromTensors(element).repeat().pack(4, options).take(1).toArray();
  await t.rejects(one({ ids: [1] }), /pack\(\) failed .* no field "tokens". Name some of ids/);
  await t.rejects(one({ tokens: 'text' }), /list of numbers for field "tokens", received "text". Tokenize/);
  await t.rejects(one({ tokens: ndarray([[1]]) }), /float64 of shape \[1, 1\]/);
  await t.rejects(one({ a: [1], b: [1, 2] }, { fields: ['a', 'b'] }), /"a" has 1 values and field "b" has 2/);
  await t.rejects(one(Uint8Array.of(1), { padValue: -1 }), /padValue of field "tokens" does not fit uint8/);
  const mixed = Dataset.fromTensorSlices([Int32Array.of(1), Uint8Array.of(1)]);
  await t.rejects(mixed.pack(2).toArray(), /int32 in one document and uint8 in another.*ops.cast/);
  t.throws(() => mixed.pack(0), /the length of pack/);
  t.throws(() => mixed.pack(2, { fields: ['positions'] }), /other than segmentIds and positions/);
  t.throws(() => mixed.pack(2, { padValue: { labels: -100 } }), /names "labels", but its fields are tokens/);
  t.throws(() => mixed.pack(2).shard(2, 0, { pad: true }), /Put batch\(\) before it/);
  const { elements, error } = await untilFailure(documentsOf([3, 3, -1, 3]).pack(3, { fields: ['tokens', 'mask'] }));
  t.strictSame(
    [sorted(elements.map(({ tokens }) => tokens[0])), /position 2/.test(error.message)],
    [[10_000, 20_000], true],
  );
});
