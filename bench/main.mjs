// Measures tensorfeed beside PyTorch's DataLoader, TensorFlow's service and plain TCP. docs/performance.md gives the method.
import { writeFileSync } from 'node:fs';
import { main, note, StepError } from '../scripts/lib/run.mjs';
import { isIsolated, namespaceCommand, rerunIsolated } from './lib/isolation.mjs';
import { measure } from './lib/measure.mjs';
import { parseOptions } from './lib/options.mjs';
import { describeMachine, printFigures, printTargets } from './lib/report.mjs';
import { findPython, TensorFlow } from './lib/tensorflow.mjs';
import { WORKLOADS } from './workloads/index.mjs';

async function runAll(options, python) {
  // So that the 'exit' listeners end the child processes.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
  const tensorflow = python && new TensorFlow(python, options);
  const machine = describeMachine({ ...options, isolated: isIsolated(), tensorflow: await tensorflow?.version() });
  console.log(machine);

  const results = [];
  for (const workload of options.workloads) {
    results.push(await measure(workload, { ...options, tensorflow }));
    printFigures(results.at(-1));
    if (options.json) writeFileSync(options.json, `${JSON.stringify({ machine, results }, null, 2)}\n`);
  }
  printTargets(results);
  const failed = results.filter(({ failures }) => failures.length > 0);
  if (failed.length > 0) throw new StepError(`wrong data or an error in ${failed.map(({ name }) => name).join(', ')}`);
}

await main(async () => {
  if (process.platform !== 'linux') throw new StepError('the benchmark reads /proc, so it needs Linux');
  const options = parseOptions(WORKLOADS);
  const command = isIsolated() ? undefined : namespaceCommand();

  if (!isIsolated()) for (const { install } of options.workloads) install?.();
  let python;
  if (options.tensorflow && options.workloads.some(({ peer, usesPython }) => peer ?? usesPython)) {
    // Before entering the namespace, from which no package can be fetched.
    if (command || isIsolated() || options.exposeTensorflow) python = findPython(options.python);
    else
      note(
        'going on without TensorFlow: its servers listen on every interface, and no network namespace can be made here (that takes unshare, ip and the right to use them). To run it anyway, pass --expose-tensorflow',
      );
  }

  if (command) process.exitCode = await rerunIsolated(command, python ? ['--python', python] : ['--no-tensorflow']);
  else await runAll(options, python);
});
process.exit();
