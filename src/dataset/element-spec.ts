import { type ElementSpec, mergeSpecs, specOf, withUnknownFirstAxis } from '../element/spec';
import { plan } from '../engine/plan/plan';
import { failingIfAllDropped } from '../engine/run/ignored-errors';
import { openStage } from '../engine/run/open';
import { FeedError } from '../errors';
import { type GraphNode, traitsOf } from '../graph/node';
import { ServiceReader } from '../reader/service-reader';
import { nativeEnvironment } from '../rpc/native-network';
import { Scope } from '../util/signals';
import { alone, runHere } from './iteration/run-here';

const SAMPLE_ROWS = 32;
const SAMPLE_BYTES = 8 << 20;

/** Whether the last batch may be short, which the first few do not show. */
function endsInPartialBatch(node: GraphNode): boolean {
  // It makes elements of its own, whatever the size of the batch that it is given.
  if (traitsOf(node).elements === 'expands') return false;
  if (node.op !== 'batch' && node.op !== 'bucketByLength') return node.inputs.some(endsInPartialBatch);
  const { cardinality } = plan(node.inputs[0]);
  if (node.args.dropRemainder || cardinality === Infinity) return false;
  return node.op === 'bucketByLength' || cardinality === null || cardinality % node.args.size !== 0;
}

/** The narrowest spec that holds a pipeline's first elements. It runs here, whatever the pipeline distributes. */
export async function inferSpec(root: GraphNode): Promise<ElementSpec> {
  const scope = new Scope();
  const services = new ServiceReader(nativeEnvironment);
  const run = runHere(services, scope.signal);
  try {
    const declared =
      root.op === 'registered'
        ? (root.args.elementSpec ?? (await services.registeredSpec(alone(root), run)))
        : undefined;
    if (declared !== undefined) return declared;

    const specs: ElementSpec[] = [];
    let bytes = 0;
    for await (const block of failingIfAllDropped(root, run, (inner) => openStage(plan(root), inner))) {
      const rows = block.slice(0, Math.min(block.length, SAMPLE_ROWS - specs.length));
      const failure = rows.gaps?.find(Boolean)?.error;
      if (failure) throw failure;
      specs.push(...rows.views().map(specOf));
      bytes += rows.bytes;
      if (specs.length >= SAMPLE_ROWS || bytes >= SAMPLE_BYTES) break;
    }
    if (specs.length === 0)
      throw new FeedError(
        'FAILED_PRECONDITION',
        'elementSpec() looks at the first elements, and this dataset has none',
      );
    const spec = specs.reduce((a, b) => mergeSpecs(a, b));
    return endsInPartialBatch(root) ? withUnknownFirstAxis(spec) : spec;
  } finally {
    scope.close();
  }
}
