import t from 'tap';
import { layerViolations } from '../scripts/lint/layers.mjs';

const check = (files) => layerViolations(new Map(Object.entries(files)));

t.test('imports that point down, or one way along a level, pass', async (t) => {
  const files = {
    'src/index.ts': "export * from './engine/plan';",
    'src/engine/plan/plan.ts': "import { idx } from '../sources/idx'; import fs from 'node:fs';",
    'src/sources/idx.ts': "import type { Plan } from '../engine/plan'; import { load } from '../native';",
    'src/native/index.ts': "import { fail } from '../errors'; import { type DType } from '../element/dtype';",
    'src/element/dtype.ts': '',
    'src/element/memory.ts': "import '../native'; // import '../index';",
    'src/tfjs/backend.ts': "require('@tensorflow/tfjs-node');",
    'src/errors.ts': '',
    'native/addon/main.cc': '#include <napi.h>\n#include "rpc/server.h"',
    'native/rpc/server.h': '',
  };
  t.strictSame(check(files), []);
});

t.test('an import that points up fails, however it is written', async (t) => {
  for (const text of [
    "import { a } from '../reader';",
    "import type { A } from '../reader/index.js';",
    "export * from '../reader';",
    "import a = require('../reader');",
    "const a = () => import('../reader');",
    "const a = require('../reader');",
    "type A = import('../reader').A;",
  ]) {
    const expected = ['src/rpc/call.ts: imports src/reader/index.ts, but src/reader is above src/rpc'];
    t.strictSame(check({ 'src/rpc/call.ts': text, 'src/reader/index.ts': '' }), expected, text);
  }
  t.strictSame(check({ 'native/codec/lz4.cc': '#include "rpc/server.h"', 'native/rpc/server.h': '' }), [
    'native/codec/lz4.cc: imports native/rpc/server.h, but native/rpc is above native/codec',
  ]);
});

t.test('circles fail, among files and among rooms', async (t) => {
  t.strictSame(check({ 'src/graph/a.ts': "import './b';", 'src/graph/b.ts': "import './a';" }), [
    'circle of imports: src/graph/a.ts -> src/graph/b.ts -> src/graph/a.ts',
  ]);
  const files = {
    'src/engine/a.ts': "import '../sources/b';",
    'src/engine/b.ts': '',
    'src/sources/a.ts': "import '../engine/b';",
    'src/sources/b.ts': '',
  };
  t.strictSame(check(files), ['circle of imports: src/engine -> src/sources -> src/engine']);
});

t.test('a circle of types fails too', async (t) => {
  t.strictSame(check({ 'src/graph/a.ts': "import './b';", 'src/graph/b.ts': "import type { A } from './a';" }), [
    'circle of imports: src/graph/a.ts -> src/graph/b.ts -> src/graph/a.ts',
  ]);
});

t.test("TensorFlow's protocol is reached only at its seams", async (t) => {
  const files = {
    'src/dispatcher/service.ts': "import '../interop/dispatcher';",
    'src/dispatcher/state.ts': "import type { Id } from '../interop/relay';",
    'src/dispatcher/status.ts': "import '../interop/relay';",
    'src/interop/dispatcher/index.ts': "import '../../dispatcher/state'; import '../relay';",
    'src/interop/relay.ts': '',
  };
  t.strictSame(check(files), [
    'src/dispatcher/status.ts: imports src/interop/relay.ts, but src/interop is reached only at its seams',
  ]);
});

t.test('tfjs and N-API stay in their rooms', async (t) => {
  t.strictSame(check({ 'src/dataset/a.ts': "import '@tensorflow/tfjs';", 'native/rpc/a.h': '#include <napi.h>' }), [
    'src/dataset/a.ts: only src/tfjs may import @tensorflow/tfjs',
    'native/rpc/a.h: only native/addon may import napi.h',
  ]);
});

t.test('src/native imports no values from its own level', async (t) => {
  t.strictSame(check({ 'src/native/a.ts': "import { b } from '../element/b';", 'src/element/b.ts': '' }), [
    'src/native/a.ts: imports src/element/b.ts, but src/native may import only src/errors and types',
  ]);
});

t.test('a new room must be given a level', async (t) => {
  t.strictSame(check({ 'src/misc/a.ts': '' }), ['src/misc/a.ts: src/misc has no level in scripts/lint/layers.mjs']);
});
