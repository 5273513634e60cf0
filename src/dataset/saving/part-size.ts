import { savesByUnits } from '../../engine/operators/save';
import { plan } from '../../engine/plan/plan';
import { attachmentsOf, type GraphNode } from '../../graph/node';

/** A part that is cut from a stream waits whole on the workers first, so it is smaller. */
const PART_BYTES = { byUnits: 128 << 20, byElements: 32 << 20 };
const MOST_PART_ROWS = 1 << 20;
/** So that a small save keeps several workers busy, and loses little to an interruption. */
const LEAST_PARTS = 32;
const LEAST_PART_ROWS = 64;

/** About how many bytes of files lie behind one element. Workers may hold those in its place. */
function inputBytesOf(node: GraphNode): number {
  if (node.op === 'imageFolder') return node.args.meanBytes;
  if (node.inputs.length > 0)
    return (node.op === 'batch' ? node.args.size : 1) * Math.max(...node.inputs.map(inputBytesOf));
  const stage = plan(node);
  const rows = stage.cardinality ?? (stage.kind === 'streamed' ? stage.units * (stage.rowsPerUnit ?? 1) : 1);
  return (attachmentsOf(node).files ?? []).reduce((sum, { bytes }) => sum + bytes, 0) / Math.max(1, rows);
}

/** How many elements, positions or splits go into one part, for elements of about `bytesPerRow`. */
export function partUnitsOf(node: GraphNode, bytesPerRow: number): number {
  const stage = plan(node);
  const rowsIn = (bytes: number, each: number): number =>
    Math.max(1, Math.min(MOST_PART_ROWS, Math.floor(bytes / each)));
  if (!savesByUnits(stage)) return rowsIn(PART_BYTES.byElements, Math.max(bytesPerRow, inputBytesOf(node)));
  const rows = rowsIn(PART_BYTES.byUnits, bytesPerRow);
  const share = Math.ceil(stage.units / LEAST_PARTS);
  if (stage.kind === 'indexed') return Math.min(rows, Math.max(LEAST_PART_ROWS, share));
  return Math.max(1, Math.min(share, Math.floor(rows / (stage.rowsPerUnit ?? 1))));
}
