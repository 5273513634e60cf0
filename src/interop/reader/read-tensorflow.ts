import type { NDArray } from '../../element/ndarray';
import { checkAgainstSpec } from '../../element/spec';
import type { Element } from '../../element/types';
import { Block, type Blocks } from '../../engine/blocks/block';
import type { Run } from '../../engine/plan/stage';
import { FeedError, hasCode, toFeedError } from '../../errors';
import type { NativeBlockHandle } from '../../native/types';
import { type Arrival, isBlockHandle, opened, sealed } from '../../reader/arrivals';
import { isTransient, request } from '../../rpc/calls';
import { briefly, type Diagnosis, dispatcherDiagnosis, WaitMonitor } from '../../rpc/wait-monitor';
import { backoffMs, sleep } from '../../util/clock';
import { onAbort, Scope, throwIfCancelled, Wakeup } from '../../util/signals';
import { fromComponents, type Layout, withText } from '../components';
import { tfWorkerMethods, type TfWire, TRANSFER_PROTOCOL } from '../protocol';
import { layoutOf } from '../spec';
import type { TensorFlowJob } from './tensorflow-job';

const HEARTBEAT_MS = 1000;
/** TensorFlow numbers no element, so several requests to one worker lose its order. */
const UNORDERED_REQUESTS = 4;
/** Once a reply has begun its element is chosen, and the next may be asked for. That pays from this size on. */
const OVERLAPPED_BYTES = 256 << 10;
const ELEMENTS_AHEAD_PER_TASK = 64;
const BYTES_AHEAD_PER_TASK = 32 << 20;
const MOST_BYTES_AHEAD = 2 ** 31;

/** What the native core makes of a GetElementResponse. */
type Reply = [components: NDArray[] | NativeBlockHandle, endOfSequence: boolean, skipTask: boolean];
const COMPONENTS_PATH = [0];

interface TfTask {
  id: bigint;
  address: string;
  scope: Scope;
  requests: number;
  /** The numbers of its newest request, and of the newest whose reply has begun. */
  asked: number;
  answered: number;
  /** Settles when its newest request has been dealt with. */
  latest?: Promise<void>;
  ended: boolean;
  failures: number;
  lastFailure: string;
  retryAt: number;
}

/** Reads all tasks of an iteration of TensorFlow's own service. */
class TaskReader {
  readonly waitMonitor: WaitMonitor;
  readonly #tasks = new Map<bigint, TfTask>();
  readonly #arrived: (Arrival | FeedError)[] = [];
  readonly #needsNews = new Wakeup();
  #arrivedBytes = 0;
  #elementBytes = 0;
  #requests = 0;
  #received = 0;
  #taken = 0;
  #finished = false;
  #dispatcherFailure: string | undefined;

