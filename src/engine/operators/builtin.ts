import { type BuiltinTree, isImageStep, stepsOf } from '../../graph/builtin';
import type { GraphNode, NodeOf } from '../../graph/node';
import { type Block, BLOCK_ROWS, type Blocks, rowsPerBlock } from '../blocks/block';
import { fieldOf, type Path, withFieldsOf } from '../builtins/fields';
import { passesOf } from '../builtins/passes';
import { stepKeysOf } from '../builtins/step-keys';
import { type Pass, Work } from '../builtins/work';
import { defineOperator } from '../plan/operator';
import { breathe, type Run } from '../plan/stage';

declare module '../../graph/node' {
  interface Operators {
    builtin: { args: { tree: BuiltinTree } };
  }
}

export function builtinNode(input: GraphNode, tree: BuiltinTree): GraphNode {
  return { op: 'builtin', inputs: [input], args: { tree } };
}

const grows = ({ args }: NodeOf<'builtin'>): boolean =>
  stepsOf(args.tree).some((step) => isImageStep(step) || step.name === 'oneHot');

/** Files can decode to any size, so the last few say little about the next. */
const MAX_DECODED_ROWS = 64;

function targetsOf(tree: BuiltinTree, path: Path = []): { path: Path; passes: Pass[] }[] {
  if ('steps' in tree) return [{ path, passes: passesOf(tree.steps) }];
  return tree.fields.flatMap(([name, inner]) => targetsOf(inner, [...path, name]));
}

/** Runs the built-ins of one map(). */
export class Builtins {
  /** Whether an element may become many times larger. */
  readonly grows: boolean;
  readonly #targets;
  readonly #paths: Path[];
  readonly #stepKeys;
  readonly #mostRows: number;
  /** How many elements gave about one block, the last time. */
  #rows = 1;

  constructor(private readonly node: NodeOf<'builtin'>) {
    const steps = stepsOf(node.args.tree);
    this.grows = grows(node);
    this.#targets = targetsOf(node.args.tree);
    this.#paths = this.#targets.map(({ path }) => path);
    this.#stepKeys = stepKeysOf(node);
    this.#mostRows = steps.some((step) => step.name === 'decodeImage') ? MAX_DECODED_ROWS : BLOCK_ROWS;
  }

  /** Gives a block's results in parts of about the usual size, each a multiple of `group` elements. */
  async *results(block: Block, run: Run, group = 1): Blocks {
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
  apply(block: Block, { keys }: Run): Block {
    const work = new Work(this.node, block, this.#stepKeys, keys);
    const fields = this.#targets.map(({ path, passes }) =>
      passes.reduce((field, pass) => pass(field, work), fieldOf(block, path, work)),
    );
    const result = withFieldsOf(block, this.#paths, fields, work);
    for (const field of work.spent) field.recycle();
    return result;
  }
}

defineOperator('builtin', {
  elements: 'one-to-one',
  name: () => 'map',
  grows,
  kernel(node) {
    const builtins = new Builtins(node);
    return async function* ([blocks], run) {
      for await (const block of blocks) yield* builtins.results(block, run);
    };
  },
});
