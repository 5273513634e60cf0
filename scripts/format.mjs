import { main, run } from './lib/run.mjs';
import { allCppFiles } from './lint/sources.mjs';
import { pythonProgram } from './setup/conda.mjs';

await main(() => {
  run('prettier', ['--write', '--log-level=warn', '.']);
  run(pythonProgram('ruff'), ['format', '--quiet', '.']);
  run('clang-format', ['-i', ...allCppFiles()]);
});
