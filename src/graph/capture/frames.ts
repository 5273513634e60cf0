// A function's place must not travel with it, or moving a program would make it another pipeline. So a worker's stack
// names the function's text, and the process that sent it puts the place back when the error arrives.
import { createHash } from 'node:crypto';
import { findSourceMap, type SourceMapping } from 'node:module';
import { fileURLToPath } from 'node:url';
import { translateStacksWith } from '../../util/error-data';
import type { AnyFunction, FunctionRecord } from './format';
import { type Location, ScopeReader } from './scopes';

/** How many characters precede the source on the first line of a revived function's script. */
export const PREFIX_LENGTH = 40;

const FRAME = /(tensorfeed:function\/[\w$]+-[0-9a-f]{8}):(\d+):(\d+)/g;

/** What the URL of a module ends in once it has been loaded again. */
const RELOADED = /\?tensorfeed=\d+(?=:\d)/g;

interface Script {
  source: string;
  /** Those whose places have yet to be looked up, which is slow and seldom needed. */
  functions: Set<WeakRef<AnyFunction>>;
  /** Equal functions may be written in several places. */
  locations: Map<string, Location>;
}

const scriptsByName = new Map<string, Script>();
const remembered = new WeakSet<AnyFunction>();
const collected = new FinalizationRegistry<[Script, WeakRef<AnyFunction>]>(([script, reference]) =>
  script.functions.delete(reference),
);

export function scriptNameOf({ name, source }: FunctionRecord): string {
  const digest = createHash('sha256').update(source).digest('hex').slice(0, 8);
  return `tensorfeed:function/${name.replace(/[^\w$]/g, '_') || 'anonymous'}-${digest}`;
}

export function rememberFunction(fn: AnyFunction, record: FunctionRecord): void {
  if (remembered.has(fn)) return;
  remembered.add(fn);
  const name = scriptNameOf(record);
  const script = scriptsByName.get(name) ?? { source: record.source, functions: new Set(), locations: new Map() };
  scriptsByName.set(name, script);
  const reference = new WeakRef(fn);
  script.functions.add(reference);
  collected.register(fn, [script, reference]);
}

function locationsOf({ functions, locations }: Script): Location[] {
  const reader = new ScopeReader();
  try {
    for (const reference of functions) {
      const fn = reference.deref();
      const location = fn && reader.locationOf(fn);
      if (location?.script) locations.set(JSON.stringify(location), location);
    }
  } catch {
    // Without an inspector the frame stays as it is, and the error that it belongs to is the one to report.
  } finally {
    functions.clear();
    reader.close();
  }
  return [...locations.values()];
}

/** Where in a file a position in a function's source lies. */
function locate(source: string, start: Location, line: number, column: number): Location {
  const parameters = /^(async\s+)?function\b/.test(source) ? source.indexOf('(') : 0;
  const before = source.slice(0, parameters).split('\n');
  const below = line - (before.length - 1);
  const shift = below === 0 ? start.column - before[line].length : 0;
  return { script: start.script, line: start.line + below, column: column + shift };
}

function format({ script, line, column }: Location): string {
  const entry: Partial<SourceMapping> = findSourceMap(script)?.findEntry(line, column) ?? {};
  const { originalSource = script, originalLine = line, originalColumn = column } = entry;
  const file = originalSource.startsWith('file:///') ? fileURLToPath(originalSource) : originalSource;
  return `${file}:${originalLine + 1}:${originalColumn + 1}`;
}

translateStacksWith((stack) =>
  stack.replace(RELOADED, '').replace(FRAME, (frame, name: string, lineText: string, columnText: string) => {
    const script = scriptsByName.get(name);
    if (!script) return frame;
    const line = Number(lineText) - 1;
    const column = Number(columnText) - 1 - (line === 0 ? PREFIX_LENGTH : 0);
    const places = locationsOf(script).map((start) => format(locate(script.source, start, line, column)));
    return places.join(' or ') || frame;
  }),
);
