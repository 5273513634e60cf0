import { createHash } from 'node:crypto';
import { createRequire } from 'node:module';
import { isAbsolute } from 'node:path';
import { FeedError } from '../../errors';
import { sleep, systemClock } from '../../util/clock';
import { keepingAlive } from '../../util/event-loop';
import type { AnyFunction } from '../capture/format';
import { parseFunction } from '../capture/parse';
import type { Place } from '../capture/place';
import { ScopeReader } from '../capture/scopes';
import { ImportGraph } from '../modules/import-graph';
import { versionsWithDependencies } from '../modules/packages';
import { environmentAtImportOf } from '../modules/reload';
import { type CodeReads, readsOf } from './code-reads';
import { environmentOf } from './environment';
import { Libraries } from './libraries';
import {
  allCodesOf,
  moduleInputsOf,
  type ModuleInputs,
  type PortableInputs,
  READS_ANY_VARIABLE,
} from './portable-inputs';
import { type Finding, Reach } from './reach';

const PROMISE_WAIT_MS = 10_000;
const MOVE_IT = 'move the code into a module, and pass fromModule(specifier, exportName, ...args) instead';

function untold(subject: string, what: string, fix: string): FeedError {
  return new FeedError(
    'FAILED_PRECONDITION',
    `A cache cannot tell when ${subject} would give other results: ${what}. ${fix}`,
  );
}

function factsOf(inputs: Pick<PortableInputs, 'codes' | 'modules'>, subject: string): unknown[] {
  const facts: unknown[] = environmentOf(allCodesOf(inputs));
  for (const { graph, versions } of inputs.modules.values()) {
    if (graph.gaps.length > 0)
      throw untold(
        subject,
        graph.gaps[0],
        'Import each module by its name, or begin the specifier with its folder, as in `./plugins/${name}.js`',
      );
    facts.push(
      ...Object.entries(versions),
      ...versionsWithDependencies(graph.packages.values()),
      ...environmentAtImportOf(graph),
    );
  }
  return facts;
}

/** For a function whose portable form holds all that it captures. */
export function hiddenInputsOfPortable(inputs: PortableInputs, subject: string): string {
  const facts = factsOf(inputs, subject);
  return facts.length === 0 ? '' : createHash('sha256').update(JSON.stringify(facts)).digest('hex');
}

/** One reading of all that a function reaches. */
class Reading {
  readonly pending: (Finding & { kind: 'pending' })[] = [];
  readonly #hash = createHash('sha256');
  readonly #reader = new ScopeReader();
  readonly #libraries = new Libraries(this.#reader);
  readonly #codes: CodeReads[] = [];
  readonly #modules = new Map<string, ModuleInputs>();

  constructor(private readonly subject: string) {}

  digestOf(fn: AnyFunction): string {
    try {
      for (const finding of new Reach(this.#reader, this.#libraries).from(fn)) this.#take(finding);
    } finally {
      this.#reader.close();
    }
    return this.#hash
      .update(JSON.stringify(factsOf({ codes: this.#codes, modules: this.#modules }, this.subject)))
      .digest('hex');
  }

  #take(finding: Finding): void {
    switch (finding.kind) {
      case 'data':
        this.#add(finding.data);
        break;
      case 'named':
        this.#add(JSON.stringify(finding.name));
        if (finding.held && (finding.value === process.env || finding.value === process))
          this.#codes.push(READS_ANY_VARIABLE);
        break;
      case 'code':
        if (!finding.inLibrary) this.#takeCode(finding);
        break;
      case 'module':
        this.#modules.set(String(this.#modules.size), moduleInputsOf(finding.reference));
        break;
      case 'pending':
        this.pending.push(finding);
        break;
      case 'addon':
        this.#takeAddon(finding.fn, finding.place);
        break;
      case 'unreadable':
        throw this.#refusal(finding.place, finding.problem, finding.fix);
    }
  }

  #add(data: string | ArrayBufferView): void {
    if (typeof data === 'string') {
      this.#hash.update(`${data.length} ${data}`);
      return;
    }
    this.#hash.update(`${data.byteLength} `);
    // A hash takes less than 2 GiB at a time.
    for (let at = 0; at < data.byteLength; at += 2 ** 30)
      this.#hash.update(new Uint8Array(data.buffer, data.byteOffset + at, Math.min(2 ** 30, data.byteLength - at)));
  }

  #takeCode({ fn, analysis: { source, strict }, bindings }: Finding & { kind: 'code' }): void {
    const reads = readsOf(parseFunction(source, strict).program, bindings, fn.name);
    this.#codes.push(reads);
    for (const { pattern } of reads.imports) this.#takeImport(pattern, this.#libraries.scriptOf(fn));
  }

  #takeImport(pattern: string, script: string): void {
    const graph = new ImportGraph(pattern, isAbsolute(script) ? script : undefined);
    this.#modules.set(String(this.#modules.size), { graph, versions: graph.versions });
  }

  #takeAddon(fn: AnyFunction, place: Place): void {
    const addon = Object.values(createRequire(__filename).cache).find(
      (module) =>
        module?.id.endsWith('.node') && (module.exports === fn || Object.values(module.exports as object).includes(fn)),
    );
    if (!addon) throw this.#refusal(place, 'is a native function');
    this.#takeImport(addon.id, addon.id);
  }

  #refusal(place: Place, problem: string, fix?: string): FeedError {
    return untold(
      this.subject,
      place.describe(problem),
      `${fix ?? 'Copy the data that the function needs into plain constants'}, or ${MOVE_IT}`,
    );
  }
}

/** For any function of this process. It waits for the promises that the function holds, as the function would. */
export async function hiddenInputsOfLive(fn: AnyFunction, subject: string): Promise<string> {
  for (const deadline = systemClock.now() + PROMISE_WAIT_MS; ;) {
    const reading = new Reading(subject);
    const digest = reading.digestOf(fn);
    if (reading.pending.length === 0) return digest;
    if (systemClock.now() >= deadline) {
      const what = reading.pending[0].place.describe(
        `is a promise that has not settled in ${PROMISE_WAIT_MS / 1000} s`,
      );
      throw untold(subject, what, `Await it before reading the dataset, or ${MOVE_IT}`);
    }
    const settled = new AbortController();
    void Promise.allSettled(reading.pending.map(({ promise }) => promise)).then(() => settled.abort());
    await keepingAlive(sleep(systemClock, deadline - systemClock.now(), settled.signal));
  }
}
