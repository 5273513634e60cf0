// What the core reads of CSV, against the general code and against JavaScript's own numbers.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { cellReader, MISSING } from '../../dist/sources/csv/cells.js';
import { PlainRows } from '../../dist/sources/csv/plain.js';
import { cellsOf } from '../../dist/sources/csv/rows.js';
import { cases, read } from '../dataset/helpers.mjs';
import { range } from '../support/service.mjs';
import { fileMaker } from './helpers.mjs';

const file = fileMaker(t);

function plainRows(lines, dialect, width) {
  const [starts, ends] = [[], []];
  for (const line of lines) {
    starts.push((ends.at(-1) ?? -1) + 1);
    ends.push(starts.at(-1) + Buffer.byteLength(line));
  }
  return PlainRows.of({ bytes: Buffer.from(lines.join('\n')), starts, ends }, dialect, width);
}

t.test('numbers are those of the general reader, bit for bit', async (t) => {
  const spelling = fc.oneof(
    fc.stringMatching(/^-?\d{0,9}\.?\d{0,9}$/),
    fc.stringMatching(/^[-+]?\d{0,20}\.?[05]{0,3}([eE][-+]?\d{1,3})?$/),
    fc.stringMatching(/^[-.,0-2e :/é]{0,5}$/),
    fc.double().map(String),
    fc.constantFrom('9007199254740991', '9007199254740992', '-9007199254740993.0', '-0', '0x10', 'inf', 'NA', '5e-324'),
  );
  const cell = fc.tuple(spelling, fc.boolean());
  let [inCore, all] = [0, 0];
  const settings = fc.record({ decimal: fc.constantFrom('.', ','), declared: fc.boolean() });
  const property = fc.property(
    fc.array(cell, { minLength: 1, maxLength: 80, size: 'max' }),
    settings,
    (given, { decimal, declared }) => {
      const general = cellReader({ type: 'number', declared, fill: '7' }, decimal, new Set([...MISSING, '-999']));
      const outcomeOf = (text) => {
        try {
          return general(text);
        } catch {
          return -0.123;
        }
      };
      const texts = given.map(([text]) =>
        decimal === ',' ? text.replace(/[.,]/g, (mark) => (mark === '.' ? ',' : '.')) : text,
      );
      const lines = texts.map((text, at) => `${at};${given[at][1] ? `"${text}"` : text}`);
      const counted = (text) => (inCore--, outcomeOf(text));
      const [values] = plainRows(lines, { delimiter: ';', quote: true }, 2).numbers([
        { place: 1, decimal, read: counted },
      ]);
      [inCore, all] = [inCore + texts.length, all + texts.length];
      assert.deepEqual([...values], texts.map(outcomeOf));
    },
  );
  t.doesNotThrow(() => fc.assert(property, cases(300)));
  t.ok(inCore > all / 3, `the core read ${inCore} of ${all}`);
});

t.test("cells of any length are the parser's", async (t) => {
  const unit = fc.constantFrom('a', 'a', 'é', ',', '"', '\n', 'x'.repeat(29));
  const cell = fc
    .tuple(fc.string({ unit, maxLength: 6 }), fc.boolean())
    .map(([text, quoted]) => (quoted ? `"${text.replaceAll('"', '""')}"` : text.replace(/^"+|[,\n]/g, '-')));
  const lines = fc.array(
    fc.tuple(cell, cell, cell).map((cells) => cells.join()),
    { minLength: 1, maxLength: 30 },
  );
  const dialect = { delimiter: ',', quote: true };
  const property = fc.property(lines, (once) => {
    const twice = [...once, ...once];
    const [rows, expected] = [plainRows(twice, dialect, 3), cellsOf(twice, dialect)];
    for (const place of range(3))
      assert.deepEqual(
        rows.column(place, String),
        expected.map((cells) => cells[place]),
      );
    assert.deepEqual(
      [...rows.multiline],
      range(twice.length).filter((row) => twice[row].includes('\n')),
    );
    for (const width of [2, 4]) assert.equal(plainRows(twice, dialect, width), undefined);
  });
  t.doesNotThrow(() => fc.assert(property, cases(200)));
});

t.test('odd and failed rows keep their places in a long file, however it is split', async (t) => {
  const ids = range(40_000);
  const fails = (id) => id % 9001 === 5;
  const lineOf = (id) => (fails(id) ? `${id},1,2,3` : `${id},"row\n${id % 7}",${id / 8}${id % 5003 === 9 ? ',' : ''}`);
  const path = file(`id,text,x\n${ids.map(lineOf).join('\r\n')}`);
  const expected = ids.filter((id) => !fails(id)).map((id) => ({ id, text: `row\n${id % 7}`, x: id / 8 }));
  for (const splitBytes of [5000, Infinity]) {
    const rows = Dataset.csv(path, { splitBytes });
    assert.deepEqual(await read(rows.ignoreErrors()), expected);
    await t.rejects(read(rows), /has 4 cells/);
  }
});
