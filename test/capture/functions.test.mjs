import t from 'tap';
import { reviveFunction } from '../../dist/graph/capture/index.js';
import { capture, send, sloppy } from './helpers.mjs';

const scale = 10;

t.test('reads variables from every enclosing scope, innermost first', async (t) => {
  const offset = 1;
  const make = (offset) => {
    const fns = [];
    for (let i = 0; i < 3; i++) fns.push((x) => x * scale + offset + i);
    return fns;
  };
  t.equal(send(make(100)[2])(5), 152);
  t.equal(send(() => offset)(), 1);
});

t.test('reads the value at capture, and again at the next', async (t) => {
  let epoch = 1;
  const fn = () => epoch;
  const first = send(fn);
  epoch = 2;
  t.strictSame([first(), send(fn)()], [1, 2]);
});

t.test('a local that shadows a global wins', async (t) => {
  const [performance, name, URL] = [0.9, 'train', 'address'];
  t.strictSame(send(() => [performance, name, URL])(), [0.9, 'train', 'address']);
});

t.test('a global that the program defined travels by value', async (t) => {
  globalThis.captureTestGain = 3;
  const revived = send(sloppy('return (x) => x * captureTestGain'));
  delete globalThis.captureTestGain;
  t.equal(revived(2), 6);
});

t.test('a variable tested with typeof need not exist', async (t) => {
  t.equal(send(sloppy("return () => typeof window === 'undefined' ? 'node' : window.name"))(), 'node');
});

t.test('defaults, destructuring and shorthand properties see captured variables', async (t) => {
  const key = 'k';
  t.strictSame(send(({ [key]: value = scale } = {}) => ({ value, key }))(), { value: 10, key: 'k' });
});

t.test('recursion', async (t) => {
  const factorial = (n) => (n < 2 ? 1 : n * factorial(n - 1));
  const isEven = (n) => n === 0 || isOdd(n - 1);
  const isOdd = (n) => n !== 0 && isEven(n - 1);
  const countDown = function again(n) {
    return n === 0 ? 'done' : again(n - 1);
  };
  t.equal(send(factorial)(5), 120);
  t.strictSame([send(isEven)(10), send(isEven)(7)], [true, false]);
  t.equal(send(countDown)(3), 'done');
});

t.test('closures with one source keep their own values', async (t) => {
  const adders = [1, 20].map((n) => (x) => x + n);
  t.equal(send((x) => adders.reduce((sum, add) => add(sum), x))(300), 321);
});

t.test('methods, async functions and generators', async (t) => {
  const key = 'computed';
  const methods = {
    plain(x) {
      return x * scale;
    },
    async later(x) {
      return methods.plain(await x);
    },
    *[key](x) {
      yield x * scale;
    },
    async *'a (stream)'(x) {
      yield* methods.computed(x);
    },
    async(x) {
      return arguments.length + x;
    },
  };
  t.equal(send(methods.plain)(1), 10);
  t.equal(await send(methods.later)(2), 20);
  t.strictSame([...send(methods.computed)(3)], [30]);
  t.equal((await send(methods['a (stream)'])(4).next()).value, 40);
  t.equal(send(methods.async)(5), 6);
});

t.test('a function keeps its name and properties', async (t) => {
  const clamp = (x) => Math.min(x, clamp.limit);
  clamp.limit = 4;
  t.equal(send(clamp)(9), 4);
  t.equal(send(clamp).name, 'clamp');
});

t.test('`this` is allowed where the function itself binds it', async (t) => {
  const fn = (x) => {
    class Box {
      #value = x;
      twice = this.#value * scale;
    }
    return {
      box: new Box(),
      read() {
        return this.box.twice;
      },
    }.read();
  };
  t.equal(send(fn)(2), 20);
});

t.test('keeps strict and sloppy behaviour', async (t) => {
  const body = 'function () { Object.freeze({ a: 1 }).a = 2; return "ignored"; }';
  t.throws(send(sloppy(`'use strict'; return ${body}`)), TypeError);
  const loose = sloppy(`return ${body}`);
  if (Object.hasOwn(loose, 'caller')) t.equal(send(loose)(), 'ignored');
  t.equal(send(sloppy('return () => 010 + package', { package: 1 }))(), 9);
});

t.test('a stack trace names the function and the line within it', async (t) => {
  const explode = () => {
    throw new Error('boom');
  };
  t.throws(send(explode), { stack: /at explode \(tensorfeed:function\/explode-\w+:2:/ });
});

t.test('a revived function can be captured again', async (t) => {
  const fn = (x) => Math.max(x, scale);
  t.strictSame(capture(send(fn)), capture(fn));
});

t.test('refuses to revive what it does not understand', async (t) => {
  const code = 'INVALID_ARGUMENT';
  t.throws(() => reviveFunction({ ...capture(() => 1), version: 2 }), { code, message: /version 1.*received 2/ });
  t.throws(() => reviveFunction(undefined), { code });
  t.throws(() => reviveFunction({ version: 1, records: [] }), { code, message: /no record 0/ });
  t.throws(() => reviveFunction({ version: 1, records: [{ kind: 'novel' }] }), { code, message: /"novel"/ });
});
