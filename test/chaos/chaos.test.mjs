import t from 'tap';
import { SHORT } from '../support/length.mjs';
import { PIPELINES, runChaos } from './chaos.mjs';

t.jobs = 2;
for (const [at, pipeline] of Object.keys(PIPELINES)
  .slice(0, SHORT ? 2 : undefined)
  .entries()) {
  t.test(`${pipeline} under kills, freezes and restarts equals local iteration`, async (t) => {
    const result = await runChaos({ pipeline, seed: at + 1, faults: SHORT ? 6 : 12, faultTolerantMode: at === 0 });
    t.ok(result.elements > 0);
    t.has(result, { lost: 0, repeated: 0, misplaced: 0, epochsThatDiffer: 0 });
  });
}
