import type { UserFunction } from '../../graph/function-types';
import { type GraphNode, graphOf, type NodeOf } from '../../graph/node';
import { userFunction } from '../../graph/user-function';
import { Block, type Blocks } from '../blocks/block';
import { failureOf, type Gap } from '../blocks/gap';
import { expanding } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { breathe, cycleOf, type Kernel, type Planner, type Run, type Stage, type StageBody } from '../plan/stage';
import { mix } from '../random/keys';
import { anIterable, Invoker, iterate } from '../run/invoke';
import { openStage } from '../run/open';
import { readUnits } from '../run/read';
import { inFirstOrders } from '../shuffling/first-orders';

declare module '../../graph/node' {
  interface Operators {
    /** With `orders`, the datasets that `fn` returns shuffle as that version did. */
    flatMap: { args: { orders?: 1 }; fn: UserFunction };
  }
}

export function flatMapNode(input: GraphNode, fn: unknown): GraphNode {
  return { op: 'flatMap', inputs: [input], args: {}, fn: userFunction(fn, 'the function given to flatMap()') };
}

/** Children keep their parent's source position. Their passes tell them apart. */
export function asChildren(children: Block, parent: Block, at: number, firstChild: number): Block {
  const family = mix(parent.pass[at], -1);
  return children.withPositions({
    index: new Float64Array(children.length).fill(parent.index[at]),
    pass: children.pass.map((_, child) => mix(family, firstChild + child)),
  });
}

export function gapAt(parent: Block, at: number, gap: Gap): Block {
  return new Block([undefined], parent.slice(at, at + 1), [gap]);
}

/** A stage that replaces each element by any number. It can run on splits unless they are read in a cycle. */
export function flattening(node: GraphNode, input: Stage, expand: Kernel): StageBody {
  if (input.kind === 'gathered' || cycleOf(input)) return expanding(node, input, expand);
  return {
    kind: 'streamed',
    units: input.units,
    passUnits: input.passUnits,
    cardinality: input.cardinality === 0 ? 0 : null,
    read: (start, end, run) => expand([readUnits(input, start, end, run)], run),
  };
}

export function expanderOf(node: NodeOf<'flatMap'> | NodeOf<'interleave'>, plan: Planner): Kernel {
  const invoker = new Invoker(node, node.fn);

  const childrenOf = (result: unknown, index: number, pass: number, run: Run): Blocks => {
    const keys = { ...invoker.key.settle(run.keys), pass: mix(mix(pass, invoker.key.salt), index) };
    // A split is read again by offset after a failure, so what is inside one always keeps its order.
    const inner: Run = { host: run.host, signal: run.signal, keys, deterministic: true };
    const graph = graphOf(result);
    if (graph) return openStage(plan(node.args.orders ? inFirstOrders(graph) : graph), inner);
    return iterate(anIterable(result, 'a Dataset or an iterable'), inner, (error) => failureOf(node, index, error));
  };

  async function* expand(block: Block, run: Run): Blocks {
    const call = await invoker.bind(run);
    for (let at = 0; at < block.length; at++) {
      let gap = block.gaps?.[at];
      let children: Blocks | undefined;
      try {
        if (!gap) children = childrenOf(await call(block, at), block.index[at], block.pass[at], run);
      } catch (error) {
        gap = failureOf(node, block.index[at], error);
      }
      if (gap) yield gapAt(block, at, gap);
      let count = 0;
      for await (const part of children ?? []) {
        yield asChildren(part, block, at, count);
        count += part.length;
      }
      await breathe(run);
    }
  }

  return async function* ([blocks], run) {
    for await (const block of blocks) yield* expand(block, run);
  };
}

defineOperator('flatMap', {
  elements: 'expands',
  kernel: expanderOf,
  plan: (node, [input], { kernel }) => flattening(node, input, kernel),
});
