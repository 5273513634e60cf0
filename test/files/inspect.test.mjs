import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { idxBytes } from '../dataset/helpers.mjs';
import { fileMaker, npyBytes, PACKERS } from './helpers.mjs';

const file = fileMaker(t);
const inspect = (...args) =>
  spawnSync(process.execPath, [inRoot('dist/cli/main.js'), 'inspect', ...args], { encoding: 'utf8' });

t.test('each format is told, with its fields, count and first rows', async (t) => {
  const examples = file('', 'unnamed');
  await Dataset.range(500)
    .map((id) => ({ id, x: new Float32Array(1 + (id % 2)) }))
    .writeTFRecord(examples, { compression: 'zlib' });
  file('bytes', 'images/cat/1.jpg');
  const paths = [
    examples,
    file(PACKERS.gzip('a;b\n1,5;9007199254740993\n;2\n'), 'table.csv.gz'),
    file('{"a": [1, 2]}\n{"a": null}\n', 'lines.jsonl'),
    file('one\n', 'notes'),
    file(npyBytes('<i2', [3, 2], new Int16Array(6))),
    file(idxBytes('uint8', [2], [4, 5])),
    join(file.folder, 'images'),
  ];
  const { stdout, status } = inspect('--json', '--rows', '1', ...paths);
  const found = JSON.parse(stdout).map(({ format, count, fields, rows }) => [
    format,
    count,
    fields.map(Object.values),
    rows,
  ]);
  t.equal(status, 0);
  t.strictSame(found, [
    [
      'tfRecord of Examples',
      500,
      [
        ['id', 'int64', [1]],
        ['x', 'float32', [null]],
      ],
      [{ id: [0], x: [0] }],
    ],
    [
      'csv',
      2,
      [
        ['a', 'number'],
        ['b', 'bigint'],
      ],
      [{ a: 1.5, b: '9007199254740993' }],
    ],
    [
      'jsonLines',
      2,
      [
        ['a[]', 'number'],
        ['a', 'null'],
      ],
      [{ a: [1, 2] }],
    ],
    ['textLines', 1, [['', 'string']], ['one']],
    ['npy', 3, [['', 'int16', [2]]], [[0, 0]]],
    ['idx', 2, [['', 'uint8', []]], [4]],
    [
      'imageFolder',
      1,
      [
        ['image', 'uint8', [5]],
        ['label', 'number'],
      ],
      [{ image: [98, 121, 116, 101, 115], label: 0 }],
    ],
  ]);
});

t.test('a bad file fails the command, and the others are still shown', async (t) => {
  const path = file('a,\x1b[2Jb\n1,2\n3\n');
  const { stdout, stderr, status } = inspect('absent.csv', path, '--format', 'csv', '--options', '{"types": "string"}');
  t.equal(status, 1);
  t.match(stderr, /found no file at .*absent.csv/);
  t.match(stdout, `${path}: csv, 1 element\n1 more cannot be read. The first: The row at byte 12`);
  t.match(stdout, /\\x1b\[2Jb +string\n0: { a: '1'/);
  t.notMatch(stdout, '\x1b');
  t.equal(inspect(path, '--rows', '-1').status, 2);
});

t.test('one image is told from a dataset, and from text that begins like it', async (t) => {
  const images = ['lossy.webp', 'plain.gif', 'os2.bmp', 'alpha.bmp'];
  const paths = images.map((name) => inRoot('test/builtins/fixtures/formats', name));
  const { stdout, stderr } = inspect(...paths, file('BMI,age,height,weight\n22,30,170,64\n', 'people.csv'));
  t.equal(stderr.match(/it is one image/g).length, images.length);
  t.match(stdout, 'people.csv: csv, 1 element');
});
