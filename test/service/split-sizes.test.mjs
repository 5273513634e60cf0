// Splits grow from one unit, and a later epoch starts from what the last one has shown.
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { Pace, Paces } from '../../dist/reader/splits/pace.js';
import { range, startCluster } from '../support/service.mjs';

const MB = 1 << 20;
const BUDGET = 64 * MB;

function after(pace, { units, unitMs, unitBytes }) {
  pace.record(units, units * unitMs, units * unitBytes, 0);
  return pace;
}
const firstAfter = (split) => new Pace(after(new Pace(), split)).splitUnits(BUDGET, 0);

t.test('the first split of a later epoch takes a quarter of the time and of the bytes', async (t) => {
  t.equal(new Pace().splitUnits(BUDGET, 0), 1);
  t.equal(firstAfter({ units: 1000, unitMs: 0.5, unitBytes: 8 }), 100);
  t.equal(firstAfter({ units: 1000, unitMs: 0.001, unitBytes: MB }), 4);
  t.equal(firstAfter({ units: 8, unitMs: 0.001, unitBytes: 8 }), 8, 'and no more than has been tried');
  t.equal(firstAfter({ units: 1, unitMs: 900, unitBytes: 99 * MB }), 1);
});

t.test('what this epoch shows replaces the guess', async (t) => {
  const pace = new Pace(after(new Pace(), { units: 1000, unitMs: 0.5, unitBytes: 8 }));
  t.equal(pace.known, false);
  t.equal(after(pace, { units: 100, unitMs: 50, unitBytes: 8 }).splitUnits(BUDGET, 0), 4);
});

t.test('a pace is kept for each stage, through an epoch that showed nothing, until the graph changes', async (t) => {
  const paces = new Paces();
  const first = (...stage) => paces.begin(...stage).splitUnits(BUDGET, 0);
  after(paces.begin('a', 0, 'elements'), { units: 1000, unitMs: 0.5, unitBytes: 8 });
  t.same([first('a', 0, 'elements'), first('a', 0, 'elements')], [100, 100]);
  t.same([first('a', 1, 'elements'), first('a', 0, 'tickets')], [1, 1]);
  t.equal(first('b', 0, 'elements'), 1);
});

t.test('a distributed dataset keeps its pace, and gives the same elements', async (t) => {
  const cluster = await startCluster(t, { workers: 1 });
  const numbers = Dataset.range(5000).distribute({ service: cluster.target });
  const splits = t.capture(Pace.prototype, 'record', Pace.prototype.record);
  const unitsOfFirst = () => splits()[0].args[0];
  t.same(await numbers.toArray(), range(5000));
  t.equal(unitsOfFirst(), 1);
  t.same(await numbers.toArray(), range(5000));
  t.ok(unitsOfFirst() > 1);
});
