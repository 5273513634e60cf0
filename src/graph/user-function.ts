import { isMainThread } from 'node:worker_threads';
import { copyElement } from '../element/nest';
import type { Element } from '../element/types';
import { invalid } from '../errors';
import { native } from '../native/addon';
import { checkCode } from '../util/confinement';
import { currentTrace, type FileRead, firstChange } from '../util/files/trace';
import { cannotDraw } from '../util/math-random';
import { type CapturedFunction, captureFunction, reviveFunction, type Sketch, sketchFunction } from './capture';
import { Constant } from './constant';
import type { Callable, MathRandomUse, Needs, PortableFunction, UserFunction } from './function-types';
import { hiddenInputsOfLive, hiddenInputsOfPortable } from './inputs/hidden-inputs';
import { mathRandomUseOf, mathRandomUseOfCaptured, mathRandomUseOfExport } from './inputs/math-random-use';
import { checkNeeds, needsOf } from './inputs/needs';
import { inputsOf } from './inputs/portable-inputs';
import { checkUnedited, importExport, importsOf, isModuleExport } from './module-export';
import { addDataReadBy, dataReadBy, mayReadFiles, modulesMayReadFiles, noticingMemos } from './modules/data-reads';

// Threads share a constant's memory, and a function may write to what it captures, so each takes a copy.
const copyOf = <T>(value: T): T => copyElement(value as Element) as T;

interface Loaded {
  call: Callable;
  mathRandomUse: MathRandomUse;
  /** The files that it may remember. */
  reads: () => FileRead[];
}

async function instantiate(portable: PortableFunction): Promise<Loaded> {
  if ('inline' in portable) {
    const revived = reviveFunction(copyOf(portable.inline)) as Callable;
    const reads: FileRead[] = [];
    const call = mayReadFiles(portable.inline) ? noticingMemos(revived, (more) => reads.push(...more)) : revived;
    return { call, mathRandomUse: mathRandomUseOfCaptured(portable.inline), reads: () => reads };
  }
  const exported = await importExport(portable.module);
  const [args, graph] = [copyOf(portable.module.args), importsOf(portable.module)];
  const call: Callable = (...given) => exported(...given, ...args);
  // The module's other exports share what it remembers. Its list is emptied when one of them loads it again.
  const known = new Set(dataReadBy(graph));
  const learn = (): FileRead[] => [...dataReadBy(graph).reduce((all, read) => all.add(read), known)];
  const onReads = (reads: FileRead[]): void => {
    addDataReadBy(graph, reads);
    learn();
  };
  return {
    call: modulesMayReadFiles(graph) ? noticingMemos(call, onReads) : call,
    mathRandomUse: mathRandomUseOfExport(exported, graph),
    reads: learn,
  };
}

/** A function that has travelled. It refuses to run where its `needs` are not met. */
export function storedFunction(
  constant: Constant<PortableFunction>,
  importsModule: boolean,
  needs?: Needs,
): UserFunction {
  let loaded: Loaded | undefined;
  let refreshedFor: unknown;
  const checked = async (): Promise<PortableFunction> => {
    const portable = await constant.load();
    checkCode('inline' in portable ? 'inline' : 'modules');
    if (needs) checkNeeds(needs, () => inputsOf(portable));
    return portable;
  };
  const load = async (): Promise<Loaded> => (loaded ??= await instantiate(await checked()));
  return {
    importsModule,
    async load() {
      const { call, reads } = loaded ?? (await load());
      currentTrace()?.note(reads());
      return call;
    },
    refresh(iteration) {
      const portable = constant.atHand;
      if (!loaded || !portable || iteration === refreshedFor) return;
      if ('module' in portable && portable.module.digest === '' && !needs?.imports && !isMainThread)
        checkUnedited(portable.module);
      refreshedFor = iteration;
      if (firstChange(loaded.reads()) !== undefined) loaded = undefined;
    },
    portable: () => constant,
    identity: () => constant.id,
    hiddenInputs: async () => hiddenInputsOfPortable(inputsOf(await checked()), 'a function'),
    needs: () => needs,
    mathRandomUse: async () => (await load()).mathRandomUse,
  };
}

/** What has been found out about one function. */
interface Findings {
  sketch?: Sketch;
  identity?: string;
  portable?: Constant<PortableFunction>;
}

let findingsByFunction: Map<Callable, Findings> | undefined;

/** Captures each function at most once until `body` returns. It must run no user's code, so that no variable changes. */
export function capturingOnce<T>(body: () => T): T {
  const outer = findingsByFunction;
  findingsByFunction ??= new Map();
  try {
    return body();
  } finally {
    findingsByFunction = outer;
  }
}

function findingsOf(callable: Callable): Findings {
  const findings = findingsByFunction?.get(callable) ?? {};
  findingsByFunction?.set(callable, findings);
  return findings;
}

/** Whether a function may read what only this process has, though all that it captures can travel. */
const looksAround = ({ records }: CapturedFunction): boolean =>
  records.some((record) => record.kind === 'function' && /\b(globalThis|global|fromModule)\b/.test(record.source));

function inlineFunction(callable: Callable, subject: string): UserFunction {
  // A dataset that a function of flatMap() builds can reach no more than that function can.
  let mathRandomUse: MathRandomUse | undefined = cannotDraw() ? { possible: false } : undefined;
  const portable = (): Constant<PortableFunction> => {
    const found = findingsOf(callable);
    const { sketch } = found;
    return (found.portable ??= Constant.of({
      inline: copyOf(sketch?.whole ? sketch.captured : captureFunction(callable, subject)),
    }));
  };
  const sketch = (): Sketch => (findingsOf(callable).sketch ??= sketchFunction(callable));
  return {
    importsModule: false,
    given: callable,
    load: () => Promise.resolve(callable),
    portable,
    identity: () => (findingsOf(callable).identity ??= native.fingerprint({ inline: sketch().captured })),
    async hiddenInputs() {
      const { captured, whole } = sketch();
      // In the same way as a worker, so that the two share a cache.
      if (whole && !looksAround(captured)) return hiddenInputsOfPortable(inputsOf({ inline: captured }), subject);
      return hiddenInputsOfLive(callable, subject);
    },
    needs: () => needsOf(inputsOf(portable().atHand as PortableFunction)),
    mathRandomUse: () => Promise.resolve((mathRandomUse ??= mathRandomUseOf(callable))),
  };
}

/** `subject` names the argument, as in "the function of map()". */
export function userFunction(fn: unknown, subject: string): UserFunction {
  if (isModuleExport(fn)) {
    const portable = { module: fn.tensorfeedModule };
    return { ...storedFunction(Constant.of(portable), true), given: fn, needs: () => needsOf(inputsOf(portable)) };
  }
  if (typeof fn !== 'function') throw invalid('a function or fromModule(...)', subject, fn);
  return inlineFunction(fn as Callable, subject);
}
