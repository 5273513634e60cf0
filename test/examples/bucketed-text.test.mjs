import t from 'tap';
import { runExample } from './run-example.mjs';

const bucketOf = (length) => [8, 16, 32, Infinity].findIndex((boundary) => length < boundary);
const lengthsIn = (stdout) =>
  [...stdout.matchAll(/padded lengths (.*)/g)].map(([, list]) => list.split(' ').map(Number));
const isMixed = (lengths) => new Set(lengths.map(bucketOf)).size > 1;

t.test('at every step all readers get the same bucket', async (t) => {
  const { status, stdout, stderr } = runExample('bucketed-text.mjs');
  t.equal(status, 0, 'it succeeds', { stderr });
  const steps = lengthsIn(stdout);
  t.strictSame(
    steps.map((lengths) => lengths.filter((length) => length > 0).length),
    new Array(20).fill(3),
    'three readers take twenty steps',
  );
  t.strictSame(steps.filter(isMixed), [], 'no step mixes buckets');
  t.ok(isMixed(steps.flat()), 'the bucket changes between steps');
  t.ok(
    steps.some((lengths) => new Set(lengths).size > 1),
    'the readers get different batches',
  );
});

t.test('without coordination the example fails', async (t) => {
  const { status, stdout } = runExample('bucketed-text.mjs', '--uncoordinated');
  t.equal(status, 1);
  t.ok(lengthsIn(stdout).some(isMixed));
});
