import { type FieldSummary, Tally, type TallyArgs, type TallyPart, type Word } from '../engine/aggregates/tallies';
import { tallyNode } from '../engine/operators/tally';
import { plan } from '../engine/plan/plan';
import type { GraphNode } from '../graph/node';
import { aName, aSize, checkOptions, listOf } from '../util/checks';
import type { DrawnSeed } from './iteration/drawn-seed';
import { WholeEpoch } from './iteration/whole-epoch';

export interface VocabularyOptions {
  /** Keeps only so many of the most common values. Default: all. */
  size?: number;
  /** Keeps only the values that occur so often. Default: 1. */
  minCount?: number;
}

async function tallyOf(root: GraphNode, args: TallyArgs, drawn: DrawnSeed): Promise<Tally> {
  const tally = new Tally(args);
  for await (const part of new WholeEpoch(root).run<TallyPart>((input) => tallyNode(input, args), drawn.value))
    tally.merge(part);
  return tally;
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
