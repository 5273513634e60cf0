import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Worker } from 'node:worker_threads';
import t from 'tap';

const ENTRY = fileURLToPath(new URL('../../dist/graph/capture/index.js', import.meta.url));
const PRELUDE = `const { captureFunction, reviveFunction } = require(${JSON.stringify(ENTRY)});`;

/** Runs a script in a fresh process, where nothing is loaded yet, and gives the JSON that it prints. */
async function run(t, script) {
  const args = ['--expose-gc', '--pending-deprecation', '-e', PRELUDE + script];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args);
  t.equal(stderr, '');
  return JSON.parse(stdout);
}

const LOADED = `const loaded = (pattern) => Object.keys(require.cache).concat(process.moduleLoadList).some((id) => pattern.test(id));`;

t.test('loads only what it needs', async (t) => {
  const script = `${LOADED}
    const captured = { version: 1, records: [
      { kind: 'function', name: '', source: '() => 1', strict: true, variables: [], properties: [] }] };
    reviveFunction(captured);
    const toRevive = loaded(/acorn|eslint-scope|NativeModule inspector/);
    captureFunction((x) => x + 1, 'f');
    const withoutVariables = loaded(/NativeModule inspector/);
    const scale = 2;
    captureFunction((x) => x * scale, 'f');
    console.log(JSON.stringify([toRevive, withoutVariables, loaded(/NativeModule inspector/), loaded(/@tensorflow/)]));`;
  t.strictSame(await run(t, script), [false, false, true, false]);
});

t.test('leaves no port, global or reference behind', async (t) => {
  const script = `
    const globals = Reflect.ownKeys(globalThis);
    const watch = (table) => (captureFunction(() => table, 'f'), new WeakRef(table));
    const watched = watch({ rows: new Float32Array(1000) });
    setTimeout(() => {
      gc();
      const added = Reflect.ownKeys(globalThis).filter((key) => !globals.includes(key)).map(String);
      console.log(JSON.stringify({ held: !!watched.deref(), url: require('node:inspector').url() ?? null, added }));
    });`;
  t.strictSame(await run(t, script), { held: false, url: null, added: [] });
});

t.test('the nest does not depend on what else the process has loaded', async (t) => {
  const script = `{
    const { readFile } = require('node:fs').promises;
    const { pipeline } = require('node:stream').promises;
    const { isDate } = require('node:util').types;
    const { URL: Address } = require('node:url');
    console.log(JSON.stringify(captureFunction(() => [readFile, pipeline, isDate, Address], 'f')));
  }`;
  const others = ['fs/promises', 'util/types', 'http', 'stream/promises', 'http2', 'tls', 'cluster', 'assert', 'v8'];
  const busy = `${JSON.stringify(others)}.forEach((id) => require(id)); captureFunction(() => Math, 'f');`;
  t.strictSame(await run(t, busy + script), await run(t, script));
});

t.test('captures in a worker thread, and takes workerData by value', async (t) => {
  const script = `${PRELUDE}
    const { parentPort, workerData } = require('node:worker_threads');
    const revived = reviveFunction(captureFunction((x) => x * workerData.scale, 'f'));
    workerData.scale = 0;
    parentPort.postMessage(revived(2));`;
  t.strictSame(await once(new Worker(script, { eval: true, workerData: { scale: 21 } }), 'message'), [42]);
});
