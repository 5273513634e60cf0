import type { NDArray } from '../../element/ndarray';
import type { Element } from '../../element/types';
import { invalid, refuse } from '../../errors';
import type { GraphNode, NodeOf } from '../../graph/node';
import {
  aFiniteNumber,
  aName,
  anything,
  checkOptions,
  integerIn,
  isPlainObject,
  listOf,
  oneOf,
} from '../../util/checks';
import { firstWhere } from '../../util/search';
import { Block, type Blocks, type Checkpoint, rowsPerBlock, START } from '../blocks/block';
import { failureOf, type Gap } from '../blocks/gap';
import { streamOf } from '../blocks/streams';
import { BestFitting, Concatenating, type Row } from '../packing/packers';
import { type PackArgs, RowMaker, tokensOf } from '../packing/rows';
import { gathered } from '../plan/compose';
import { defineOperator, type Labeller } from '../plan/operator';
import { breathe, type Kernel, type Run, type Stage } from '../plan/stage';
import { mix } from '../random/keys';
import { choicesIn, detailOf } from '../references/recipe';
import { type Choice, deferred } from '../references/reference-block';
import { labelled } from '../run/labelled';

export interface PackOptions<Field extends string = string> {
  /** The lists to pack, which have one length in each document. Default: ['tokens']. */
  fields?: readonly Field[];
  /** Added after each document. One number is for the first field, and the others get their `padValue` there. */
  separator?: number | Partial<Record<NoInfer<Field>, number>>;
  /** 'concat' fills each row and cuts documents. 'bestFit' cuts only those longer than a row, and pads. Default: 'concat'. */
  mode?: 'concat' | 'bestFit';
  /** For all fields, or for each. Default: 0. */
  padValue?: number | Partial<Record<NoInfer<Field>, number>>;
}

/** `segmentIds` count a row's documents from 1, and are 0 for padding. `positions` count from 0 in each. */
export type Packed<Field extends string> = Record<Field, NDArray> &
  Record<'segmentIds' | 'positions', NDArray<'int32'>>;

declare module '../../graph/node' {
  interface Operators {
    pack: { args: PackArgs };
  }
}

type Node = NodeOf<'pack'>;

const MAX_LENGTH = 1 << 24;
/** The label of a document that has failed. Any other is its number of tokens. */
const FAILED = 2 ** 32 - 1;

export function packNode(input: GraphNode, size: unknown, options: unknown): GraphNode {
  const length = integerIn(1, MAX_LENGTH)(size, 'the length of pack()');
  const checks = { fields: listOf(aName), separator: anything, mode: oneOf(['concat', 'bestFit']), padValue: anything };
  const { fields = ['tokens'], separator, mode = 'concat', padValue = 0 } = checkOptions(options, 'pack()', checks);
  if (fields.length === 0 || new Set([...fields, 'segmentIds', 'positions']).size !== fields.length + 2)
    throw invalid('distinct names, other than segmentIds and positions,', 'option "fields" of pack()', fields);

  /** `otherwise` has the values of the fields that are given none. */
  const byField = (option: string, given: Record<string, unknown>, otherwise: number[]): number[] => {
    const stray = Object.keys(given).find((name) => !fields.includes(name));
    if (stray !== undefined)
      refuse(`Option "${option}" of pack() names "${stray}", but its fields are ${fields.join(', ')}`);
    return fields.map((name, at) => {
      const value = Object.hasOwn(given, name) ? given[name] : otherwise[at];
      return aFiniteNumber(typeof value === 'bigint' ? Number(value) : value, `option "${option}" of pack()`);
    });
  };
  const everywhere = (value: unknown): Record<string, unknown> =>
    Object.fromEntries(fields.map((name) => [name, value]));
  const padValues = byField(
    'padValue',
    isPlainObject(padValue) ? padValue : everywhere(padValue),
    fields.map(() => 0),
  );
  const separators =
    separator === undefined
      ? undefined
      : byField('separator', isPlainObject(separator) ? separator : { [fields[0]]: separator }, padValues);
  return { op: 'pack', inputs: [input], args: { length, mode, fields, separators, padValues } };
}

function labeller(node: Node): Labeller {
  return (block) => {
    const gaps: (Gap | undefined)[] = [...(block.gaps ?? [])];
    const labels = Uint32Array.from(block.views(), (document, at) => {
      try {
        if (!gaps[at]) return tokensOf(document, node.args);
      } catch (error) {
        gaps[at] = failureOf(node, block.index[at], error);
      }
      return FAILED;
    });
    return Promise.resolve({ block: gaps.some(Boolean) ? block.withGaps(gaps) : block, labels });
  };
}

