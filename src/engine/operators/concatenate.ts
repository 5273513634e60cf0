import type { GraphNode, NoArgs, NodeOf } from '../../graph/node';
import { firstWhere } from '../../util/search';
import { type Blocks, type Checkpoint, type Positions, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { changeBlocks } from '../blocks/streams';
import { Chain, type Link, linkOf, type Place } from '../plan/chain';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import type { Indexed, Run, Stage, StageBody } from '../plan/stage';
import { OperatorKey } from '../random/keys';
import { deferred } from '../references/reference-block';
import { openStage } from '../run/open';

declare module '../../graph/node' {
  interface Operators {
    concatenate: { args: NoArgs };
  }
}

export function concatenateNode(first: GraphNode, second: GraphNode): GraphNode {
  return { op: 'concatenate', inputs: [first, second], args: {} };
}

type State = [side: number, input: Checkpoint];

const FIRST: State = [0, START];

const linksByNode = new WeakMap<GraphNode, Link>();

/** An input of a chain, with the position at which it begins. */
interface Part extends Place {
  input: Indexed;
  start: number;
}

function partsOf(chain: Chain): Part[] {
  let end = 0;
  return chain.places().map((place) => {
    const [input, start] = [chain.inputAt(place) as Indexed, end];
    end += input.units;
    return { ...place, input, start };
  });
}

const partAt = (parts: Part[], position: number): Part =>
  parts[firstWhere(parts.length - 1, (at) => parts[at + 1].start > position)];

function gatherParts(chain: Chain, parts: Part[], { index, pass }: Positions, run: Run): Blocks {
  const owners = Array.from(index, (position) => partAt(parts, position));
  const places = new Map<Part, number[]>();
  for (const [at, part] of owners.entries()) {
    if (places.has(part)) places.get(part)?.push(at);
    else places.set(part, [at]);
  }
  const readers = new Map<Part, BlockReader>();
  for (const [part, own] of places) {
    const positions = { index: new Float64Array(own.length), pass: new Float64Array(own.length) };
    own.forEach((at, row) => {
      positions.index[row] = index[at] - part.start;
      positions.pass[row] = pass[at];
    });
    readers.set(part, new BlockReader(part.input.gather(positions, chain.runAt(part, run))));
  }
  return reading([...readers.values()], async function* () {
    for (let at = 0, sameUntil = 0; at < index.length;) {
      const part = owners[at];
      const reader = readers.get(part) as BlockReader;
      while (sameUntil < index.length && owners[sameUntil] === part) sameUntil++;
      await reader.fill();
      const block = reader.takeBuffered(Math.min(sameUntil - at, reader.run));
      at += block.length;
      yield chain.from(part, block);
    }
  });
}

/** A checkpoint holds one state for each call that the block would have climbed through, which is how states are saved. */
function checkpointOf({ links }: Chain, { depth, side }: Place, own: Checkpoint): Checkpoint {
  let checkpoint: Checkpoint = [[side, own] satisfies State, 0];
  for (let at = depth - 1; at >= 0; at--) checkpoint = [[links[at].inner?.side ?? 0, checkpoint] satisfies State, 0];
  return checkpoint;
}

async function* readInTurn(node: GraphNode, chain: Chain, run: Run, [side, from]: State): Blocks {
  for (let depth = 0; depth > 0 || side < 2;) {
    if (side === 2) side = (chain.links[--depth].inner?.side ?? 0) + 1;
    else if (side === chain.links[depth].inner?.side && from[1] === 0) {
      depth++;
      [side, from] = (from[0] as State | null) ?? FIRST;
    } else {
      const place = { depth, side };
      for await (const block of openStage(chain.inputAt(place), chain.runAt(place, run), from)) {
        const own = run.holders ? deferred(node, [block], run, { detail: [depth, side] }) : chain.from(place, block);
        yield own.withCheckpoint(checkpointOf(chain, place, block.checkpoint));
      }
      [side, from] = [side + 1, START];
    }
  }
}

function plan(node: NodeOf<'concatenate'>, inputs: Stage[]): StageBody {
  const [first, second] = inputs;
  /** Only the outermost call is read, so the others never list their chains. */
  const chainAs = (kind: Stage['kind']): (() => Chain) => {
    const nested = inputs.map((input) => (input.kind === kind ? linksByNode.get(input.node) : undefined));
    const link = linkOf(new OperatorKey(node), inputs, nested);
    linksByNode.set(node, link);
    let chain: Chain | undefined;
    return () => (chain ??= new Chain(link));
  };
  const counts = [first.cardinality, second.cardinality];
  const cardinality = counts.includes(Infinity)
    ? Infinity
    : first.cardinality === null || second.cardinality === null
      ? null
      : first.cardinality + second.cardinality;

  if (first.kind === 'indexed' && second.kind === 'indexed' && (first.passUnits ?? second.passUnits) === undefined) {
    const chain = chainAs('indexed');
    let parts: Part[] | undefined;
    return {
      kind: 'indexed',
      sparse: first.sparse || second.sparse,
      cardinality,
      units: first.units + second.units,
      gather: (positions, run) => gatherParts(chain(), (parts ??= partsOf(chain())), positions, run),
    };
  }
  const chain = chainAs('gathered');
  return gathered<State>(cardinality, FIRST, (run, state) => readInTurn(node, chain(), run, state));
}

defineOperator('concatenate', {
  elements: 'mixes',
  kernel(node) {
    let chain: Chain | undefined;
    return ([blocks], _run, detail) => {
      const [depth, side] = detail as number[];
      const [own, place] = [(chain ??= new Chain(linksByNode.get(node) as Link)), { depth, side }];
      return changeBlocks(blocks, (block) => own.from(place, block));
    };
  },
  plan,
});
