import { FeedError, messageOf } from '../errors';
import { native } from '../native/addon';
import type { Credentials } from '../rpc/security/credentials';
import { checkCode, type ConfinementOptions } from '../util/confinement';
import { isResize, stepsOf } from './builtin';
import { Constant } from './constant';
import type { Needs, PortableFunction } from './function-types';
import { attachmentsOf, type FrozenFile, type GraphNode, type Op } from './node';
import type { ServiceLink } from './service-link';
import { capturingOnce, storedFunction } from './user-function';
import { nodesOf } from './walk';

/** The highest that this release reads. */
const GRAPH_VERSION = 2;

interface NodeData {
  op: Op;
  /** Places in the list, all before this node's. */
  inputs: number[];
  args: object;
  fn?: { blob: string; importsModule: boolean; needs?: Needs };
  data?: string;
  files?: FrozenFile[];
  service?: string;
  /** Whether the service is read with a token, and over TLS. Whoever runs the node brings its own. */
  token?: true;
  tls?: true;
}

interface Manifest {
  version: number;
  /** The last is the pipeline's end. */
  nodes: NodeData[];
}

/** A graph, with its nodes' places in its manifest. */
export interface NumberedGraph {
  id: string;
  manifest: string;
  root: GraphNode;
  placeOf: Map<GraphNode, number>;
}

export interface SerializedGraph extends NumberedGraph {
  blobs: Map<string, Constant<unknown>>;
}

export const graphIdOf = (manifest: string): string => native.fingerprint(manifest);

/** A server of version 1 would ignore these, as it would a function's `needs`, and give wrong elements. */
function hasVersion2Args(node: GraphNode): boolean {
  if (attachmentsOf(node).files?.some(({ version }) => version !== undefined)) return true;
  if (node.op === 'shuffle') return (node.args.strips ?? node.args.spread) !== undefined;
  if (node.op === 'flatMap' || node.op === 'interleave') return node.args.orders !== undefined;
  if (node.op === 'sample') return (node.args.earlier ?? node.args.traced) !== undefined;
  if (node.op === 'shard') return node.args.pad === true;
  if (node.op === 'builtin')
    return stepsOf(node.args.tree).some(
      (step) => (step.name === 'decodeImage' ? step.palette : isResize(step) ? step.dtype : undefined) !== undefined,
    );
  if (node.op !== 'records') return false;
  const { args } = node;
  return (args.format === 'csv' && Boolean(args.footer)) || (args.format === 'webDataset' && args.hidden === true);
}

/** Captures the graph's functions, as their variables are at the moment of the call. */
export async function serializeGraph(root: GraphNode): Promise<SerializedGraph> {
  const blobs = new Map<string, Constant<unknown>>();
  const keep = (constant: Constant<unknown>): string => {
    blobs.set(constant.id, constant);
    return constant.id;
  };
  const nodes = nodesOf(root);
  const functions = capturingOnce(() =>
    nodes.map((node) => {
      const { fn } = attachmentsOf(node);
      return fn && { blob: keep(fn.portable()), importsModule: fn.importsModule, needs: fn.needs() };
    }),
  );

  // Equal nodes get one place, so that the id does not depend on which objects the user happened to reuse.
  const placesByText = new Map<string, number>();
  const placeOf = new Map<GraphNode, number>();
  for (const [at, node] of nodes.entries()) {
    const { data, files, link } = attachmentsOf(node);
    const text = JSON.stringify({
      op: node.op,
      inputs: node.inputs.map((input) => placeOf.get(input) ?? 0),
      args: node.args,
      fn: functions[at],
      data: data && keep(data),
      files: files?.map(({ path, bytes, digest, version }) => ({ path, bytes, digest, version })),
      service: await link?.resolve(),
      token: link?.credentials?.().token === undefined ? undefined : true,
      tls: link?.credentials?.().tls && true,
    } satisfies NodeData);
    const place = placesByText.get(text) ?? placesByText.size;
    placesByText.set(text, place);
    placeOf.set(node, place);
  }
  const version = functions.some((fn) => fn?.needs) || nodes.some(hasVersion2Args) ? 2 : 1;
  const manifest = `{"version":${version},"nodes":[${[...placesByText.keys()].join(',')}]}`;
  return { id: graphIdOf(manifest), root, placeOf, manifest, blobs };
}

