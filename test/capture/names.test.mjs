import { createHash, webcrypto } from 'node:crypto';
import EventEmitter from 'node:events';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import * as os from 'node:os';
import path, { join } from 'node:path';
import * as processNamespace from 'node:process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gunzip, gzipSync } from 'node:zlib';
import t from 'tap';
import { provideModule, reviveFunction } from '../../dist/graph/capture/index.js';
import { capture, send, sendValue } from './helpers.mjs';

const NAMED = {
  'the language': [Math, Math.floor, JSON.parse, RangeError, Float32Array, Object.prototype.hasOwnProperty, globalThis],
  "Node's globals": [process, process.env, process.hrtime.bigint, Buffer.from, TextDecoder, setTimeout, performance],
  'built-in modules': [path, join, path.win32.join, readFile, createHash, webcrypto.subtle, EventEmitter, sleep],
};

for (const [name, values] of Object.entries(NAMED)) {
  t.test(`${name} by name`, async (t) => {
    sendValue(values).forEach((value, at) => t.ok(value === values[at], `value ${at}`));
  });
}

t.test('an intrinsic can be the function itself', async (t) => {
  t.equal(send(Math.sqrt), Math.sqrt);
});

t.test('a namespace import, however it is used', async (t) => {
  t.strictSame(send((key) => [os[key](), os.default.EOL])('endianness'), [os.endianness(), os.EOL]);
  t.equal(send(() => processNamespace.cwd())(), process.cwd());
  t.equal(capture((key) => os[key]).records.length, 2);
});

t.test("the program's own data inside a built-in travels by value", async (t) => {
  const { argv } = process;
  t.not(sendValue(argv), argv);
  t.strictSame(sendValue(argv), argv);
});

t.test('a promisified built-in', async (t) => {
  const unzip = promisify(gunzip);
  t.equal(await send(async (bytes) => String(await unzip(bytes)))(gzipSync('text')), 'text');
});

t.test('require() and import() of a built-in', async (t) => {
  const require = createRequire(import.meta.url);
  t.equal(send(() => require('path').join)(), join);
  t.equal(await send(async () => (await import('node:path')).join)(), join);
});

t.test("a provided module's exports are those of the reviving side", async (t) => {
  const kit = (side) => ({ Table: class {}, ops: { side: () => side }, side: () => side });
  const here = kit('trainer');
  provideModule('kit', () => here);
  const { Table, ops } = here;
  const { side } = ops;
  const captured = capture(() => [Table, ops.side(), side(), here.side()]);

  const there = kit('worker');
  provideModule('kit', () => there);
  t.strictSame(reviveFunction(captured)(), [there.Table, 'worker', 'worker', 'worker']);

  provideModule('kit', () => ({}));
  t.throws(() => reviveFunction(captured), { code: 'FAILED_PRECONDITION', message: /`Table` from 'kit'/ });
});

t.test('a module that the reviving side lacks is named', async (t) => {
  const captured = { version: 1, records: [{ kind: 'named', module: 'absent', path: [] }] };
  t.throws(() => reviveFunction(captured), { code: 'FAILED_PRECONDITION', message: /'absent'/ });
});
