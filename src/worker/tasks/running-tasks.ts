import type { Blocks } from '../../engine/blocks/block';
import { readAhead } from '../../engine/run/read-ahead';
import type { Run } from '../../engine/plan/stage';
import { failingIfAllDropped } from '../../engine/run/ignored-errors';
import { FeedError } from '../../errors';
import type { Call } from '../../rpc/network';
import { type Wire, workerMethods } from '../../rpc/protocol';
import { Stream } from '../../rpc/stream';
import { integerIn } from '../../util/checks';
import { Scope, unlessCancelled } from '../../util/signals';
import type { Findings } from '../executor/findings';
import type { Outbox } from '../executor/outbox';
import type { RunFactory } from '../executor/runs';
import type { Order, TaskStatus } from '../orders';
import { Rounds } from './rounds';
import { TaskPipeline, taskRun } from './task-pipeline';
import { WorkerTask } from './worker-task';

/** As long as the dispatcher gives the readers of a shared job by default. */
const READER_TIMEOUT_MS = 10_000;

export interface RunningTask {
  scope: Scope;
  findings: Findings;
  runner: WorkerTask | Rounds;
  /** Left out where the runner reads another job. */
  pipeline?: TaskPipeline;
  /** Resolves when a job that the runner has read knows that it has left. */
  settled?: () => Promise<void>;
}

/** The tasks that run on this thread, by job. Each outlasts the calls that read it. */
export class RunningTasks {
  readonly #tasks = new Map<string, RunningTask>();
  #draining = false;

  constructor(private readonly runs: RunFactory) {}

  /** The order's task, which `start` makes if it is new. By default that is a pass over the order's graph. */
  taskFor(
    order: Order,
    start = (run: Run, findings: Findings): Omit<RunningTask, 'scope' | 'findings'> =>
      this.#startPass(order, run, findings),
  ): RunningTask {
    let task = this.#tasks.get(order.work.jobId);
    if (!task) {
      const scope = new Scope();
      const findings = this.runs.findingsFor(order, scope.signal);
      task = { scope, findings, ...start(this.runs.runOf(order, scope.signal, findings), findings) };
      this.#tasks.set(order.work.jobId, task);
    }
    return task;
  }

  async serve(order: Order, { runner }: RunningTask, call: Call, outbox: Outbox, signal: AbortSignal): Promise<void> {
    const { input, output } = workerMethods.readTask;
    if (order.method === 'task' && runner instanceof WorkerTask)
      await runner.serve(order.request, new Stream(call, input, output), outbox, signal);
    else if (order.method === 'round' && runner instanceof Rounds)
      await this.#sendRound(order, runner, call, outbox, signal);
    else
      throw new FeedError('FAILED_PRECONDITION', 'The readers of this job disagree on whether reads are coordinated');
  }

  leave({ jobId, readerId, consumed, consumerIndex }: Wire.LeaveTaskRequest): void {
    const runner = this.#tasks.get(jobId)?.runner;
    if (runner instanceof WorkerTask) runner.leave(readerId, consumed);
    else if (consumerIndex !== undefined) runner?.leave(consumerIndex);
  }

  async dropTask(jobId: string): Promise<void> {
    const task = this.#tasks.get(jobId);
    this.#tasks.delete(jobId);
    task?.scope.close();
    await Promise.all([task?.settled?.(), task?.runner.close()]);
  }

  statusOf(jobId: string): TaskStatus | undefined {
    const { runner, pipeline } = this.#tasks.get(jobId) ?? {};
    return runner && pipeline && { checkpoint: pipeline.checkpoint, heldBytes: runner.heldBytes + pipeline.heldBytes };
  }

  pauseTasks(jobIds: string[]): void {
    for (const [jobId, { pipeline }] of this.#tasks) pipeline?.setPaused(jobIds.includes(jobId));
  }

  finishRounds(): boolean {
    this.#draining = true;
    return [...this.#tasks.values()].every(({ runner }) => !(runner instanceof Rounds) || runner.whole);
  }

  #startPass(order: Order, base: Run, findings: Findings): Pick<RunningTask, 'runner' | 'pipeline'> {
    const env = this.runs.environmentFor();
    const graph = this.runs.graphOf(order);
    const roundSize = order.method === 'round' ? integerIn(1)(order.request.numConsumers, 'numConsumers') : undefined;
    const run = taskRun(graph.root, base, order.self.id, roundSize);
    const pipeline = new TaskPipeline(env, order, graph, graph.meter);
    const open = (inner: Run): Blocks =>
      findings.watch(failingIfAllDropped(graph.root, inner, (counted) => pipeline.open(counted)));
    const runner = roundSize
      ? new Rounds(readAhead(open, run, roundSize), roundSize)
      : new WorkerTask(open(run), env.clock, order.work.jobName === '' ? Infinity : READER_TIMEOUT_MS);
    return { runner, pipeline };
  }

  async #sendRound(
    order: Order & { method: 'round' },
    rounds: Rounds,
    call: Call,
    outbox: Outbox,
    signal: AbortSignal,
  ): Promise<void> {
    const { round, consumerIndex } = order.request;
    const element = await unlessCancelled(
      rounds.elementOf(order.request, !this.#draining && !order.self.draining),
      signal,
    );
    if (element) await outbox.send(element);
    outbox.flush(element ? undefined : { stopping: true });
    if (!element) return;
    // The consumer hangs up once it has the element.
    await new Promise<void>((resolve) => call.watch('done', resolve));
    rounds.served(round, consumerIndex);
  }
}
