import { main, run } from './lib/run.mjs';
import { cppSources } from './lint/sources.mjs';

await main(() => {
  run('prettier', ['--write', '--log-level=warn', '.']);
  run('clang-format', ['-i', ...cppSources()]);
});
