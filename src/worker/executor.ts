import { inferSpec } from '../dataset/element-spec';
import type { Blocks } from '../engine/block';
import { failingIfAllDropped } from '../engine/ignored-errors';
import { readAhead } from '../engine/operators/prefetch';
import { plan } from '../engine/plan';
import { readSplit } from '../engine/read';
import type { Host, Run, SplitStage } from '../engine/stage';
import { changeBlocks } from '../engine/streams';
import { Widening } from '../engine/widening';
import { FeedError, invalid } from '../errors';
import { deserializeGraph } from '../graph/manifest';
import { asFatal } from '../interop/protocol';
import { hasOwnTasks, type RelayProgress } from '../interop/relay';
import { native } from '../native/addon';
import { ServiceReader } from '../reader/service-reader';
import { type Call, COMPRESSIONS, type EnvironmentFor } from '../rpc/network';
import { plainKeys, type Wire, workerMethods } from '../rpc/protocol';
import { Stream } from '../rpc/stream';
import { aCount, integerIn, oneOf } from '../util/checks';
import { toErrorData } from '../util/error-data';
import { notice } from '../util/notice';
import { Scope, unlessCancelled } from '../util/signals';
import { Findings } from './findings';
import { blobSpace, CONTENT_KEY, type Executors, graphSpace, holdsTask, type Order, type TaskStatus } from './orders';
import { Outbox } from './outbox';
import { Relay } from './relay';
import { readForGuest } from './relay-reader';
import { replay } from './replay';
import { Rounds } from './rounds';
import { Task } from './task';
import { TaskPipeline, taskRun } from './task-pipeline';
import { WorkMeter } from './work-meter';

type LoadedGraph = ReturnType<typeof deserializeGraph> & { meter: WorkMeter };

/** As long as the dispatcher gives the readers of a shared job by default. */
const READER_TIMEOUT_MS = 10_000;

interface Held {
  scope: Scope;
  findings: Findings;
  runner: Task | Rounds;
  /** Left out where the runner reads another job. */
  pipeline?: TaskPipeline;
  /** By task id. */
  relays: Map<number, Relay>;
  /** Resolves when a job that the runner has read knows that it has left. */
  settled?: () => Promise<void>;
}

/** Answers orders on the current thread. */
export class Executor implements Executors {
  readonly #graphs = new Map<string, LoadedGraph>();
  readonly #tasks = new Map<string, Held>();
  #draining = false;
  #ignoredForGuests = 0;

  constructor(
    private readonly environmentFor: EnvironmentFor,
    private readonly activity?: Float64Array,
    private readonly maxElementBytes?: number,
  ) {}

  async answer(order: Order, call: Call): Promise<RelayProgress | undefined> {
    if (order.method !== 'element') return this.#sendFrames(order, call).then(() => undefined);
    try {
      return await this.#relayFor(order).answer(order.request, call);
    } catch (error) {
      call.finish(asFatal(error));
      return undefined;
    }
  }

