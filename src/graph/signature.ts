import { native } from '../native/addon';
import { attachmentsOf, type FrozenFile, type GraphNode, nameOf, traitsOf } from './node';

/** Short hashes of what decides one operator's output. */
export interface OperatorSignature {
  node: GraphNode;
  name: string;
  args: string;
  /** Of its function with the values that it captures, or of its data. */
  content: string;
  files: FrozenFile[];
}

export const shortHash = (value: unknown): string => native.fingerprint(JSON.stringify(value)).slice(0, 8);

function meaningfulArgs(node: GraphNode): unknown {
  if (node.op === 'registered') return node.args.datasetId;
  if (node.op === 'cache') return null;
  // A state says for itself which orders it has.
  return [{ ...node.args, orders: undefined }, node.inputs.length];
}

/**
 * One entry for each operator that decides the elements, each after its inputs. `known` has earlier contents,
 * and `argsOf` may give fewer arguments for a node.
 */
export function signaturesOf(
  root: GraphNode,
  known?: ReadonlyMap<GraphNode, string>,
  argsOf?: (node: GraphNode) => unknown,
): OperatorSignature[] {
  const signatures: OperatorSignature[] = [];
  const visit = (node: GraphNode): void => {
    node.inputs.forEach(visit);
    if (traitsOf(node).transparent) return;
    const { fn, data, files = [] } = attachmentsOf(node);
    const content = known?.get(node) ?? fn?.identity() ?? data?.id ?? '';
    const args = argsOf?.(node) ?? meaningfulArgs(node);
    signatures.push({ node, name: nameOf(node), args: shortHash(args), content, files });
  };
  visit(root);
  return signatures;
}

/** Equal for pipelines that give the same elements for the same seed. */
export function fingerprintOf(signatures: OperatorSignature[]): string {
  const facts = signatures.map(({ name, args, content, files }) => [
    name,
    args,
    content,
    files.map(({ bytes, digest }) => [bytes, digest]),
  ]);
  return native.fingerprint(JSON.stringify(facts));
}
