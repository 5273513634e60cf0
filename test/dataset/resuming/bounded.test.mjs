// What a resume runs again does not grow with the place that it resumes at.
import { gzipSync } from 'node:zlib';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { fileMaker } from '../../files/helpers.mjs';
import { pull, startCluster, upTo, viaJson } from '../helpers.mjs';

const write = fileMaker(t);
const { target: service } = await startCluster(t);

/** An instance is no part of a function's identity. */
class Calls extends Array {}

/** Gives the state after `count` elements, and the calls that a resume makes up to its first element. */
async function resumeAfter(t, build, count) {
  const iterator = build(new Calls()).iterator();
  for (let at = 0; at < count; at++) await iterator.next();
  const [state, calls] = [viaJson(iterator.state()), new Calls()];
  const resumed = build(calls).iterator({ resume: state });
  const first = await pull(resumed, 1);
  const made = [...calls];
  const expected = await pull(iterator, 300);
  t.strictSame([...first, ...(await pull(resumed, 299))], expected);
  await Promise.all([iterator.return(), resumed.return()]);
  return { state, calls: made, expected };
}

const file = write(
  upTo(40_000)
    .map((id) => `${id}\n`)
    .join(''),
);

t.test('a map does not run again on what a shuffled file has given', async (t) => {
  const shuffled = () => Dataset.jsonLines(file, { splitBytes: 2000 }).shuffle({ seed: 1, bufferSize: 10_000 });
  const { calls } = await resumeAfter(t, (calls) => shuffled().map((id) => (calls.push(id), id)), 20_000);
  const given = new Set(await shuffled().take(20_000).toArray());
  t.ok(calls.filter((id) => given.has(id)).length < 1000);
});

t.test('nor on what a shard or a skip leaves out', async (t) => {
  const calls = new Calls();
  const mapped = Dataset.jsonLines(file, { indexed: false }).map((id) => (calls.push(id), id));
  t.strictSame(await mapped.shard(4, 1).toArray(), [...calls.splice(0)]);
  t.strictSame(await mapped.skip(39_000).toArray(), [...calls]);
});

t.test('a mix of 100 corpora has a place in each', async (t) => {
  const shard = (corpus, part) =>
    write(
      gzipSync(
        upTo(40)
          .map((row) => `"${corpus} ${part} ${row}"\n`)
          .join(''),
      ),
    );
  const corpora = upTo(100).map((corpus) => Dataset.jsonLines(upTo(4).map((part) => shard(corpus, part))));
  const small = corpora.map((corpus, seed) => corpus.shuffle({ seed, bufferSize: 10 }).repeat());
  const build = (calls) =>
    Dataset.sample([Dataset.range(1e9).filter((x) => calls.push(x)), ...small], {
      seed: 1,
      weights: [900, ...small.map(() => 1)],
    });
  const { calls, state } = await resumeAfter(t, build, 100_000);
  t.ok(calls.length < 20_000 && calls[0] > 70_000, `${calls.length} calls, from ${calls[0]} on`);
  t.ok(JSON.stringify(state).length < 100 * 150);
});

t.test('a rare bucket does not take a resume back to its oldest element', async (t) => {
  const rare = [5, 6, 30_000, 70_000, 150_000];
  const build = (calls) =>
    Dataset.range(1e6)
      .map((x) => (calls.push(x), x))
      .bucketByLength({ boundaries: [1], batchSize: [100, rare.length], length: (x) => Number(rare.includes(x)) });
  const { calls, state, expected } = await resumeAfter(t, build, 1400);
  t.ok(
    expected.some((batch) => batch.join() === rare.join()),
    'the rare batch is among those compared',
  );
  t.ok(calls.length < 1000, `${calls.length} calls`);

  const sent = () =>
    Dataset.range(1e6)
      .filter(() => true)
      .bucketByLength({ boundaries: [1], batchSize: [100, rare.length], length: (x) => Number(rare.includes(x)) })
      .distribute({ service });
  const remote = await resumeAfter(t, sent, 1400);
  t.strictSame(remote.expected, expected);
  for (const { mark } of [state, remote.state]) t.equal(mark[0][3].flatMap(([, , offsets]) => offsets).length, 4);
});

t.test('nor does it start an input that cannot seek once for each', async (t) => {
  const build = (calls) =>
    Dataset.fromGenerator(function* () {
      calls.push('start');
      for (let x = 0; ; x++) yield x;
    }).bucketByLength({ boundaries: [1], batchSize: 100, length: (x) => Number(x % 20_000 === 0) });
  t.strictSame((await resumeAfter(t, build, 1000)).calls, ['start']);
});
