import { type Checkpoint, START } from '../../engine/blocks/block';
import { plan } from '../../engine/plan/plan';
import type { Run } from '../../engine/plan/stage';
import { openStage } from '../../engine/run/open';
import { FeedError } from '../../errors';
import type { GraphNode } from '../../graph/node';
import { isService, nodesOf } from '../../graph/walk';
import type { ServerStream } from '../../rpc/calls';
import type { Wire, workerMethods } from '../../rpc/protocol';
import { POSITION_SLOT } from '../threads/thread-messages';

export interface ReplayStep {
  rows: number;
  /** Of the user's functions. */
  calls: number;
  callsSinceRow: number;
  /** The source position of the last call. */
  position?: number;
}

/** How much work lies between two steps, and so how closely a crash is placed. It is more where answers are slow. */
const LEAST_STEP_MS = 2;
const MOST_STEP_MS = 20;

/**
 * Repeats part of a lost worker's task, and throws its elements away. Between blocks it says how far it is and waits
 * to be heard, because a crash would outrun a message that was only on its way.
 */
export async function replay(
  root: GraphNode,
  run: Run,
  request: Wire.ReplayTaskRequest,
  stream: ServerStream<typeof workerMethods.replayTask>,
): Promise<void> {
  // It would take elements from that job's other readers.
  if (nodesOf(root).some((node) => isService(node) && node.args.jobName !== undefined)) return;
  const { clock, activity } = run.host;
  const step: ReplayStep = { rows: 0, calls: 0, callsSinceRow: 0 };
  let [busyMs, stepMs, resumedAt] = [0, LEAST_STEP_MS, clock.now()];
  let waiting: Promise<void> | undefined;
  const report = async (): Promise<void> => {
    const askedAt = clock.now();
    if (step.rows > 0) busyMs += askedAt - resumedAt;
    stream.send({ step }, 'none');
    if (!(await stream.read())) throw new FeedError('CANCELLED', 'The replay was called off');
    [resumedAt, waiting] = [clock.now(), undefined];
    stepMs = Math.max(LEAST_STEP_MS, Math.min(MOST_STEP_MS, resumedAt - askedAt));
  };
  const turn = (): Promise<void> | undefined =>
    waiting ?? (clock.now() - resumedAt >= stepMs ? (waiting = report()) : clock.turn());
  const counter = {
    set [POSITION_SLOT](position: number) {
      step.calls++;
      step.callsSinceRow++;
      step.position = position;
      if (activity) activity[POSITION_SLOT] = position;
    },
  };
  const host = { ...run.host, clock: { ...clock, turn }, activity: counter as unknown as Float64Array };

  await (waiting = report());
  const checkpoint = request.mark === '' ? START : (JSON.parse(request.mark) as Checkpoint);
  for await (const block of openStage(plan(root), { ...run, host }, checkpoint)) {
    const first = step.rows === 0;
    // Finding the checkpoint can take any time, and is no part of the work to repeat.
    if (first) resumedAt = clock.now();
    step.rows += block.length;
    step.callsSinceRow = 0;
    if (busyMs >= request.leastMs && step.rows >= request.leastRows) return;
    await (first ? (waiting ??= report()) : turn());
  }
}
