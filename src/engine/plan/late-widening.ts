import { bytesPerValue, type RealDType } from '../../element/dtype';
import {
  type BuiltinStep,
  type BuiltinTree,
  isAugmentStep,
  isGeometryStep,
  isResize,
  isValueStep,
} from '../../graph/builtin';
import { type GraphNode, type NodeOf, traitsOf } from '../../graph/node';
import { conversionsOf } from '../builtins/values';

/** What is certain of the images that some steps give. No channels stands for any number. */
interface Form {
  dtype?: RealDType;
  channels: number;
}

function formAfter({ dtype, channels }: Form, step: BuiltinStep): Form {
  if (step.name === 'decodeImage') return { dtype: step.dtype, channels: step.palette ? 1 : step.channels };
  if (step.name === 'grayscale') return { dtype, channels: step.channels };
  if (isResize(step)) return { dtype: step.dtype ?? (step.method === 'nearest' ? dtype : 'float32'), channels };
  return isGeometryStep(step) || isAugmentStep(step) ? { dtype, channels } : { channels: 0 };
}

/** How many of the steps come before last ones that widen. Those must be unable to fail, as an error has its place. */
function countNarrow(steps: BuiltinStep[]): number {
  const count = steps.findLastIndex((step) => !isValueStep(step)) + 1;
  const { dtype, channels } = steps.slice(0, count).reduce(formAfter, { channels: 0 });
  const last = steps.slice(count).filter(isValueStep);
  const fits = last.every((step) => step.name !== 'normalize' || [1, channels].includes(step.mean.length));
  if (!dtype || !fits) return steps.length;
  const to = conversionsOf(last, dtype, [channels]).at(-1)?.to ?? dtype;
  return bytesPerValue(to) >= 2 * bytesPerValue(dtype) ? count : steps.length;
}

function divide(tree: BuiltinTree): { narrow: BuiltinTree; wide?: BuiltinTree } {
  if ('steps' in tree) {
    const count = countNarrow(tree.steps);
    if (count === tree.steps.length) return { narrow: tree };
    return { narrow: { steps: tree.steps.slice(0, count) }, wide: { steps: tree.steps.slice(count) } };
  }
  const parts = tree.fields.map(([name, inner]) => ({ name, ...divide(inner) }));
  const fields = parts.flatMap(({ name, wide }): [string, BuiltinTree][] => (wide ? [[name, wide]] : []));
  return {
    narrow: { fields: parts.map(({ name, narrow }) => [name, narrow]) },
    wide: fields.length > 0 ? { fields } : undefined,
  };
}

function ignoresValues(node: GraphNode): boolean {
  if (node.op === 'batch') return node.args.padding === undefined;
  return ['ignoreErrors', 'prefetch', 'options'].includes(node.op) || traitsOf(node).elements === 'moves';
}

const originals = new WeakMap<GraphNode, GraphNode>();
const movedByRoot = new WeakMap<GraphNode, GraphNode>();

/** The user's node that a node of `sentBy` does all or part of. */
export const originalOf = (node: GraphNode): GraphNode => originals.get(node) ?? node;

function standIn(original: GraphNode, node: GraphNode): GraphNode {
  originals.set(node, original);
  return node;
}

function moved(root: GraphNode): GraphNode {
  const passed: GraphNode[] = [];
  let map = root;
  for (; ignoresValues(map); [map] = map.inputs) passed.push(map);
  if (map.op !== 'builtin') return root;
  const { narrow, wide } = divide(map.args.tree);
  if (!wide) return root;
  const input = passed.reduceRight(
    (before, node) => standIn(node, { ...node, inputs: [before] }),
    standIn(map, { ...map, args: { tree: narrow } }),
  );
  return standIn(map, { op: 'builtin', inputs: [input], args: { tree: wide } } satisfies NodeOf<'builtin'>);
}

/**
 * A pipeline of the same elements and checkpoints, in which the casts and scaling that end the last map of images are
 * a map of their own, after any `batch`. Workers then hold and copy narrow images, and the reader can widen them.
 */
function withLateWidening(root: GraphNode): GraphNode {
  const result = movedByRoot.get(root) ?? moved(root);
  movedByRoot.set(root, result);
  return result;
}

/** The pipeline that a `distribute` gives to its service. Only the reader of a distributed epoch widens. */
export function sentBy({ args, inputs: [input] }: NodeOf<'distribute'>): GraphNode {
  return args.processingMode === 'distributed_epoch' && args.numConsumers === undefined
    ? withLateWidening(input)
    : input;
}
