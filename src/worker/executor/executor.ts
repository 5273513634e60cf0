import { inferSpec } from '../../dataset/element-spec';
import type { RelayProgress } from '../../interop/relay';
import { ExecutorRelays } from '../../interop/worker/executor-relays';
import { NativeCall } from '../../rpc/native-network';
import { type Call, COMPRESSIONS, type EnvironmentFor } from '../../rpc/network';
import { type Wire, workerMethods } from '../../rpc/protocol';
import { Stream } from '../../rpc/stream';
import { oneOf } from '../../util/checks';
import { toErrorData } from '../../util/error-data';
import { onAbort, Scope } from '../../util/signals';
import { type ChunkMaker, type Executors, type HoldOrder, holdsTask, type Order, type TaskStatus } from '../orders';
import { replay } from '../tasks/replay';
import { RunningTasks } from '../tasks/running-tasks';
import { taskRun } from '../tasks/task-pipeline';
import { Forwarder } from './forwarder';
import { MissingChunks } from './ingredients';
import { LiveChunkMaker } from './make-chunks';
import { Outbox } from './outbox';
import { RunFactory } from './runs';
import { readerHasEnded, sendSplit } from './send-split';

/** Answers orders on the current thread, by handing each to the code for its method. */
export class Executor implements Executors {
  readonly #runs: RunFactory;
  readonly #tasks: RunningTasks;
  readonly #relays: ExecutorRelays;

  constructor(
    environmentFor: EnvironmentFor,
    activity?: Float64Array,
    private readonly maxElementBytes?: number,
  ) {
    this.#runs = new RunFactory(environmentFor, activity);
    this.#tasks = new RunningTasks(this.#runs);
    this.#relays = new ExecutorRelays(this.#runs, this.#tasks);
  }

  answer(order: Order, call: Call): Promise<RelayProgress | undefined> {
    if (order.method === 'element') return this.#relays.answer(order, call);
    return this.#sendFrames(order, call).then(() => undefined);
  }

  hold(order: HoldOrder, signal: AbortSignal): ChunkMaker {
    const runs = this.#runs;
    const findings = runs.findingsFor(order, signal);
    const run = runs.runOf(order, signal, findings);
    return new LiveChunkMaker(order, runs.graphOf(order), runs.environmentFor(), run, findings);
  }

  leave(request: Wire.LeaveTaskRequest): void {
    this.#tasks.leave(request);
  }

  dropTask(jobId: string): Promise<void> {
    return this.#tasks.dropTask(jobId);
  }

  statusOf(jobId: string): TaskStatus | undefined {
    return this.#tasks.statusOf(jobId);
  }

  pauseTasks(jobIds: string[]): void {
    this.#tasks.pauseTasks(jobIds);
  }

  finishRounds(): boolean {
    return this.#tasks.finishRounds();
  }

  forgetGraph(graphId: string): void {
    this.#runs.forgetGraph(graphId);
  }

  async #sendFrames(order: Order, call: Call): Promise<void> {
    const [runs, scope] = [this.#runs, new Scope()];
    call.watch('done', () => scope.close());
    let outbox: Outbox | undefined;
    onAbort(scope.signal, () => outbox?.close());
    try {
      const task = holdsTask(order) ? this.#tasks.taskFor(order) : undefined;
      const findings = task?.findings ?? runs.findingsFor(order, scope.signal);
      const compression = oneOf(COMPRESSIONS)(order.work.compression, 'the compression');
      const [graph, env] = [runs.graphOf(order), runs.environmentFor()];
      const forwarder =
        order.method === 'split' && order.inboxCallId !== undefined
          ? new Forwarder(call, new NativeCall(order.inboxCallId), order.request)
          : undefined;
      outbox = new Outbox(
        forwarder ?? call,
        compression,
        env.clock,
        findings,
        !task,
        graph.meter,
        this.maxElementBytes,
      );
      outbox.flush({ started: true });
      if (task) await this.#tasks.serve(order, task, call, outbox, scope.signal);
      else if (order.method === 'split') {
        const goAhead = (): Promise<void> => forwarder?.credit() ?? readerHasEnded(call);
        await sendSplit(order, graph, runs.runOf(order, scope.signal, findings), { env, goAhead, outbox, findings });
      } else if (order.method === 'replay') await this.#replay(order, call, scope.signal);
      else outbox.flush({ elementSpec: JSON.stringify(await inferSpec(graph.root)) });
    } catch (error) {
      const frame = error instanceof MissingChunks ? { missing: error.missing } : { error: toErrorData(error) };
      if (outbox) outbox.flush(frame);
      else call.sendFrame(frame, 'none');
    } finally {
      scope.close();
    }
  }

  #replay(order: Order & { method: 'replay' }, call: Call, signal: AbortSignal): Promise<void> {
    const { lostWorkerId, numConsumers } = order.request;
    const { input, output } = workerMethods.replayTask;
    const { root } = this.#runs.graphOf(order);
    const { host, ...run } = taskRun(root, this.#runs.runOf(order, signal), lostWorkerId, numConsumers || undefined);
    // No reader is to hear of its time.
    const quiet = { ...host, profile: undefined };
    return replay(root, { ...run, host: quiet }, order.request, new Stream(call, input, output));
  }
}
