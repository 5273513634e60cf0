import { isTransient, openStream } from '../../rpc/calls';
import type { Environment } from '../../rpc/network';
import { type WorkerFrame, type WorkerInfo, workerMethods } from '../../rpc/protocol';
import type { Sent } from '../../rpc/stream';
import { onAbort } from '../../util/signals';
import type { ReplayStep } from '../../worker/tasks/replay';

type ReplayFrame = WorkerFrame & { step?: ReplayStep };

/** Blocks are cut by time, so two runs that crash at one element differ by up to a few steps. */
const TOLERANCE_STEPS = 4;
/** A replay that takes more steps than this with nothing to count is still looking for its checkpoint. */
const MAX_EMPTY_STEPS = 8;

/** How far a replay had got when its worker was lost. */
export interface Loss {
  worker: WorkerInfo;
  last: ReplayStep;
  steps: number;
  /** The most rows and function calls in one step. */
  stride: number;
}

/** `refused`: it did not begin, or the worker is stopping. `passed`: it ended in any way that the worker outlived. */
export type Outcome = Loss | 'refused' | 'passed';

export async function replayOn(
  { network }: Environment,
  worker: WorkerInfo,
  request: Sent<typeof workerMethods.replayTask.input>,
  signal: AbortSignal,
  onStep: (progress: Loss) => void,
): Promise<Outcome> {
  const stream = openStream(network, worker.address, workerMethods.replayTask);
  const stop = onAbort(signal, () => stream.close());
  const loss: Loss = { worker, last: { rows: 0, calls: 0, callsSinceRow: 0 }, steps: 0, stride: 0 };
  try {
    stream.send(request);
    for (let frame: ReplayFrame | null = await stream.read(); frame; frame = await stream.read()) {
      const { step } = frame;
      if (frame.stopping === true || frame.notReady !== undefined) return 'refused';
      if (!step) continue;
      loss.stride = Math.max(loss.stride, step.rows - loss.last.rows + step.calls - loss.last.calls);
      loss.last = step;
      loss.steps++;
      onStep(loss);
      stream.send({});
    }
    return 'passed';
  } catch (error) {
    if (signal.aborted || !isTransient(error)) return 'passed';
    return loss.steps > 0 ? loss : 'refused';
  } finally {
    stop();
    stream.close();
  }
}

const toleranceOf = (a: Loss, b: Loss): number => TOLERANCE_STEPS * Math.max(a.stride, b.stride);

export const isPast = (a: Loss, b: Loss): boolean => a.last.rows > b.last.rows + toleranceOf(a, b);

export function atSamePlace(a: Loss, b: Loss): boolean {
  if ([a, b].some(({ last, steps }) => last.rows + last.calls === 0 && steps > MAX_EMPTY_STEPS)) return false;
  const near = (count: 'rows' | 'calls' | 'callsSinceRow'): boolean =>
    Math.abs(a.last[count] - b.last[count]) <= toleranceOf(a, b);
  // What a cache already holds changes the total of calls.
  return near('rows') && (near('calls') || near('callsSinceRow'));
}
