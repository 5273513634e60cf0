// What a pipeline's operators say about the meaning of its fields.
import { classNamesByNode } from '../../dataset/nodes/file-nodes';
import { Tokenizer } from '../../engine/builtins/tokenize';
import { targetsOf } from '../../engine/operators/builtin';
import { invalid } from '../../errors';
import type { StepOf, Vocabulary } from '../../graph/builtin';
import type { GraphNode } from '../../graph/node';
import { nodesOf } from '../../graph/walk';

export interface Classes {
  names: readonly string[];
  /** Where the names come from, for the page. */
  origin: string;
}

/** Each list has the last step first, with the field that it ran on. A later function may have renamed that. */
export interface Hints {
  classes?: Classes;
  normalizations: { field: string; step: StepOf<'normalize'> }[];
  vocabularies: { field: string; words: Vocabulary }[];
  tokenizers: { field: string; load(): Tokenizer }[];
}

function classesOf(nodes: GraphNode[], exported: unknown): Classes | undefined {
  if (exported !== undefined) {
    if (Array.isArray(exported) && exported.every((name) => typeof name === 'string'))
      return { names: exported, origin: "the module's classNames" };
    throw invalid('a list of strings', 'the export "classNames"', exported);
  }
  const lists = nodes.map((node) => classNamesByNode.get(node)).filter((names) => names !== undefined);
  // With several lists, a label could be a place in any of them.
  if (new Set(lists.map((names) => JSON.stringify(names))).size !== 1) return undefined;
  const hasFunction = nodes.some(({ op }) => ['map', 'mapTensors', 'flatMap', 'interleave'].includes(op));
  return {
    names: lists[0],
    origin: `imageFolder()${hasFunction ? ", if the pipeline's functions keep its numbers" : ''}`,
  };
}

/** `exported` is the module's `classNames`. */
export async function hintsOf(root: GraphNode, exported: unknown): Promise<Hints> {
  const nodes = nodesOf(root);
  const hints: Hints = { classes: classesOf(nodes, exported), normalizations: [], vocabularies: [], tokenizers: [] };
  for (const node of nodes) {
    if (node.op !== 'builtin') continue;
    const tables = (await node.data?.load()) ?? [];
    for (const { path, steps } of targetsOf(node.args.tree)) {
      const field = path.join('.');
      for (const step of steps) {
        if (step.name === 'normalize') hints.normalizations.unshift({ field, step });
        else if (step.name === 'lookup')
          hints.vocabularies.unshift({ field, words: tables[step.table ?? 0] as Vocabulary });
        else if (step.name === 'tokenize')
          hints.tokenizers.unshift({ field, load: () => new Tokenizer(tables[step.table ?? 0] as string, step) });
      }
    }
  }
  return hints;
}
