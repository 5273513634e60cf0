import { join } from 'node:path';
import type { CapturedFunction, FunctionRecord, Slot, ValueName, ValueRecord } from '../capture/format';
import { parseFunction } from '../capture/parse';
import type { ModuleReference, PortableFunction } from '../function-types';
import { importsOf, isModuleExport } from '../module-export';
import { ImportGraph, type Versions } from '../modules/import-graph';
import { type CodeReads, readsOf } from './code-reads';
import { ANY, memberOf, REQUIRE } from './evaluate';

export interface ModuleInputs {
  graph: ImportGraph;
  /** Those that the function's identity does not cover. */
  versions: Versions;
}

/** What a function that can travel takes from the process that runs it, as far as its form shows. */
export interface PortableInputs {
  /** Its own code, without that of modules. */
  codes: CodeReads[];
  /** By specifier. */
  modules: Map<string, ModuleInputs>;
  /** The values that it captures or is given, of which some may name variables. */
  texts: () => Iterable<unknown>;
}

export const READS_ANY_VARIABLE: CodeReads = {
  variables: new Set([ANY]),
  argv: false,
  imports: [],
  passed: new Map(),
  words: new Set(),
};

export function moduleInputsOf(reference: ModuleReference): ModuleInputs {
  const graph = importsOf(reference);
  return { graph, versions: Object.fromEntries(Object.entries(graph.versions).slice(reference.digest ? 1 : 0)) };
}

function processPartAt({ module, path }: ValueName): unknown {
  return module === null ? path.reduce(memberOf, globalThis) : undefined;
}

const isProcess = (record: ValueRecord): boolean =>
  record.kind === 'namespace' ? record.module === 'node:process' : record.kind === 'named' && !!processPartAt(record);

/** As much of a captured value as tells whether it leads to `process`, a string or a module. */
function outlineOf(records: ValueRecord[], slot: Slot): unknown {
  if (typeof slot !== 'object' || slot === null) return slot;
  const record = records[slot.ref];
  if (record.kind === 'named') return processPartAt(record);
  if (record.kind === 'namespace') return isProcess(record) ? process : undefined;
  if (record.kind === 'require') return REQUIRE;
  if (record.kind !== 'object') return undefined;
  const members = new Map(record.properties);
  // Lazily, as objects may be large and form cycles.
  return new Proxy(
    {},
    {
      get: (_, key) => outlineOf(records, members.get(key as string)),
      getOwnPropertyDescriptor: (_, key) => (members.has(key as string) ? { configurable: true } : undefined),
    },
  );
}

function* slotsOf(record: ValueRecord): Generator<Slot> {
  if (record.kind === 'array' || record.kind === 'set') yield* record.items;
  const entries = record.kind === 'map' ? record.entries : 'properties' in record ? record.properties : [];
  for (const entry of entries) yield* entry;
}

function* leavesOf(nest: unknown): Generator {
  if (typeof nest !== 'object' || nest === null || ArrayBuffer.isView(nest)) yield nest;
  else for (const item of Object.values(nest)) yield* leavesOf(item);
}

function codesOf(records: ValueRecord[]): CodeReads[] {
  const functions = records.filter((record): record is FunctionRecord => record.kind === 'function');
  const holdsProcess = records.some(isProcess);
  // Most read nothing, and a worker then need not load a parser.
  if (!holdsProcess && !functions.some(({ source }) => /\b(process|fromModule)\b/.test(source))) return [];
  const codes = functions.map(({ name, source, strict, variables }) => {
    const bindings = new Map(variables.map(([variable, slot]) => [variable, outlineOf(records, slot)]));
    // What it may require or import travels by name.
    const reads = readsOf(parseFunction(source, strict).program, bindings, name);
    return source.includes('fromModule') ? reads : { ...reads, imports: [] };
  });
  const holdsEnvironment = (record: ValueRecord): boolean =>
    [...slotsOf(record)].some(
      (slot) =>
        typeof slot === 'object' &&
        slot !== null &&
        records[slot.ref].kind === 'named' &&
        outlineOf(records, slot) === process.env,
    );
  return holdsProcess && records.some(holdsEnvironment) ? [...codes, READS_ANY_VARIABLE] : codes;
}

function capturedInputsOf({ records }: CapturedFunction): PortableInputs {
  const codes = codesOf(records);
  const modules = new Map<string, ModuleInputs>();
  for (const { pattern } of codes.flatMap(({ imports }) => imports)) {
    const graph = new ImportGraph(pattern, join(process.cwd(), 'index.js'));
    modules.set(pattern, { graph, versions: graph.versions });
  }
  for (const [ref, record] of records.entries()) {
    const holdsModule = record.kind === 'object' && record.properties.some(([key]) => key === 'tensorfeedModule');
    const outline = holdsModule && outlineOf(records, { ref });
    if (isModuleExport(outline))
      modules.set(outline.tensorfeedModule.specifier, moduleInputsOf(outline.tensorfeedModule));
  }
  const texts = function* (): Generator {
    for (const record of records) {
      yield* slotsOf(record);
      if (record.kind === 'function') yield* record.variables.map(([, slot]) => slot);
    }
  };
  return { codes, modules, texts };
}

export function inputsOf(portable: PortableFunction): PortableInputs {
  if ('inline' in portable) return capturedInputsOf(portable.inline);
  const { module } = portable;
  return {
    codes: [],
    modules: new Map([[module.specifier, moduleInputsOf(module)]]),
    texts: () => leavesOf(module.args),
  };
}

export const allCodesOf = ({ codes, modules }: Pick<PortableInputs, 'codes' | 'modules'>): CodeReads[] => [
  ...codes,
  ...[...modules.values()].flatMap(({ graph }) => graph.codes),
];
