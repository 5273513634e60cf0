import {
  type BuiltinStep,
  type BuiltinTree,
  isImageStep,
  isMixStep,
  type MixStep,
  type StepOf,
  stepsOf,
  type Vocabulary,
} from '../../graph/builtin';
import { keyOf } from '../../graph/condition';
import { Constant } from '../../graph/constant';
import type { GraphNode, NodeOf } from '../../graph/node';
import { type Block, BLOCK_ROWS, type Blocks, rowsPerBlock } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { fieldOf, type Path, withFieldsOf } from '../builtins/fields';
import type { Ids } from '../builtins/lookup';
import { withMix } from '../builtins/augmentations/mix';
import { Tokenizer } from '../builtins/tokenize';
import { passesOf } from '../builtins/passes';
import { type StackAt, withStacks } from '../builtins/stack';
import { stepKeysOf } from '../builtins/step-keys';
import { type Pass, Work } from '../builtins/work';
import { defineOperator } from '../plan/operator';
import { breathe, type Run } from '../plan/stage';

/** What may be far too large for a manifest: the vocabulary of a lookup, or a tokenizer's definition. */
type Bulk = Vocabulary | string;

declare module '../../graph/node' {
  interface Operators {
    builtin: { args: { tree: BuiltinTree }; data?: Constant<Bulk[]> };
  }
}

export function builtinNode(input: GraphNode, tree: BuiltinTree): GraphNode {
  const tables: Bulk[] = [];
  for (const step of stepsOf(tree)) {
    if (step.name === 'lookup' && step.vocabulary) {
      step.table = tables.push(step.vocabulary) - 1;
      delete step.vocabulary;
    } else if (step.name === 'tokenize' && step.definition) {
      step.table = tables.push(step.definition) - 1;
      delete step.definition;
    }
  }
  return {
    op: 'builtin',
    inputs: [input],
    args: { tree },
    ...(tables.length > 0 && { data: Constant.of(tables) }),
  };
}

const grows = ({ args }: NodeOf<'builtin'>): boolean =>
  stepsOf(args.tree).some((step) => isImageStep(step) || step.name === 'oneHot');

/** Files can decode to any size, so the last few say little about the next. */
const MAX_DECODED_ROWS = 64;

export function targetsOf(tree: BuiltinTree, path: Path = []): { path: Path; steps: BuiltinStep[] }[] {
  if ('steps' in tree) return [{ path, steps: tree.steps }];
  return tree.fields.flatMap(([name, inner]) => targetsOf(inner, [...path, name]));
}

/** Loading one takes far longer than a split does. */
const tokenizersByStep = new WeakMap<BuiltinStep, Tokenizer>();

/** Runs the built-ins of one map(). */
export class Builtins {
  /** Whether an element may become many times larger. */
  readonly grows: boolean;
  readonly #stacks: StackAt[];
  readonly #mixes: MixStep[];
  readonly #texts: { path: Path; step: StepOf<'tokenize'> }[];
  readonly #targets: { path: Path; passes: Pass[]; takesLists: boolean }[];
  #ids: Ids | undefined;
  readonly #paths: Path[];
  readonly #stepKeys;
  readonly #mostRows: number;
  /** How many elements gave about one block, the last time. */
  #rows = 1;

  constructor(private readonly node: NodeOf<'builtin'>) {
    const steps = stepsOf(node.args.tree);
    this.grows = grows(node);
    const targets = targetsOf(node.args.tree);
    this.#stacks = targets.flatMap(({ path, steps: [step] }) => (step.name === 'stack' ? [{ path, step }] : []));
    this.#mixes = steps.filter(isMixStep);
    this.#texts = targets.flatMap(({ path, steps: [step] }) => (step.name === 'tokenize' ? [{ path, step }] : []));
    this.#targets = targets.flatMap(({ path, steps: own }) => {
      const rest = own.filter((step) => step.name !== 'stack' && step.name !== 'tokenize' && !isMixStep(step));
      return rest.length > 0
        ? [{ path, passes: passesOf(rest, () => this.#ids ?? []), takesLists: rest[0].name === 'lookup' }]
        : [];
    });
    this.#paths = this.#targets.map(({ path }) => path);
    this.#stepKeys = stepKeysOf(node);
    this.#mostRows = steps.some((step) => step.name === 'decodeImage') ? MAX_DECODED_ROWS : BLOCK_ROWS;
  }

  /** Gives a block's results in parts of about the usual size, each a multiple of `group` elements. */
  async *results(given: Block, run: Run, group = 1): Blocks {
    const tables = this.node.data && (await this.node.data.load());
    this.#ids ??= tables?.map(
      (words) => new Map(typeof words === 'string' ? [] : words.map((word, id) => [keyOf(word), id])),
    );
    const block = tables && this.#texts.length > 0 ? await this.#tokenized(given, tables, run) : given;
    if (!this.grows) return yield this.apply(block, run);
    for (let at = 0; at < block.length;) {
      const end = Math.min(block.length, at + Math.max(1, Math.floor(this.#rows / group)) * group);
      const result = this.apply(block.slice(at, end), run);
      this.#rows = Math.min(rowsPerBlock(result.bytes / result.length), 2 * this.#rows, this.#mostRows);
      at = end;
      yield result;
      await breathe(run);
    }
  }

  /** Gives all of a block's results at once. */
  apply(given: Block, { keys }: Run): Block {
    const work = new Work(this.node, given, this.#stepKeys, keys);
    if (this.#mixes.length > 0)
      return work.finish(this.#mixes.reduce((batch, step) => withMix(batch, step, work), given));
    const block = this.#stacks.length > 0 ? withStacks(given, this.#stacks, work) : given;
    if (this.#targets.length === 0) return block;
    const fields = this.#targets.map(({ path, passes, takesLists }) =>
      passes.reduce((field, pass) => pass(field, work), fieldOf(block, path, work, takesLists)),
    );
    return work.finish(withFieldsOf(block, this.#paths, fields, work));
  }

  async #tokenized(block: Block, tables: Bulk[], { keys }: Run): Promise<Block> {
    const [work, fields] = [new Work(this.node, block, this.#stepKeys, keys), [] as Block[]];
    for (const { path, step } of this.#texts) {
      const tokenizer = tokenizersByStep.get(step) ?? new Tokenizer(tables[step.table ?? 0] as string, step);
      tokenizersByStep.set(step, tokenizer);
      fields.push(await tokenizer.encode(fieldOf(block, path, work), work));
    }
    return withFieldsOf(
      block,
      this.#texts.map(({ path }) => path),
      fields,
      work,
    );
  }
}

/** Given all of a batch's members at once, built-ins write straight into the batch. */
function inWholeBatches(builtins: Builtins, blocks: Blocks, run: Run, size: number): Blocks {
  const reader = new BlockReader(blocks);
  return reading([reader], async function* () {
    while (await reader.fill()) {
      const members = await reader.take(size * Math.max(1, Math.floor(reader.run / size)));
      yield* builtins.results(members as Block, run, size);
    }
  });
}

defineOperator('builtin', {
  elements: 'one-to-one',
  name: () => 'map',
  grows,
  kernel(node) {
    const builtins = new Builtins(node);
    return async function* ([blocks], run) {
      if (builtins.grows && run.batched?.node === node) yield* inWholeBatches(builtins, blocks, run, run.batched.size);
      else for await (const block of blocks) yield* builtins.results(block, run);
    };
  },
});
