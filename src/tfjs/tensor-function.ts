import { snapshot } from '../element/snapshot';
import type { Element } from '../element/types';
import { FeedError, messageOf } from '../errors';
import { aFunction, aName, type Check } from '../util/checks';
import { type FileRead, firstChange, noteReads, withReads } from '../util/files/trace';
import { findModel, loadModel } from './models';
import type { Runtime, Tensor } from './runtime';
import { readBack, toTensors } from './tensors';
import { disposeAll, tracking } from './tracking';

/** Naming tfjs's types would make it a required dependency. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type FromTfjs = any;

/** What a function of `mapTensors` gets, beside what any function does. */
export interface TensorTools {
  /** tfjs, on the best backend where the function runs. */
  tf: FromTfjs;
  /** A layers model, a graph model or a SavedModel, by its folder or main file. Each thread loads it once. */
  loadModel: (path: string | URL) => Promise<FromTfjs>;
  /** What `make` gave when this thread first asked for `name`. Its tensors stay. */
  once: <T>(name: string, make: () => T | PromiseLike<T>) => Promise<T>;
}

interface Kept {
  version: string;
  value: Promise<unknown>;
  tensors: Tensor[];
  /** The files that it was made from. */
  reads: FileRead[];
}

function discard({ value, tensors }: Kept): void {
  const dispose = (made: unknown): void => (made as Partial<Tensor> | null | undefined)?.dispose?.();
  // The function may have disposed it already.
  void value
    .then(dispose)
    .catch(() => undefined)
    .finally(() => disposeAll(tensors));
}

async function keep(
  { tf, linked }: Runtime,
  all: Map<string, Kept>,
  key: string,
  version: string,
  make: () => unknown,
): Promise<unknown> {
  let kept = all.get(key);
  if (kept?.version !== version) {
    if (kept) discard(kept);
    const [tensors, reads]: [Tensor[], FileRead[]] = [[], []];
    const made = withReads(reads, () => tracking(tf, tensors, make)).finally(() => linked?.share(tensors));
    const value = made.catch((cause: unknown) => {
      all.delete(key);
      disposeAll(tensors);
      // It is no fault of the element, so ignoreErrors() must not drop it.
      throw new FeedError('UNAVAILABLE', messageOf(cause), { cause });
    });
    all.set(key, (kept = { version, value, tensors, reads }));
  }
  const value = await kept.value;
  noteReads(kept.reads);
  return value;
}

function discardOutdated(all: Map<string, Kept>): void {
  for (const [key, kept] of all) {
    if (firstChange(kept.reads) === undefined) continue;
    all.delete(key);
    discard(kept);
  }
}

const models = new Map<string, Kept>();
const forgotten = new FinalizationRegistry<Map<string, Kept>>((kept) => kept.forEach(discard));

/** Runs one operator's function on tensors, and keeps what `once` made for as long as the operator lasts. */
export class TensorFunction {
  readonly #kept = new Map<string, Kept>();
  readonly #tools: TensorTools;

  /** `aPath` checks what a function gives `loadModel`. */
  constructor(
    private readonly runtime: Runtime,
    aPath: Check<string>,
  ) {
    const { tf } = runtime;
    forgotten.register(this, this.#kept);
    this.#tools = {
      tf,
      loadModel: async (path) => {
        const { file, version } = findModel(aPath(path, 'the path of loadModel()'));
        return keep(runtime, models, file, version, () => loadModel(tf, file));
      },
      once: async <T>(name: string, make: () => T | PromiseLike<T>) =>
        keep(runtime, this.#kept, aName(name, 'the name of once()'), '', aFunction(make, 'once()')) as Promise<T>,
    };
  }

  /** Lets go of the models, and the results of `once`, whose files have changed. */
  refresh(): void {
    discardOutdated(models);
    discardOutdated(this.#kept);
  }

  async call(fn: (tensors: unknown, context: object) => unknown, element: Element, context: object): Promise<Element> {
    const { tf, linked } = this.runtime;
    const made: Tensor[] = [];
    // tfjs-node selects itself when a function imports it.
    linked?.select();
    try {
      return await tracking(tf, made, async () => {
        const result = await fn(toTensors(tf, element, true), { ...context, ...this.#tools });
        return linked ? readBack(result) : snapshot(result);
      });
    } finally {
      disposeAll(made);
    }
  }
}
