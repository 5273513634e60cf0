import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ownProcess, { env } from 'node:process';
import * as namespace from 'node:process';
import t from 'tap';
import { Dataset, fromModule } from 'tensorfeed';
import { Session } from 'tensorfeed/cluster';
import { serializeGraph } from '../../dist/graph/manifest.js';
import { graphOf } from '../../dist/graph/node.js';
import { userFunction } from '../../dist/graph/user-function.js';
import { read, scratch, startCluster } from '../dataset/helpers.mjs';

process.env.TF_CPP_MIN_LOG_LEVEL = '2';
process.env.EVERYWHERE = '3';
const { target: service } = await startCluster(t, 1);
const session = new Session();
await session.listDevices();
const SECRET = 'a value that must stay here';
process.env.ONLY_HERE = SECRET;
process.env.NEVER_READ = '1';

const folder = scratch(t);
function moduleOf(name, text, ...args) {
  writeFileSync(join(folder, name), text);
  return fromModule(join(folder, name), 'f', ...args);
}

const name = 'ONLY_HERE';
const names = { scale: name };
const list = [name];
const variables = process.env;
const settings = { variables };
const helper = () => process.env.ONLY_HERE;
const setting = (key, fallback) => process.env[key] ?? fallback;
const prefixed = (key) => process.env[`ONLY_${key}`];
const inner = moduleOf('reads.mjs', "import { env } from 'node:process'; export const f = () => env.ONLY_HERE;");

const READERS = [
  () => process.env.ONLY_HERE,
  () => process.env['ONLY_HERE'],
  () => process?.env?.ONLY_HERE,
  () => globalThis.process.env.ONLY_HERE,
  () => 'ONLY_HERE' in process.env,
  () => {
    const { ONLY_HERE: value = 1 } = process.env;
    return value;
  },
  () => {
    const {
      env: { ONLY_HERE },
    } = process;
    return ONLY_HERE;
  },
  () => {
    const { env: own } = process;
    return own.ONLY_HERE;
  },
  () => (process.env ?? {}).ONLY_HERE,
  () => env.ONLY_HERE,
  () => ownProcess.env.ONLY_HERE,
  () => namespace.env.ONLY_HERE,
  async () => (await import('node:process')).env.ONLY_HERE,
  () => variables.ONLY_HERE,
  () => settings.variables.ONLY_HERE,
  () => helper(),
  () => process.env[name],
  () => process.env[names.scale],
  (x) => process.env['ONLY_' + x],
  () => setting('ONLY_HERE', 1),
  () => prefixed('HERE'),
  () => list.map((key) => process.env[key]),
  () => ({ ...process.env }).ONLY_HERE,
  () => Dataset.range(1).map(inner),
  inner,
  moduleOf('imports.mjs', "export { f } from './reads.mjs';"),
  moduleOf('common.cjs', "const { env } = require('process'); exports.f = () => env.ONLY_HERE;"),
  moduleOf('typed.ts', 'export const f = (): string => (process.env as Record<string, string>).ONLY_HERE!;'),
  moduleOf('given.mjs', 'export const f = (x, context, name) => process.env[name];', name),
];

t.test('a variable is found however it is read, and no other', async (t) => {
  const variablesOf = (fn) => userFunction(fn, 'f').needs()?.variables;
  for (const fn of READERS) t.strictSame(variablesOf(fn), [name], fn.tensorfeedModule?.specifier ?? String(fn));
  for (const fn of [
    () => process.env.NOWHERE,
    () => (process.env.ONLY_HERE = ''),
    (row) => row.env.ONLY_HERE + process.pid,
  ])
    t.equal(variablesOf(fn), undefined, String(fn));
});

const LACKS = { code: 'FAILED_PRECONDITION', message: /reads process\.env\.ONLY_HERE.*Set it in the environment/ };
const distributed = (fn) => read(Dataset.range(3).map(fn).ignoreErrors().distribute({ service }));

t.test('a worker that lacks it fails and names it, whatever ignores errors', async (t) => {
  await t.rejects(distributed(helper), LACKS);
  await t.rejects(distributed(inner), LACKS);
  await t.rejects(session.run(helper), LACKS);
  await t.rejects(
    distributed(() => process.argv.slice(2)),
    { code: 'FAILED_PRECONDITION', message: /process\.argv/ },
  );
});

t.test('a variable that both have, or neither, or that is read beforehand, does no harm', async (t) => {
  t.strictSame(await distributed((x) => x * process.env.EVERYWHERE), [0, 3, 6]);
  t.strictSame(await distributed((x) => x * (process.env.NOWHERE ?? 2)), [0, 2, 4]);
  const { length } = process.env.ONLY_HERE;
  t.strictSame(await distributed(() => length), new Array(3).fill(SECRET.length));
});

t.test('what is sent does not depend on the value', async (t) => {
  const sent = async (fn) => (await serializeGraph(graphOf(Dataset.range(1).map(fn)))).manifest;
  const before = [await sent(helper), await sent(inner)];
  process.env.ONLY_HERE = 'another';
  t.strictSame([await sent(helper), await sent(inner)], before);
  t.match(before[0], name);
  t.match(await sent((x) => x), /^{"version":1,.*"importsModule":false}}\]}$/);
});
