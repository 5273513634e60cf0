import { createRequire } from 'node:module';
import { Socket } from 'node:net';
import t from 'tap';
import { NDArray } from '../../dist/element/ndarray.js';
import { FeedError } from '../../dist/errors.js';
import { capture, send, sloppy } from './helpers.mjs';

function refuses(t, fn, problem) {
  const error = t.throws(() => capture(fn), FeedError);
  t.match(error, { code: 'INVALID_ARGUMENT', message: problem });
  t.match(error.message, /the function given to map\(\).*fromModule\(specifier, exportName, \.\.\.args\)/);
}

class Tokenizer {}

const VALUES = [
  [new Tokenizer(), 'is an instance of Tokenizer'],
  [new (class Vocabulary extends Map {})(), 'is an instance of Vocabulary'],
  [new Socket(), 'is an instance of Socket'],
  [Promise.resolve(), 'is an instance of Promise'],
  [new WeakMap(), 'is an instance of WeakMap'],
  [new Error('kept'), 'is an instance of Error'],
  [Object.create({ inherited: 1 }), 'is not a plain object'],
  [Tokenizer, 'is a class'],
  [new Proxy({}, {}), 'is a Proxy'],
  [Symbol('id'), 'is a unique symbol'],
  [Math.max.bind(null, 0), 'is a bound function'],
  [Proxy.revocable({}, {}).revoke, 'is a native function'],
  [new NDArray('uint8', [4], new Uint8Array(0)), 'is an NDArray that no longer holds its data'],
  [createRequire(import.meta.url), 'loads modules relative to its own file'],
];

for (const [thing, problem] of VALUES) {
  t.test(`a value that ${problem}`, async (t) => refuses(t, () => thing, `it uses \`thing\`, which ${problem}`));
}

const require = createRequire(import.meta.url);

const CODE = [
  ['() => this.scale', 'it uses `this`'],
  ['function () { return () => this; }', 'it uses `this`'],
  ['() => class { [this.key] = 1; }', 'it uses `this`'],
  ['() => __awaiter(this, void 0, void 0, function* () { return this.scale; })', 'it uses `this`'],
  ['({ m() { return super.m(); } }).m', 'it uses `super`'],
  ['() => arguments[0]', 'the `arguments` of an outer function'],
  ['() => new.target', 'cannot be parsed on its own'],
  ['(x) => eval(x)', 'it uses `eval`'],
  ['(x) => { with (x) return y; }', 'a `with` statement'],
  ['() => count++', 'assigns to the outer variable `count`'],
  ['(x) => { [count] = x; }', 'assigns to the outer variable `count`'],
  ['() => () => { count ??= 1; }', 'assigns to the outer variable `count`'],
  ['() => { leaked = 1; }', 'assigns to the outer variable `leaked`'],
  ['() => { exports.total += 1; }', 'assigns to the outer variable `total`'],
  ['(function again() { return () => again; })()', '`again`, which is not defined, or is only the name of a function'],
  ['() => misspelt', '`misspelt`, which is not defined'],
  ["() => require('./helper.js')", "require('./helper.js')"],
  ["() => require('acorn')", "require('acorn')"],
  ['(name) => require(name)', '`require`, which loads modules'],
  ["() => import('./helper.js')", "import('./helper.js')"],
  ['(name) => import(name)', 'a computed specifier'],
];

for (const [code, problem] of CODE) {
  t.test(code, async (t) => refuses(t, sloppy(`return ${code}`, { count: 0, exports: {}, require }), problem));
}

t.test('import.meta', async (t) => refuses(t, () => import.meta.url, 'it uses `import.meta`'));

t.test('names the helper and the path to the value', async (t) => {
  const config = { pools: [new Map([['main', new Tokenizer()]])] };
  const helpers = { lookup: () => config.pools };
  refuses(t, () => helpers.lookup(), 'its helper `helpers.lookup` uses `config.pools[0].get("main")`, which is an');
});

t.test('a getter that throws', async (t) => {
  const lazy = Object.defineProperty({}, 'value', { get: () => JSON.parse('{') });
  refuses(t, () => lazy.value, '`lazy.value`, which could not be read (SyntaxError');
});

class Scaler {
  factor = 3;
  apply(x) {
    return x * this.factor;
  }
}
const scaler = new Scaler();
const times = (x, factor) => x * factor;
const outer = { scaler, Scaler, times, factor: 3, count: 0, key: Symbol('key'), shared: Symbol.for('key') };

// What is refused, the advice that it gets, and code that follows the advice. Each gives 6 for the element 2.
const ADVICE = [
  ['return (x) => scaler.apply(x)', /Copy the data/, 'const { factor } = scaler; return (x) => x * factor'],
  [
    'const p = new Proxy({ factor }, {}); return (x) => x * p.factor',
    /Copy its data/,
    'const p = { ...new Proxy({ factor }, {}) }; return (x) => x * p.factor',
  ],
  [
    'return (x) => new Scaler().apply(x)',
    /Declare it inside/,
    `return (x) => { ${Scaler}; return new Scaler().apply(x); }`,
  ],
  [
    'return (x) => x * this.factor',
    /Read what it needs into a constant/,
    'const { factor: own } = this; return (x) => x * own',
  ],
  [
    'return (x) => x * arguments[3]',
    /Read what it needs into a constant/,
    'const own = arguments[3]; return (x) => x * own',
  ],
  [
    'const o = { factor, apply(x) { return x * this.factor; } }; return (x) => o.apply(x)',
    /Make it a function that takes its data as arguments/,
    'const o = { factor, apply(x, factor) { return x * factor; } }; return (x) => o.apply(x, o.factor)',
  ],
  [
    'return scaler.apply.bind(scaler)',
    /write an arrow function that calls a plain one, and passes it plain data/,
    'const { factor } = scaler; return (x) => times(x, factor)',
  ],
  ['return times.bind(null, factor)', /write an arrow function/, 'return (x) => times(factor, x)'],
  ['return (x) => x * ++count', /use the `index`/, 'return (x, { index }) => x * (index + 1)'],
  ['return (x) => ({ [key]: 3 * x })[key]', /Use Symbol.for/, 'return (x) => ({ [shared]: 3 * x })[shared]'],
  ['return (x) => eval("3 * x")', /Write the code without it/, 'return (x) => 3 * x'],
  [
    'return async (x) => (await import("node:" + "util")).format("%d", 3 * x) * 1',
    /Write the name of the module/,
    'return async (x) => (await import("node:util")).format("%d", 3 * x) * 1',
  ],
  [
    'return (function make(n) { return (x) => n ? 3 * x : make(1)(x); })(0)',
    /Declare it as a variable/,
    'const make = function (n) { return (x) => n ? 3 * x : make(1)(x); }; return make(0)',
  ],
];

t.test('code that follows the advice travels', async (t) => {
  const build = (body) => new Function(...Object.keys(outer), `{ ${body} }`).apply(scaler, Object.values(outer));
  for (const [refused, advice, mended] of ADVICE) {
    refuses(t, build(refused), advice);
    t.equal(await send(build(mended))(2, { index: 2 }), 6, mended);
  }
});

t.test('something that is not a function', async (t) => {
  t.throws(() => capture(3), { code: 'INVALID_ARGUMENT', message: /Expected a function .* received 3/ });
});
