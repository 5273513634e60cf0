// Renews the reports of the public API, in api/, its reference in docs/, and the part of python/ that mirrors it.
import { main } from './lib/run.mjs';
import { renewApiReports } from './lint/api.mjs';
import { renewPythonBuilder } from './python/builder.mjs';
import { renewReference } from './reference/pages.mjs';

await main(() => {
  renewApiReports();
  renewReference();
  renewPythonBuilder();
});
