// Usage: node test/chaos/main.mjs [--seed N] [--faults N]
// Each pipeline gets that many faults: half with a work directory, and half without.
import { parseArgs } from 'node:util';
import { PIPELINES, runChaos } from './chaos.mjs';

const { values } = parseArgs({
  options: { seed: { type: 'string', default: String(Date.now() % 1e6) }, faults: { type: 'string', default: '200' } },
});
let seed = Number(values.seed);
console.log(`Seed ${seed}`);

for (const pipeline of Object.keys(PIPELINES)) {
  for (const faultTolerantMode of [true, false]) {
    const { struck, ...result } = await runChaos({
      pipeline,
      seed: seed++,
      faults: Math.ceil(Number(values.faults) / 2),
      faultTolerantMode,
    });
    const whole = result.elements > 0 && result.epochsThatDiffer === 0;
    console.log(
      `${whole ? 'ok  ' : 'FAIL'} ${pipeline}, ${faultTolerantMode ? 'with' : 'without'} a work directory`,
      result,
      struck,
    );
    if (!whole) process.exitCode = 1;
  }
}
