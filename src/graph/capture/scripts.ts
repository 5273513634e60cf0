import type * as Inspector from 'node:inspector';
import { createRequire } from 'node:module';

const load = createRequire(__filename);

/** Turning the debugger off also discards the block counts of V8's coverage, which these may be collecting. */
const COVERAGE_VARIABLES = ['NODE_V8_COVERAGE', 'VITEST', 'JEST_WORKER_ID'];

const namesById = new Map<string, string>();
let session: Inspector.Session | undefined;

/** The path or URL of one of V8's scripts. Only the debugger tells it, and the thread is slower while that is on. */
export function scriptName(id: string): string {
  if (!namesById.has(id) && !session) {
    session = new (load('node:inspector') as typeof Inspector).Session();
    session.connect();
    session.on('Debugger.scriptParsed', ({ params }) => namesById.set(params.scriptId, params.url));
    session.post('Debugger.enable');
    if (!COVERAGE_VARIABLES.some((name) => process.env[name])) {
      session.disconnect();
      session = undefined;
    }
  }
  return namesById.get(id) ?? '';
}