/** The note of each choice is how many tokens to skip. */
function kernel(node: Node): Kernel {
  const maker = new RowMaker(node.args);
  const step = rowsPerBlock(4 * node.args.length * (node.args.fields.length + 2));
  return async function* ([blocks], run, detail) {
    const [documents, indices, passes] = [[] as Element[], [] as number[], [] as number[]];
    for await (const block of blocks) {
      block.views().forEach((document, at) => {
        documents.push(document);
        indices.push(block.index[at]);
        passes.push(block.pass[at]);
      });
    }
    const choices = choicesIn(detail as number[]);
    for (let first = 0; first < choices.length; first += step) {
      const [some, gaps] = [choices.slice(first, first + step), [] as Gap[]];
      const index = Float64Array.from(some, ({ rows }) => indices[rows[0]]);
      const pass = Float64Array.from(some, ({ rows, note }) => mix(passes[rows[0]], note));
      const packed = some.map(({ rows, note }, at) => {
        try {
          return maker.make(
            rows.map((row) => documents[row]),
            note,
          );
        } catch (error) {
          gaps[at] = failureOf(node, index[at], error);
          return undefined;
        }
      });
      yield new Block(packed, { index, pass }, gaps.length > 0 ? gaps : undefined);
      await breathe(run);
    }
  };
}

/** The blocks of the input from the first document that waits. */
class Documents {
  #parts: { first: number; block: Block }[] = [];

  add(first: number, block: Block): void {
    this.#parts.push({ first, block });
  }

  checkpointOf(document: number): Checkpoint {
    const { first, block } = this.#parts[this.#partOf(document)];
    return block.checkpointAt(document - first);
  }

  /** The documents from the first that these rows use to the last, and each row's among them. */
  gather(rows: Row[]): { members: Block; choices: Choice[] } {
    const used = rows.flatMap(({ documents }) => documents);
    const [start, end] = [used.reduce((a, b) => Math.min(a, b)), used.reduce((a, b) => Math.max(a, b)) + 1];
    const parts = this.#parts
      .slice(this.#partOf(start), this.#partOf(end - 1) + 1)
      .map(({ first, block }) => block.slice(Math.max(0, start - first), Math.min(block.length, end - first)));
    const choices = rows.map(({ documents, skip }) => ({
      rows: documents.map((document) => document - start),
      note: skip,
    }));
    return { members: Block.concat(parts), choices };
  }

  dropBefore(document: number): void {
    this.#parts = this.#parts.flatMap(({ first, block }) => {
      const count = Math.min(block.length, Math.max(0, document - first));
      if (count > 0) block.slice(0, count).drop();
      return count === block.length ? [] : [{ first: first + count, block: block.slice(count) }];
    });
  }

  #partOf(document: number): number {
    return firstWhere(this.#parts.length - 1, (at) => this.#parts[at + 1].first > document);
  }
}

/**
 * The place and number of the first document that waits, and how many of its tokens are in rows. Those before `seen`
 * complete no row, and their failures have been given.
 */
type State = [input: Checkpoint, number: number, skip: number, seen: number];

async function* readRows(node: Node, input: Stage, make: Kernel, run: Run, [from, start, skip, seen]: State): Blocks {
  const { length, mode } = node.args;
  const packer = mode === 'concat' ? new Concatenating(length, skip) : new BestFitting(length);
  const documents = new Documents();
  let [number, state, given] = [start, [from, start, skip, seen] as State, 0];

  async function* give(rows: Row[]): Blocks {
    if (rows.length === 0) return;
    const { members, choices } = documents.gather(rows.splice(0));
    const made = run.holders
      ? streamOf(deferred(node, [members], run, { choices }))
      : make([streamOf(members)], run, detailOf(choices));
    for await (const block of made) {
      block.keep();
      yield block.withCheckpoint([state, (given += block.length) - block.length]);
    }
  }
  const settle = (next: Checkpoint): void => {
    const { first = number } = packer;
    documents.dropBefore(first);
    state = [first < number ? documents.checkpointOf(first) : next, first, packer.skip, Math.max(seen, number)];
    given = 0;
  };

  try {
    for await (const { block, labels } of labelled(
      node,
      input,
      labeller(node),
      { ...run, together: undefined },
      from,
      start,
    )) {
      const rows: Row[] = [];
      // With nothing waiting, this block's own checkpoint is the nearer one.
      if (packer.first === undefined) settle(block.checkpoint);
      documents.add(number, block);
      for (let at = 0; at < block.length; at++, number++) {
        if (labels[at] !== FAILED && labels[at] > 0) packer.add(number, labels[at], rows);
        if (labels[at] !== FAILED || number < seen) continue;
        yield* give(rows);
        const failure = block.select(Float64Array.of(at));
        failure.keep();
        yield failure.withCheckpoint([state, given++]);
      }
      yield* give(rows);
      settle(block.checkpointAt(block.length));
    }
    const rows: Row[] = [];
    packer.end(rows);
    yield* give(rows);
  } finally {
    documents.dropBefore(Infinity);
  }
}

defineOperator('pack', {
  elements: 'groups',
  labeller,
  kernel,
  plan(node, [input], tools) {
    const cardinality = input.cardinality === 0 || input.cardinality === Infinity ? input.cardinality : null;
    return gathered<State>(cardinality, [START, 0, 0, 0], (run, state) =>
      readRows(node, input, tools.kernel, run, state),
    );
  },
});