function parse(text: string): Manifest {
  let manifest: Partial<Manifest> | null;
  try {
    manifest = JSON.parse(text) as Partial<Manifest> | null;
  } catch (cause) {
    throw new FeedError('INVALID_ARGUMENT', `A graph's manifest is not JSON: ${messageOf(cause)}`, { cause });
  }
  if (
    ![1, GRAPH_VERSION].includes(manifest?.version ?? 0) ||
    !Array.isArray(manifest?.nodes) ||
    manifest.nodes.length === 0
  ) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      `Expected a graph of version 1 to ${GRAPH_VERSION}, received version ${String(manifest?.version)}. Run one version of tensorfeed everywhere`,
    );
  }
  return manifest as Manifest;
}

/** A token goes only to a service that the pipeline's author gave one to. */
function linkOf({ service, token, tls }: NodeData, own: Credentials): ServiceLink | undefined {
  if (service === undefined) return undefined;
  return {
    resolve: () => Promise.resolve(service),
    credentials: () => ({ token: token && own.token, tls: tls && (own.tls ?? {}) }),
  };
}

/** Rebuilds a graph. Blobs are fetched only when an operator runs that needs them. Its services are read with `own`. */
export function deserializeGraph(
  manifest: string,
  fetchBlob: (id: string) => unknown,
  own: Credentials = {},
): NumberedGraph & { nodes: GraphNode[] } {
  const nodes: GraphNode[] = [];
  for (const stored of parse(manifest).nodes) {
    const { op, inputs, args, fn, data, files } = stored;
    if (!inputs.every((place) => place in nodes))
      throw new FeedError('INVALID_ARGUMENT', `A graph's ${op} node names an input that it lacks`);
    nodes.push({
      op,
      inputs: inputs.map((place) => nodes[place]),
      args,
      fn: fn && storedFunction(Constant.stored<PortableFunction>(fn.blob, fetchBlob), fn.importsModule, fn.needs),
      data: data === undefined ? undefined : Constant.stored(data, fetchBlob),
      files,
      link: linkOf(stored, own),
    } as GraphNode);
  }
  return {
    id: graphIdOf(manifest),
    manifest,
    root: nodes[nodes.length - 1],
    nodes,
    placeOf: new Map(nodes.map((node, place) => [node, place])),
  };
}

/** For each node, a hash of the graph up to it. Graphs that begin alike have the same for what they have in common. */
export function digestsOf(manifest: string): string[] {
  const digests: string[] = [];
  for (const node of parse(manifest).nodes)
    digests.push(
      native.fingerprint(JSON.stringify({ ...node, inputs: node.inputs.map((place) => digests.at(place)) })),
    );
  return digests;
}

/** The same for graphs that differ only in which shard they take. */
export function familyOf(manifest: string): string {
  const blanked = parse(manifest).nodes.map((node) =>
    node.op === 'shard' ? { ...node, args: { ...node.args, index: 0 } } : node,
  );
  return native.fingerprint(JSON.stringify(blanked));
}

/** The longest chain of nodes. It needs no recursion, so it is safe on any graph. */
export function depthOfGraph(manifest: string): number {
  const depths: number[] = [];
  for (const { inputs } of parse(manifest).nodes)
    depths.push(1 + inputs.reduce((most, place) => Math.max(most, depths.at(place) ?? 0), 0));
  return depths.reduce((most, depth) => Math.max(most, depth));
}

/**
 * Refuses a graph before its data is fetched. What a manifest says is checked again when each function is loaded. It
 * names the modules that the graph imports, with their contents, and is empty if there are none.
 */
export function checkCodeOf(manifest: string, allowCode: ConfinementOptions['allowCode'] = 'inline'): string {
  const functions = parse(manifest).nodes.flatMap(({ fn }) => (fn ? [fn] : []));
  for (const { importsModule } of functions) checkCode(importsModule ? 'modules' : 'inline', allowCode);
  const importers = functions.filter(({ importsModule, needs }) => importsModule || needs?.imports);
  return importers.map(({ blob, needs }) => blob + (needs?.imports ? native.fingerprint(needs.imports) : '')).join();
}
