import { declareTraits, type GraphNode, type NodeOf, type Op, type Traits, traitsOf } from '../../graph/node';
import type { Cut, Survey } from '../../sources/source';
import type { Block } from '../blocks/block';
import type { Around, Kernel, Planner, Run, Stage, StageBody, Step, Streamed } from './stage';

/** Gives each element of a block a small number. One that it fails on becomes a gap. */
export type Labeller = (block: Block, run: Run) => Promise<{ block: Block; labels: Uint32Array }>;

/** All that the planner knows of an operator. CONTRIBUTING.md shows one. */
export interface Operator<O extends Op = Op> extends Traits<O> {
  kernel?(node: NodeOf<O>, plan: Planner): Kernel;
  /** How it runs on these inputs. Without a stage from here, its kernel is a step on its input's stage. */
  plan?(node: NodeOf<O>, inputs: Stage[], tools: { plan: Planner; kernel: Kernel }): StageBody | undefined;
  /** Makes it a step that leaves the elements as they are, and changes how they are read. */
  around?(node: NodeOf<O>): Around;
  /** For such a step, if it reads under other keys. */
  keys?(node: NodeOf<O>): Step['keys'];
  /** For a step that filters. */
  holes?: Step['holes'];
  /** Whether a step may make elements many times larger. */
  grows?(node: NodeOf<O>): boolean;
  /** For an operator that needs to know something of each element, such as its length. */
  labeller?(node: NodeOf<O>): Labeller;
  /** For a source whose kernel decodes records: the stage that gives them undecoded. */
  undecoded?(node: NodeOf<O>): StageBody | undefined;
  /** For a source that streams files: how a shuffle that wants so many `places` in `roomBytes` would cut them. */
  survey?(node: NodeOf<O>, places: number, roomBytes: number): Survey | undefined;
  /** The stage whose units are those strips. It gives what the source's late steps start from. */
  strips?(node: NodeOf<O>, cut: Cut): Streamed;
  /** For one that moves elements: whether it moves holes as it does them. */
  movesHoles?(node: NodeOf<O>): boolean;
  /** For one that moves elements: whether it leaves most out, and whether earlier steps must stay before it. */
  leavesOut?(node: NodeOf<O>): boolean;
  pinsSteps?(node: NodeOf<O>): boolean;
  /** How many elements to make ahead, given how many of its input's. */
  ahead?(node: NodeOf<O>, ofInput: number): number;
}

export function defineOperator<O extends Op>(op: O, operator: Operator<NoInfer<O>>): void {
  declareTraits(op, operator);
}

export const operatorOf = (node: GraphNode): Operator => traitsOf(node);
