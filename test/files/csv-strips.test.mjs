// Where a shuffled CSV file's strips begin, if a cell's lines look like rows.
import fc from 'fast-check';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { graphOf } from '../../dist/graph/node.js';
import { QuoteState } from '../../dist/sources/csv/quote-state.js';
import { rowEndsOf } from '../../dist/sources/csv/rows.js';
import { recordStrips } from '../../dist/sources/records/strips.js';
import { inMemory } from '../../dist/sources/storage.js';
import { cases } from '../dataset/helpers.mjs';
import { startFakes } from '../stores/fakes.mjs';
import { range } from '../support/service.mjs';
import { fileMaker } from './helpers.mjs';

const write = fileMaker(t);
const fakes = await startFakes();
t.teardown(() => fakes.stop());

const STRIP_BYTES = 128 << 10;
const HEADER = 'id,text\n';
const ROW = `1,${'x'.repeat(97)}\n`;
const cellOf = (bytes) => `2,"a\n${ROW.repeat(bytes / ROW.length)}3,c"\n`;

/** The rows of a file whose `odd` row begins shortly before the third strip, and each one's offset. */
function tableWith(odd) {
  const rows = [...new Array(2600).fill(ROW), odd, ...new Array(3000).fill(ROW)];
  let offset = HEADER.length;
  return { text: HEADER + rows.join(''), offsets: rows.map(({ length }) => (offset += length) - length) };
}

/** Reads each strip by itself and the last first, cut as if the sample had missed the cell. */
function readStrips(path) {
  const { args, files } = graphOf(Dataset.csv(path, { indexed: false, multiline: true }));
  const strips = recordStrips(args, files, { bytes: STRIP_BYTES, lookBytes: 4 << 10 });
  const [offsets, errors] = [[], []];
  for (const strip of range(strips.splits).reverse()) {
    try {
      for (const { positions } of strips.read(strip, strip + 1)) offsets.push(...positions);
    } catch (error) {
      errors.push(error.message);
    }
  }
  return { offsets: offsets.sort((a, b) => a - b), errors };
}

let objects = 0;
async function stored(text) {
  const url = `${fakes.web}/${objects++}.csv`;
  await fakes.put({ [url]: text });
  return url;
}

t.test('a local file gives its rows, with a cell of any length up to the limit', async (t) => {
  for (const bytes of [20_000, 400_000, 4_190_000]) {
    const { text, offsets } = tableWith(cellOf(bytes));
    const found = readStrips(write(text));
    t.strictSame(found.errors, []);
    t.ok(found.offsets.join() === offsets.join(), `a cell of ${bytes} bytes`);
  }
});

t.test('what is remembered of a file does not serve for the one that replaces it', async (t) => {
  const { text, offsets } = tableWith(cellOf(400_000));
  t.equal(readStrips(write(text.replaceAll('"', "'"), 'replaced.csv')).offsets.length, offsets.length + 4001);
  t.equal(readStrips(write(text, 'replaced.csv')).offsets.length, offsets.length);
});

t.test('a large object fails without giving a line of a cell that is no longer than a strip', async (t) => {
  for (const bytes of [20_000, 131_000]) {
    const { text, offsets } = tableWith(cellOf(bytes));
    const [found, real] = [readStrips(await stored(text)), new Set(offsets)];
    t.equal(found.offsets.filter((offset) => !real.has(offset)).length, 0, `a cell of ${bytes} bytes`);
    t.match(found.errors[0], /long cell of several lines.*multiline: true/);
  }
});

t.test('a smaller object gives the order of a local file, with a cell that the sample misses', async (t) => {
  // The sample has the end of each file, and its start up to the first quote after 256 KiB.
  const rows = (from, to) => range(to, from).map((id) => `${id},${'x'.repeat(480)}\n`);
  const texts = range(16).map((file) => [HEADER, ...rows(2000 * file, 2000 * file + 2000)]);
  texts[5][560] = texts[5][560].replace(/x+/, '"$&"');
  texts[5].splice(600, 0, `-1,"a\n${'-2,b\n'.repeat(80_000)}c"\n`);
  const [paths, urls] = [[], []];
  for (const text of texts.map((lines) => lines.join(''))) {
    paths.push(write(text));
    urls.push(await stored(text));
  }
  const [local, remote] = [paths, urls].map((files) =>
    Dataset.csv(files, { columns: ['id'], indexed: false }).shuffle({ seed: 1, bufferSize: 10 }),
  );
  t.ok(graphOf(remote).args.strips.cut.lookBytes, 'the starts are guessed');
  const idsOf = async (dataset) => (await dataset.toArray()).map(({ id }) => id);
  const ids = await idsOf(remote);
  t.ok(ids.toSorted((a, b) => a - b).join() === [-1, ...range(32_000)].join());
  t.ok(ids.join() === (await idsOf(local)).join());
});

t.test('a lone quote that could have closed a cell does not fail an object', async (t) => {
  const { text, offsets } = tableWith('2,a disk of 5"\n');
  const found = readStrips(await stored(text));
  t.strictSame(found.errors, []);
  t.ok(found.offsets.join() === offsets.join());
});

t.test('looking back from a line tells what reading from the start does', async (t) => {
  const tokens = fc.array(fc.constantFrom('"', '"', '""', ',', '\n', '\n', '\r', 'a', 'bbbbbbbb', '\uFEFF'), {
    size: 'medium',
  });
  let inside = 0;
  fc.assert(
    fc.property(tokens, fc.integer({ min: 1, max: 20 }), (parts, stripBytes) => {
      const head = '"skipped\n';
      const bytes = Buffer.from(head + parts.join(''));
      const [endOf, starts] = [rowEndsOf({ delimiter: ',', quote: true })(bytes), new Set()];
      let longest = 1;
      for (let at = head.length, end; at < bytes.length; at = end + 1) {
        starts.add(at);
        end = endOf(at);
        longest = Math.max(longest, end - at);
      }
      const quotes = new QuoteState(inMemory('', bytes), { delimiter: ',', start: head.length }, stripBytes, longest);
      for (const at of range(bytes.length, head.length).filter((at) => [0x0a, 0x0d].includes(bytes[at - 1]))) {
        if (quotes.isInside(at) === starts.has(at)) return false;
        if (!starts.has(at)) inside++;
      }
      return true;
    }),
    cases(2000),
  );
  t.ok(inside > 1000);
});
