// Reads the first elements of a pipeline, in this process.
import { runHere } from '../../dataset/iteration/run-here';
import { bytesOfElement } from '../../element/nest';
import type { Element } from '../../element/types';
import { plan } from '../../engine/plan/plan';
import { IgnoredErrors } from '../../engine/run/ignored-errors';
import { openStage } from '../../engine/run/open';
import { FeedError, toFeedError } from '../../errors';
import type { GraphNode } from '../../graph/node';
import { ServiceReader } from '../../reader/service-reader';
import { nativeEnvironment } from '../../rpc/native-network';
import { keepingAlive, nextTurn } from '../../util/event-loop';
import { ProgressLine } from '../../util/progress';
import { Scope, unlessCancelled } from '../../util/signals';
import { counted } from '../../util/text';
import { batchSizesOf, examplesIn, type Fields, fieldsOf } from './examples';

const MAX_MIB = 256;
const MAX_TIMER_MS = 2 ** 31 - 1;

export interface Sample {
  /** As the pipeline gave them. */
  elements: Fields[];
  /** The rows of those that are batches, and the others as they are. */
  examples: Fields[];
  batched: boolean;
  /** What was left out, and why. */
  warnings: string[];
  /** What the pipeline threw after these elements. */
  failure?: FeedError;
}

async function* elementsOf(
  root: GraphNode,
  signal: AbortSignal,
  onIgnored: (error: FeedError) => void,
): AsyncGenerator<Element> {
  const ignored = new IgnoredErrors();
  const run = runHere(new ServiceReader(nativeEnvironment), signal, (error) => {
    ignored.add(error);
    onIgnored(error);
  });
  for await (const block of ignored.unlessAllDropped(root, openStage(plan(root), run))) {
    for (let at = 0; at < block.length; at++) {
      const failure = block.gaps?.[at]?.error;
      if (failure) throw failure;
      yield block.row(at, true);
    }
    // The deadline's timer needs a turn.
    await nextTurn();
  }
}

/** Reads until it has `count` examples, or the time or the room is used up. It throws if there is none. */
export async function readSample(
  root: GraphNode,
  { count, timeoutMs }: { count: number; timeoutMs: number },
): Promise<Sample> {
  const sample: Sample = { elements: [], examples: [], batched: false, warnings: [] };
  const [scope, progress, sizes] = [new Scope(), new ProgressLine('Reading', 'example'), batchSizesOf(root)];
  const timer = setTimeout(() => scope.close(), Math.min(timeoutMs, MAX_TIMER_MS));
  const ignored = { count: 0, first: '' };
  const elements = elementsOf(root, scope.signal, ({ message }) => {
    if (ignored.count++ === 0) ignored.first = message;
  });
  try {
    for (let bytes = 0; sample.examples.length < count;) {
      if (bytes >= MAX_MIB << 20) {
        sample.warnings.push(
          `Reading stopped after ${counted(sample.elements.length, 'element')}, which take more than ${MAX_MIB} MiB`,
        );
        break;
      }
      const next = await keepingAlive(unlessCancelled(elements.next(), scope.signal));
      if (next.done) break;
      const fields = fieldsOf(next.value);
      const examples = examplesIn(fields, sizes, count - sample.examples.length);
      sample.elements.push(fields);
      sample.examples.push(...examples);
      sample.batched ||= examples[0] !== fields;
      bytes += bytesOfElement(next.value);
      progress.report(sample.examples.length, sample.examples.length / count);
    }
  } catch (error) {
    if (!scope.signal.aborted) sample.failure = toFeedError(error);
    else if (sample.examples.length > 0)
      sample.warnings.push(`Reading stopped after ${timeoutMs} ms. For more examples, raise --timeout-ms`);
    else {
      const cause =
        ignored.count > 0
          ? `ignoreErrors() dropped ${ignored.count}. The first error: ${ignored.first}`
          : 'If it needs longer, as to fill a shuffle, raise --timeout-ms';
      throw new FeedError('DEADLINE_EXCEEDED', `The dataset gave no example within ${timeoutMs} ms. ${cause}`);
    }
  } finally {
    clearTimeout(timer);
    progress.end();
    scope.close();
    // It lets a user's generator clean up, but cannot wait for a function that is still running.
    await Promise.race([elements.return(undefined).catch(() => undefined), nextTurn()]);
  }
  if (sample.examples.length === 0)
    throw (
      sample.failure ??
      new FeedError(
        'FAILED_PRECONDITION',
        'The dataset is empty, so there is nothing to show. Check its files and filters',
      )
    );
  if (ignored.count > 0)
    sample.warnings.push(
      `ignoreErrors() dropped ${counted(ignored.count, 'element')}. The first error: ${ignored.first}`,
    );
  return sample;
}