  async #sendFrames(order: Order, call: Call): Promise<void> {
    const scope = new Scope();
    call.watch('done', () => scope.close());
    let outbox: Outbox | undefined;
    try {
      const held = holdsTask(order) ? this.#taskFor(order) : undefined;
      const findings = held?.findings ?? this.#findingsFor(order, scope.signal);
      const compression = oneOf(COMPRESSIONS)(order.work.compression, 'the compression');
      const { meter } = this.#graphOf(order);
      outbox = new Outbox(call, compression, this.environmentFor().clock, findings, !held, meter, this.maxElementBytes);
      outbox.flush({ started: true });
      if (order.method === 'split') await this.#sendSplit(order, call, outbox, findings, scope.signal);
      else if (order.method === 'spec')
        outbox.flush({ elementSpec: JSON.stringify(await inferSpec(this.#graphOf(order).root)) });
      else if (order.method === 'replay') await this.#replay(order, call, scope.signal);
      else if (order.method === 'task' && held?.runner instanceof Task) {
        const { input, output } = workerMethods.readTask;
        await held.runner.serve(order.request, new Stream(call, input, output), outbox, scope.signal);
      } else if (order.method === 'round' && held?.runner instanceof Rounds)
        await this.#sendRound(order, held.runner, call, outbox, scope.signal);
      else
        throw new FeedError('FAILED_PRECONDITION', 'The readers of this job disagree on whether reads are coordinated');
    } catch (error) {
      const frame = { error: toErrorData(error) };
      if (outbox) outbox.flush(frame);
      else call.sendFrame(frame, 'none');
    } finally {
      scope.close();
    }
  }

  leave({ jobId, readerId, consumed, consumerIndex }: Wire.LeaveTaskRequest): void {
    const runner = this.#tasks.get(jobId)?.runner;
    if (runner instanceof Task) runner.leave(readerId, consumed);
    else if (consumerIndex !== undefined) runner?.leave(consumerIndex);
  }

  async dropTask(jobId: string): Promise<void> {
    const held = this.#tasks.get(jobId);
    this.#tasks.delete(jobId);
    held?.scope.close();
    await Promise.all([held?.settled?.(), held?.runner.close()]);
  }

  statusOf(jobId: string): TaskStatus | undefined {
    const { runner, pipeline } = this.#tasks.get(jobId) ?? {};
    return runner && pipeline && { mark: pipeline.checkpoint, heldBytes: runner.heldBytes + pipeline.heldBytes };
  }

  pauseTasks(jobIds: string[]): void {
    for (const [jobId, { pipeline }] of this.#tasks) pipeline?.setPaused(jobIds.includes(jobId));
  }

  forgetGraph(graphId: string): void {
    this.#graphs.delete(graphId);
  }

  finishRounds(): boolean {
    this.#draining = true;
    return [...this.#tasks.values()].every(({ runner }) => !(runner instanceof Rounds) || runner.whole);
  }

  #graphOf({ self, work: { graphId } }: Order): LoadedGraph {
    let graph = this.#graphs.get(graphId);
    if (!graph) {
      const manifest = native.findShared(graphSpace(self.id, graphId), CONTENT_KEY) as string;
      const loaded = deserializeGraph(
        manifest,
        (blobId) => native.findShared(blobSpace(self.id, blobId), CONTENT_KEY),
        this.environmentFor().credentials,
      );
      graph = { ...loaded, meter: new WorkMeter(this.environmentFor().clock, loaded.nodes, this.activity) };
      this.#graphs.set(graphId, graph);
    }
    return graph;
  }

  #findingsFor(order: Order, signal: AbortSignal): Findings {
    const findings = new Findings(this.#graphOf(order));
    if (order.work.traceFiles) findings.traceFiles(signal);
    return findings;
  }

  #runOf(order: Order, signal: AbortSignal, findings?: Findings): Run {
    const { self, work } = order;
    const graph = this.#graphOf(order);
    const keys = plainKeys(work.keys);
    const services = new ServiceReader(this.environmentFor, keys.epoch);
    const host: Host = {
      clock: this.environmentFor().clock,
      activity: this.activity,
      profile: graph.meter.profile,
      jobId: work.jobId,
      readService: (node, run, mark) => services.read(node, run, mark),
      spaceFor: (node) =>
        graph.placeOf.has(node) ? `${graphSpace(self.id, graph.id)}${graph.placeOf.get(node) ?? 0}/` : undefined,
      onIgnored: (error) => findings?.onIgnored(error),
      onRandomFilter: findings?.onRandomFilter,
    };
    return { host, keys, signal, deterministic: work.deterministic };
  }

  #taskFor(order: Order): Held {
    const known = this.#tasks.get(order.work.jobId);
    if (known) return known;
    const env = this.environmentFor();
    const graph = this.#graphOf(order);
    const scope = new Scope();
    const findings = this.#findingsFor(order, scope.signal);
    const roundSize = order.method === 'round' ? integerIn(1)(order.request.numConsumers, 'numConsumers') : undefined;
    const run = taskRun(graph.root, this.#runOf(order, scope.signal, findings), order.self.id, roundSize);
    const pipeline = new TaskPipeline(env, order, graph, graph.meter);
    const open = (inner: Run): Blocks =>
      findings.watch(failingIfAllDropped(graph.root, inner, (counted) => pipeline.open(counted)));
    const runner = roundSize
      ? new Rounds(readAhead(open, run, roundSize), roundSize)
      : new Task(open(run), env.clock, order.work.jobName === '' ? Infinity : READER_TIMEOUT_MS);
    const held = { scope, findings, runner, pipeline, relays: new Map() };
    this.#tasks.set(order.work.jobId, held);
    return held;
  }

  #relayFor(order: Order & { method: 'element' }): Relay {
    const { guest, start } = order.request;
    const held = hasOwnTasks(guest.join as Wire.Join) ? this.#taskFor(order) : this.#readerFor(order);
    // TensorFlow's protocol has no place for these, so the worker's log gets one for each power of ten.
    for (const { message } of held.findings.ignored.splice(0)) {
      if (Number.isInteger(Math.log10(++this.#ignoredForGuests)))
        notice(
          `ignoreErrors() has dropped ${this.#ignoredForGuests} of Python readers' elements; the latest: ${message}`,
        );
    }
    const relay =
      held.relays.get(start.taskId) ??
      new Relay(held.runner as Task, guest, start, this.environmentFor().clock, held.scope.signal);
    held.relays.set(start.taskId, relay);
    return relay;
  }

  #readerFor(order: Order & { method: 'element' }): Held {
    let held = this.#tasks.get(order.work.jobId);
    if (!held) {
      const scope = new Scope();
      const findings = this.#findingsFor(order, scope.signal);
      const run = this.#runOf(order, scope.signal, findings);
      const { blocks, settled } = readForGuest(this.environmentFor, order.request, run);
      // What a reader of a shared job has taken is lost to the others.
      const rowsAhead = order.request.guest.join?.jobName === '' ? 1 : 0;
      const runner = new Task(blocks, run.host.clock, Infinity, rowsAhead);
      held = { scope, findings, runner, relays: new Map(), settled };
      this.#tasks.set(order.work.jobId, held);
    }
    return held;
  }

  async #sendSplit(
    order: Order & { method: 'split' },
    call: Call,
    outbox: Outbox,
    findings: Findings,
    signal: AbortSignal,
  ): Promise<void> {
    const run = this.#runOf(order, signal, findings);
    const { node, split, handshake, widens } = order.request;
    const { nodes, meter } = this.#graphOf(order);
    const last = nodes.at(node);
    const stage = last && plan(last);
    if (!split || !stage || stage.kind === 'gathered')
      throw invalid('a stage that can be split, and a split', 'the node of a request', node);
    const start = aCount(split.start, 'the start of a split');
    const end = integerIn(start, Math.min(stage.units, Number.MAX_SAFE_INTEGER))(split.end, 'the end of a split');
    const skip = aCount(split.skip, 'the offset in a split');
    if (handshake) await readerHasEnded(call);

    const { clock } = run.host;
    const startedAt = clock.now();
    let rows = 0;
    const read = (from: SplitStage): Blocks => readSplit(from, { start, end, skip }, run, (count) => (rows += count));
    // A ceiling is on the elements that the reader gets, which only their making can tell.
    const widening = widens && this.maxElementBytes === undefined ? Widening.of(stage) : undefined;
    outbox.narrow = widening?.pays === true;
    let blocks = findings.watch(read(widening && widening.pays !== false ? widening.input : stage));
    if (widening && widening.pays === undefined) blocks = changeBlocks(blocks, (block) => widening.apply(block, run));
    await outbox.sendAll(order.work.forTask ? blocks : changeBlocks(blocks, meter.made));
    outbox.flush({ end: { rows, busyMs: clock.now() - startedAt - outbox.blockedMs } });
  }

  #replay(order: Order & { method: 'replay' }, call: Call, signal: AbortSignal): Promise<void> {
    const { lostWorkerId, numConsumers } = order.request;
    const { input, output } = workerMethods.replayTask;
    const { root } = this.#graphOf(order);
    const { host, ...run } = taskRun(root, this.#runOf(order, signal), lostWorkerId, numConsumers || undefined);
    // No reader is to hear of its time.
    const quiet = { ...host, profile: undefined };
    return replay(root, { ...run, host: quiet }, order.request, new Stream(call, input, output));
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

async function readerHasEnded(call: Call): Promise<void> {
  const { input, output } = workerMethods.readSplit;
  const stream = new Stream(call, input, output);
  while (await stream.read());
}
