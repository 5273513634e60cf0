import { type GraphNode, nameOf } from '../../graph/node';
import { isService } from '../../graph/walk';
import { sentBy } from './late-widening';
import { plan } from './plan';
import { Widening } from './widening';

const READER = 'reader';
/** What the planner has added to a user's arguments. */
const DECIDED = ['strips', 'spread'];

function argumentsOf(node: GraphNode): string {
  const shown = (value: unknown): string => {
    const text = JSON.stringify(value);
    return text.length > 60 ? `${text.slice(0, 60)}…` : text;
  };
  const given = Object.entries(node.args as object).filter(
    ([name, value]) => value !== undefined && value !== false && !DECIDED.includes(name),
  );
  return given.map(([name, value]) => `${name}: ${shown(value)}`).join(', ');
}

/** `widened` is the map that the reader may run in the workers' place. */
function linesOf(node: GraphNode, place: string, depth: number, widened?: GraphNode): string[][] {
  const sends = isService(node) && place === READER;
  const splits = sends && node.op === 'distribute' && node.args.processingMode === 'distributed_epoch';
  const inputs = splits ? [sentBy(node)] : node.inputs;
  const last = splits ? Widening.of(plan(inputs[0]))?.node : widened;
  const { cardinality } = plan(node);
  return [
    ...inputs.flatMap((input) =>
      linesOf(input, sends ? 'workers' : place, depth + (node.inputs.length > 1 ? 1 : 0), last),
    ),
    [
      node === widened ? 'reader if it widens' : place,
      cardinality === Infinity ? 'infinite' : String(cardinality ?? 'unknown'),
      `${'  '.repeat(depth)}${nameOf(node)}(${argumentsOf(node)})`,
    ],
  ];
}

/** A table with a line for each operator: where it runs, and how many elements it gives. */
export function explain(root: GraphNode): string {
  const lines = [['runs on', 'elements', 'operator'], ...linesOf(root, READER, 0)];
  const widths = lines[0].map((_, column) => Math.max(...lines.map((line) => line[column].length)));
  return lines
    .map((line) =>
      line
        .map((cell, column) => cell.padEnd(widths[column]))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}
