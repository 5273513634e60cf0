import type { Run } from '../../engine/plan/stage';
import type { Call } from '../../rpc/network';
import type { Wire } from '../../rpc/protocol';
import { notice } from '../../util/notice';
import type { RunFactory } from '../../worker/executor/runs';
import type { Order } from '../../worker/orders';
import type { RunningTask, RunningTasks } from '../../worker/tasks/running-tasks';
import { WorkerTask } from '../../worker/tasks/worker-task';
import { asFatal } from '../protocol';
import { hasOwnTasks, type RelayProgress } from '../relay';
import { Relay } from './relay';
import { readForTfClient } from './relay-reader';

type ElementOrder = Order & { method: 'element' };

/** Answers TensorFlow's clients on an executor's thread. */
export class ExecutorRelays {
  /** By task id. */
  readonly #relaysByTask = new WeakMap<RunningTask, Map<number, Relay>>();
  #ignored = 0;

  constructor(
    private readonly runs: RunFactory,
    private readonly tasks: RunningTasks,
  ) {}

  async answer(order: ElementOrder, call: Call): Promise<RelayProgress | undefined> {
    try {
      return await this.#relayFor(order).answer(order.request, call);
    } catch (error) {
      call.finish(asFatal(error));
      return undefined;
    }
  }

  #relayFor(order: ElementOrder): Relay {
    const { guest, start } = order.request;
    const startReader = hasOwnTasks(guest.join as Wire.Join) ? undefined : (run: Run) => this.#startReader(order, run);
    const task = this.tasks.taskFor(order, startReader);
    // TensorFlow's protocol has no place for these, so the worker's log gets one for each power of ten.
    for (const { message } of task.findings.ignored.splice(0)) {
      if (Number.isInteger(Math.log10(++this.#ignored)))
        notice(`ignoreErrors() has dropped ${this.#ignored} of Python readers' elements; the latest: ${message}`);
    }
    const relays = this.#relaysByTask.get(task) ?? new Map<number, Relay>();
    const relay =
      relays.get(start.taskId) ??
      new Relay(task.runner as WorkerTask, guest, start, this.runs.environmentFor().clock, task.scope.signal);
    this.#relaysByTask.set(task, relays.set(start.taskId, relay));
    return relay;
  }

  #startReader({ request }: ElementOrder, run: Run): Pick<RunningTask, 'runner' | 'settled'> {
    const { blocks, settled } = readForTfClient(this.runs.environmentFor, request, run);
    // What a reader of a shared job has taken is lost to the others.
    const rowsAhead = request.guest.join?.jobName === '' ? 1 : 0;
    return { runner: new WorkerTask(blocks, run.host.clock, Infinity, rowsAhead), settled };
  }
}
