import { type FieldSummary, Tally, type TallyArgs, type TallyPart, type Word } from '../engine/aggregates/tallies';
import { tallyListeners, tallyNode } from '../engine/operators/tally';
import { plan } from '../engine/plan/plan';
import type { GraphNode } from '../graph/node';
import { aName, aSize, checkOptions, listOf } from '../util/checks';
import { withProgress } from '../util/progress';
import type { DrawnSeed } from './iteration/drawn-seed';
import { WholeEpoch } from './iteration/whole-epoch';

export interface VocabularyOptions {
  /** Keeps only so many of the most common values. Default: all. */
  size?: number;
  /** Keeps only the values that occur so often. Default: 1. */
  minCount?: number;
}

const LABELS = { count: 'Counting', summarize: 'Summarizing', vocabulary: 'Building a vocabulary' };

function tallyOf(root: GraphNode, args: TallyArgs, drawn: DrawnSeed): Promise<Tally> {
  const [tally, epoch] = [new Tally(args), new WholeEpoch(root)];
  const tallying = (input: GraphNode): GraphNode => tallyNode(input, args);
  const [elements, parts] = [epoch.input, tallying(epoch.input)].map((node) => plan(node).cardinality ?? 0);
  return withProgress(LABELS[args.kind], 'element', async (report) => {
    let [merged, heard] = [0, 0];
    const show = (): void => {
      const done = Math.max(heard, tally.elements);
      report(done, elements > 0 ? done / elements : parts > 1 ? merged / parts : undefined);
    };
    // One part may be all there is, as of a compressed file.
    tallyListeners.set(args, (more) => {
      heard += more;
      show();
    });
    for await (const part of epoch.run<TallyPart>(tallying, drawn.value)) {
      tally.merge(part);
      merged++;
      show();
    }
    return tally;
  });
}

export async function count(root: GraphNode, drawn: DrawnSeed): Promise<number> {
  return plan(new WholeEpoch(root).input).cardinality ?? (await tallyOf(root, { kind: 'count' }, drawn)).elements;
}

export async function summarize(
  root: GraphNode,
  given: unknown,
  drawn: DrawnSeed,
): Promise<Record<string, FieldSummary>> {
  const names = typeof given === 'string' ? [given] : given;
  const fields = names === undefined ? undefined : listOf(aName)(names, 'the fields of summarize()');
  return (await tallyOf(root, { kind: 'summarize', fields }, drawn)).summaries();
}

export async function vocabulary(root: GraphNode, given: unknown, options: unknown, drawn: DrawnSeed): Promise<Word[]> {
  const field = aName(given, 'the field of vocabulary()');
  const { size, minCount } = checkOptions(options, 'vocabulary()', { size: aSize, minCount: aSize });
  return (await tallyOf(root, { kind: 'vocabulary', field }, drawn)).words(size, minCount);
}
