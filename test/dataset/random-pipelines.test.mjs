import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { cases, sorted, startCluster, stateAfter } from './helpers.mjs';
import {
  build,
  COUNT,
  FAILED,
  interleaved,
  MULTISET,
  NOTHING,
  ORDER,
  pairRecipes,
  recipesOf,
} from './random-pipelines.mjs';

/** The elements up to the end, or up to and including the first failure. */
async function outcome(dataset, options) {
  const elements = [];
  try {
    for await (const element of dataset.iterator(options)) elements.push(element);
  } catch (error) {
    if (!error.message.includes(': refused')) throw error;
    // The model has no element where all were dropped.
    if (error.message.startsWith('The epoch has no element')) assert.deepEqual(elements, []);
    else elements.push(FAILED);
  }
  return elements;
}

/** `move` goes somewhere among the last operators. */
function pipelineOf({ recipe, seed, forgiving, cut }, move = (dataset) => dataset) {
  const [start, given] = recipe;
  const steps = forgiving ? [...given, ['ignoreErrors']] : given;
  const built = build([start, steps.toSpliced(cut % (steps.length + 1), 0, move)]);
  return { ...built, dataset: built.dataset.withOptions({ seed }) };
}

const trialsOf = (recipe) =>
  fc.record({ recipe, seed: fc.nat(), epoch: fc.nat(2), forgiving: fc.boolean(), cut: fc.nat(100_000) });
const trials = trialsOf(recipesOf(2, fc.oneof(fc.nat(40), fc.integer({ min: 5, max: 90 }))));
/** These pass the sizes of a block and of a split. */
const longTrials = trialsOf(recipesOf(0, fc.integer({ min: 4000, max: 4500 })));

async function checkModel({ dataset, items, known }, epoch) {
  const elements = await outcome(dataset, { epoch });
  const found = elements.map((x) => (x === FAILED ? x : Math.floor(x)));
  const failed = found.includes(FAILED);
  if (known >= MULTISET) assert.equal(failed, items.includes(FAILED));
  if (known === ORDER) assert.deepEqual(found, failed ? items.slice(0, items.indexOf(FAILED) + 1) : items);
  if (!failed && known === MULTISET) assert.deepEqual(sorted(found), sorted(items));
  if (!failed && known === COUNT) assert.equal(found.length, items.length);
  if (!failed && dataset.cardinality() !== null) assert.equal(dataset.cardinality(), found.length);
  return elements;
}

async function checkResuming(saver, resumer, expected, { cut, epoch }) {
  const count = cut % (expected.filter((x) => x !== FAILED).length + 1);
  const resume = await stateAfter(saver, count, { epoch });
  assert.deepEqual(await outcome(resumer, { resume }), expected.slice(count), `resumed after ${count}`);
}

t.test("the model interleaves as TensorFlow's documentation shows", async (t) => {
  const lists = [1, 2, 3, 4, 5].map((x) => new Array(6).fill(x));
  t.equal(interleaved(lists, 2, 4).join(''), '111122221122333344443344555555');
});

t.test('local iteration equals the model', async (t) => {
  const seen = [0, 0, 0, 0];
  const property = fc.asyncProperty(trials, async (trial) => {
    const pipeline = pipelineOf(trial);
    seen[pipeline.known]++;
    await checkModel(pipeline, trial.epoch);
  });
  const { seed, numRuns, ...options } = cases(200);
  const examples = pairRecipes(seed).map((recipe) => [{ recipe, seed, epoch: 0, forgiving: true, cut: 0 }]);
  await t.resolves(fc.assert(property, { ...options, seed, examples, numRuns: numRuns + examples.length }));
  t.ok(seen[ORDER] > seen[NOTHING] && seen[MULTISET] > 0, `known in nothing, count, multiset, order: ${seen}`);
});

t.test('a local iteration repeats, and resumes anywhere', async (t) => {
  const property = fc.asyncProperty(trials, async (trial) => {
    const { dataset } = pipelineOf(trial);
    const expected = await outcome(dataset, { epoch: trial.epoch });
    assert.deepEqual(await outcome(dataset, { epoch: trial.epoch }), expected, 'the same epoch again');
    await checkResuming(dataset, pipelineOf(trial).dataset, expected, trial);
  });
  await t.resolves(fc.assert(property, cases(40, 10)));
});

const cluster = await startCluster(t, 0);
const distribute = (dataset) => dataset.distribute({ service: cluster.target, onNotice: () => {} });

async function checkDistributed(trial) {
  const pipeline = pipelineOf(trial);
  const expected = await checkModel(pipeline, trial.epoch);
  const datasets = [pipeline.dataset, distribute(pipeline.dataset)];
  assert.deepEqual(await outcome(datasets[1], { epoch: trial.epoch }), expected);
  await checkResuming(...(trial.seed % 2 ? datasets : datasets.toReversed()), expected, trial);
}

t.test('distributed_epoch equals local iteration, and each resumes the other', async (t) => {
  for (const workers of [1, 2, 3]) {
    await cluster.addWorker();
    await t.resolves(fc.assert(fc.asyncProperty(trials, checkDistributed), cases(20, workers)), `${workers} workers`);
  }
  await t.resolves(fc.assert(fc.asyncProperty(longTrials, checkDistributed), cases(5, 4)), 'long pipelines');
});

t.test('distribute() may stand anywhere', async (t) => {
  const property = fc.asyncProperty(trials, async (trial) => {
    const elements = await checkModel(pipelineOf(trial, distribute), trial.epoch);
    // A shuffle gives another order where it sees no splits.
    if (trial.recipe[1].some(([operator]) => operator === 'shuffle')) return;
    assert.deepEqual(elements, await outcome(pipelineOf(trial).dataset, { epoch: trial.epoch }));
  });
  await t.resolves(fc.assert(property, cases(25, 5)));
});
