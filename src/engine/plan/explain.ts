import { type GraphNode, nameOf } from '../../graph/node';
import { isService } from '../../graph/walk';
import { plan } from './plan';
import { isDense } from './stage';

type Placement = 'local' | 'splits' | 'tasks';

function argumentsOf(node: GraphNode): string {
  const shown = (value: unknown): string => {
    const text = JSON.stringify(value);
    return text.length > 60 ? `${text.slice(0, 60)}…` : text;
  };
  const given = Object.entries(node.args as object).filter(([, value]) => value !== undefined && value !== false);
  return given.map(([name, value]) => `${name}: ${shown(value)}`).join(', ');
}

function linesOf(node: GraphNode, placement: Placement, depth: number): string[][] {
  let before = placement;
  if (isService(node) && placement === 'local')
    before = node.args.processingMode === 'distributed_epoch' ? 'splits' : 'tasks';
  const stage = plan(node);
  const gathered = stage.kind === 'gathered';
  const place = placement === 'tasks' || (placement === 'splits' && !gathered) ? 'workers' : 'reader';
  return [
    ...node.inputs.flatMap((input) => linesOf(input, before, depth + (node.inputs.length > 1 ? 1 : 0))),
    [
      isDense(stage) ? 'indexed' : gathered ? 'gathered' : 'streamed',
      place,
      stage.cardinality === Infinity ? 'infinite' : String(stage.cardinality ?? 'unknown'),
      `${'  '.repeat(depth)}${nameOf(node)}(${argumentsOf(node)})`,
    ],
  ];
}

/** A table with a line for each operator: its stage, where it runs, and how many elements it gives. */
export function explain(root: GraphNode): string {
  const lines = [['stage', 'runs on', 'elements', 'operator'], ...linesOf(root, 'local', 0)];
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
