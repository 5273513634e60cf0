// Renews the reports of the public API, in api/, and the part of python/ that mirrors it.
import { main } from './lib/run.mjs';
import { renewApiReports } from './lint/api.mjs';
import { renewPythonBuilder } from './python/builder.mjs';

await main(() => {
  renewApiReports();
  renewPythonBuilder();
});