  constructor(
    private readonly job: TensorFlowJob,
    private readonly run: Run,
    private readonly layout: Layout | undefined,
  ) {
    this.waitMonitor = new WaitMonitor(job.waitOptions, () => this.#diagnose());
    onAbort(run.signal, () => this.#discardArrived());
    this.#followDispatcher().catch((error: unknown) => this.#arrive(toFeedError(error)));
  }

  /** Undefined while nothing is ready, and null after the last element. */
  take(): Block | undefined | null {
    const next = this.#arrived.shift();
    if (next instanceof FeedError) throw next;
    if (next) {
      this.#taken++;
      this.#arrivedBytes -= next.bytes;
      this.waitMonitor.reset();
    }
    this.#askMore();
    return next?.open() ?? (this.#finished && this.#requests === 0 ? null : undefined);
  }

  get #allEnded(): boolean {
    return [...this.#tasks.values()].every(({ ended }) => ended);
  }

  async #followDispatcher(): Promise<void> {
    const { clock, signal } = this.job.waitOptions;
    for (let idleBeats = 0; !signal.aborted && !this.#finished;) {
      try {
        this.#takeNews(await this.job.heartbeat());
        this.#dispatcherFailure = undefined;
      } catch (error) {
        if (!isTransient(error)) throw error;
        this.#dispatcherFailure = briefly(error);
        this.job.dispatcher.lookAgain();
      }
      this.waitMonitor.wake();
      idleBeats = this.#allEnded ? idleBeats + 1 : 0;
      const pause = new Scope(signal);
      await Promise.race([
        sleep(clock, idleBeats > 0 ? backoffMs(idleBeats) : HEARTBEAT_MS, pause.signal),
        this.#needsNews.wait(),
      ]);
      pause.close();
    }
  }

  #takeNews({ taskInfo, iterationFinished }: TfWire.ClientHeartbeatResponse): void {
    const listed = new Set(taskInfo.map(({ taskId }) => taskId));
    for (const task of iterationFinished ? [] : this.#tasks.values()) {
      if (listed.has(task.id)) continue;
      task.scope.close();
      this.#tasks.delete(task.id);
    }
    for (const { taskId: id, workerAddress, transferServers } of taskInfo) {
      if (this.#tasks.has(id)) continue;
      const address = transferServers.find(({ protocol }) => protocol === TRANSFER_PROTOCOL)?.address ?? workerAddress;
      const scope = new Scope(this.run.signal);
      const untried = { requests: 0, asked: 0, answered: 0, ended: false, failures: 0, lastFailure: '', retryAt: 0 };
      this.#tasks.set(id, { id, address, scope, ...untried });
    }
    this.#finished = iterationFinished || (this.#tasks.size > 0 && this.#allEnded);
    this.#askMore();
  }

  #hasRoom(): boolean {
    const { jobName, maxOutstandingRequests, maxBufferedBytes } = this.job.args;
    const tasks = this.#tasks.size;
    const held = this.#arrived.length + this.#requests;
    // What a reader of a shared job has fetched is lost if it closes, and kept from the others meanwhile.
    const perTask = jobName === undefined ? ELEMENTS_AHEAD_PER_TASK : Math.min(UNORDERED_REQUESTS, 1 + this.#taken / 4);
    if (held >= (maxOutstandingRequests ?? perTask * tasks)) return false;
    const budget = maxBufferedBytes ?? Math.min(MOST_BYTES_AHEAD, (tasks + 1) * BYTES_AHEAD_PER_TASK);
    const always = maxBufferedBytes === undefined ? 2 : 1;
    return held < always || this.#arrivedBytes + this.#requests * this.#elementBytes < budget;
  }

  #askMore(): void {
    if (this.#finished || this.run.signal.aborted) return;
    const ordered = this.job.args.jobName === undefined && this.run.deterministic !== false;
    const now = this.job.env.clock.now();
    for (let asked = true; asked;) {
      asked = false;
      for (const task of [...this.#tasks.values()]) {
        const most = task.failures > 0 ? 1 : ordered ? 1 + Number(task.answered === task.asked) : UNORDERED_REQUESTS;
        if (task.ended || task.requests >= most || now < task.retryAt) continue;
        if (!this.#hasRoom()) return;
        // It goes to the back, so that all have their turn when there is room for few.
        this.#tasks.delete(task.id);
        this.#tasks.set(task.id, task);
        task.latest = this.#ask(task, ordered ? task.latest : undefined);
        asked = true;
      }
    }
  }

  /** The result waits for `before`. */
  async #ask(task: TfTask, before?: Promise<void>): Promise<void> {
    const { network, clock } = this.job.env;
    const number = ++task.asked;
    task.requests++;
    this.#requests++;
    const onAnswered = (): void => {
      task.answered = Math.max(task.answered, number);
      this.#askMore();
    };
    try {
      const reply = await request(
        network,
        task.address,
        tfWorkerMethods.getElement,
        { taskId: task.id },
        task.scope.signal,
        {
          handleAt: COMPONENTS_PATH,
          onAnswered: this.#elementBytes >= OVERLAPPED_BYTES ? onAnswered : undefined,
        },
      ).finally(() => before);
      const [components, ended, skipped] = reply as unknown as Reply;
      task.failures = 0;
      if (ended) task.ended = true;
      else if (!skipped) this.#arrive(this.#arrivalOf(components));
    } catch (cause) {
      // These are the codes that TensorFlow's own client takes for a worker that may return.
      if (hasCode(cause, 'UNAVAILABLE', 'CANCELLED', 'ABORTED')) {
        [task.lastFailure, task.retryAt] = [briefly(cause), clock.now() + backoffMs(++task.failures)];
      } else {
        const { code, message } = toFeedError(cause);
        this.#arrive(new FeedError(code, `${message} (from TensorFlow's worker ${task.address})`, { cause }));
        task.retryAt = Infinity;
      }
    }
    task.requests--;
    this.#requests--;
    if (task.ended && this.#allEnded) this.#needsNews.wake();
    this.#askMore();
    this.waitMonitor.wake();
  }

  #arrivalOf(components: Reply[0]): Arrival {
    const shell = new Block([], {
      index: Float64Array.of(this.#received++),
      pass: Float64Array.of(this.run.keys.pass),
    });
    const arrival = isBlockHandle(components)
      ? sealed(components, shell, (held) => [this.#elementOf(held as NDArray[])])
      : opened(shell.withContent([this.#elementOf(components)]));
    this.#arrivedBytes += this.#elementBytes = arrival.bytes;
    return arrival;
  }

  #discardArrived(): void {
    for (const arrived of this.#arrived.splice(0)) if (!(arrived instanceof FeedError)) arrived.discard();
  }

  #elementOf(components: NDArray[]): Element {
    const { elementSpec } = this.job.args;
    const element = withText(fromComponents(components, this.layout), elementSpec);
    if (elementSpec !== undefined) checkAgainstSpec(element, elementSpec);
    return element;
  }

  #arrive(result: Arrival | FeedError): void {
    this.#arrived.push(result);
    this.waitMonitor.wake();
  }

  #diagnose(): Diagnosis {
    const { dispatcher } = this.job;
    const open = [...this.#tasks.values()].filter(({ ended }) => !ended);
    const working = open.find(({ failures, requests }) => failures === 0 && requests > 0);
    if (working) return { subject: `TensorFlow's worker at ${working.address} to make an element`, absent: false };
    if (this.#dispatcherFailure !== undefined) return dispatcherDiagnosis(dispatcher, this.#dispatcherFailure);
    if (open.length === 0)
      return { subject: `a worker of TensorFlow's service at ${dispatcher.address}`, absent: true };
    const [{ address, lastFailure }] = open;
    const hint = 'Its dispatcher ends no epoch until a worker returns at that address';
    return {
      subject: `TensorFlow's worker at ${address}, which does not answer (${lastFailure}). ${hint}`,
      absent: true,
    };
  }
}

/** One epoch of a dataset that Python registered with TensorFlow's own service. */
export async function* readTensorFlow(job: TensorFlowJob, run: Run, repetition: number): Blocks {
  const { elementSpec } = job.args;
  const layout = (await job.structure())?.layout ?? (elementSpec === undefined ? undefined : layoutOf(elementSpec));
  await job.join(repetition);
  const reader = new TaskReader(job, run, layout);
  for (let block = reader.take(); block !== null; block = reader.take()) {
    if (block) yield block;
    else await reader.waitMonitor.wait();
    throwIfCancelled(run.signal);
  }
}
