import type { Block, Blocks } from '../../engine/blocks/block';
import type { Run } from '../../engine/plan/stage';
import { FeedError, toFeedError } from '../../errors';
import { type ClientStream, openStream } from '../../rpc/calls';
import { dispatcherMethods, type WorkerFrame, workerMethods } from '../../rpc/protocol';
import { type Diagnosis, WaitMonitor } from '../../rpc/wait-monitor';
import { onAbort, throwIfCancelled } from '../../util/signals';
import { bufferBudget, endedEarly, isWorkerLoss, unpackFrame } from '../job';
import type { JobConnection } from '../job-connection';
import { newPeer, type Peer } from '../roster';

/** Some seconds of tries at a worker that lives, but is cut off from the dispatcher and lacks the graph. */
const FAILURES_WHILE_UNLISTED = 32;
const REPORT_AGAIN_MS = 250;

interface Request {
  round: number;
  stream: ClientStream<typeof workerMethods.readRound>;
}

/** Fetches one consumer's element of each round, from the worker that the dispatcher's schedule names. */
class RoundReader {
  round: number;
  readonly waitMonitor: WaitMonitor;
  readonly #results = new Map<number, Block | FeedError>();
  /** One at a time for each worker, so that it deals its elements to rounds in their order. */
  readonly #requests = new Map<string, Request>();
  /** Who was to give each round that has not arrived. */
  readonly #promised = new Map<number, Peer>();
  /** Rounds that a worker declined to begin, as "round worker". */
  readonly #declined = new Set<string>();
  /** Every worker that a round has been asked of. One may serve on while the dispatcher does not list it. */
  readonly #peers = new Map<string, Peer>();
  readonly #reportedLost = new Set<string>();
  #bufferedBytes = 0;
  #lastReport = { text: '', at: 0 };

  constructor(
    private readonly connection: JobConnection,
    private readonly run: Run,
  ) {
    this.round = connection.joined?.round ?? 0;
    this.waitMonitor = new WaitMonitor(connection.waitOptions, () => this.#diagnose());
  }

  take(): Block | undefined {
    const result = this.#results.get(this.round);
    if (result instanceof FeedError) throw result;
    if (!result) return undefined;
    result.checkpoint = [null, this.round];
    this.#results.delete(this.round++);
    this.#bufferedBytes -= result.bytes;
    this.waitMonitor.reset();
    return result;
  }

  /** Asks for what the schedule allows, and tells the dispatcher how far this consumer is and what it cannot get. */
  advance(): void {
    if (this.run.signal.aborted) return;
    const { roster, schedule, args, env } = this.connection;
    for (const [id, { round }] of this.#requests) if (this.#workerOf(round) !== id) this.#hangUp(id);

    const missed: { round: number; workerId: string }[] = [];
    const asked = new Set<string>();
    const end = schedule ? schedule.firstRound + schedule.workerIds.length : 0;
    for (let round = this.round; round < end; round++) {
      const workerId = this.#workerOf(round);
      if (workerId === undefined || this.#results.has(round)) continue;
      const peer = this.#peerOf(workerId);
      this.#notePromise(round, peer);
      const declined = this.#declined.has(`${round} ${workerId}`);
      if (declined || this.#isLost(peer)) missed.push({ round, workerId });
      if (declined || asked.has(workerId)) continue;
      asked.add(workerId);
      const hasRoom =
        this.#bufferedBytes < bufferBudget(this.connection) &&
        round - this.round < (args.maxOutstandingRequests ?? Infinity);
      // A worker that is leaving waits for the rounds that other consumers have begun.
      if ((hasRoom || round === this.round || peer.draining) && !this.#requests.has(workerId) && roster.mayCall(peer))
        this.#ask(peer, round);
    }

    const text = `${this.round} ${missed.map(({ round, workerId }) => `${round}${workerId}`).join()}`;
    if (text === this.#lastReport.text && env.clock.now() - this.#lastReport.at < REPORT_AGAIN_MS) return;
    this.#lastReport = { text, at: env.clock.now() };
    this.connection.tell({ progress: { round: this.round, missed } });
  }

  leave(): void {
    const { connection } = this;
    const { readerId, work, args } = connection;
    for (const id of this.#requests.keys()) this.#hangUp(id);
    connection.sendLast(connection.address, dispatcherMethods.leaveJob, {
      jobId: work.jobId,
      readerId,
      round: this.round,
    });
    for (const peer of this.#peers.values()) {
      if (peer.failures === 0 && !peer.drained)
        connection.sendLast(peer.address, workerMethods.leaveTask, {
          jobId: work.jobId,
          readerId,
          consumerIndex: args.consumerIndex,
        });
    }
  }

  #workerOf(round: number): string | undefined {
    const { schedule } = this.connection;
    return schedule?.workerIds[round - schedule.firstRound];
  }

  /** One lost call may be the connection's fault, and another try then keeps the round whole. */
  #isLost(peer: Peer): boolean {
    if (this.connection.roster.has(peer)) return peer.losses >= 2;
    return peer.losses >= 1 || peer.failures >= FAILURES_WHILE_UNLISTED;
  }

  #peerOf(id: string): Peer {
    const { roster, schedule } = this.connection;
    const address = schedule?.addresses[id] ?? '';
    const peer =
      roster.peers.get(id) ??
      this.#peers.get(id) ??
      newPeer({ id, address, threads: 1, draining: false, drained: false });
    this.#peers.set(id, peer);
    return peer;
  }

  /** Says so when a round moves to another worker, unless no consumer can have had it from the first. */
  #notePromise(round: number, peer: Peer): void {
    const before = this.#promised.get(round);
    this.#promised.set(round, peer);
    if (!before || before.id === peer.id) return;
    const { onNotice, args } = this.connection;
    const declined = this.#declined.delete(`${round} ${before.id}`);
    const whole = declined || before.drained || (before.draining && before.losses === 0);
    if (whole || this.#reportedLost.has(before.id)) return;
    this.#reportedLost.add(before.id);
    onNotice(
      `The worker at ${before.address} was lost, so consumer ${args.consumerIndex ?? 0} takes a substitute ` +
        `for its elements from round ${round} on. They may not match those of consumers that it had already served`,
    );
  }

  #ask(peer: Peer, round: number): void {
    const { env, work, args, schedule } = this.connection;
    const { keys, deterministic } = this.run;
    const { numConsumers, consumerIndex } = args;
    const stream = openStream(env.network, peer.address, workerMethods.readRound);
    stream.send({
      work: { ...work, workerId: peer.id, keys, deterministic, traceFiles: this.connection.trace !== undefined },
      numConsumers,
      consumerIndex,
      round,
      firstRound: schedule?.firstRound,
    });
    stream.call.finish();
    const request = { round, stream };
    this.#requests.set(peer.id, request);
    void this.#follow(peer, request);
  }

  async #follow(peer: Peer, request: Request): Promise<void> {
    const { round, stream } = request;
    const askedAt = this.connection.env.clock.now();
    const current = (): boolean => this.#requests.get(peer.id) === request;
    try {
      for (;;) {
        const frame: WorkerFrame | null = await stream.read();
        if (!current()) return;
        if (!frame) throw endedEarly();
        const listener = { host: this.run.host, trace: this.connection.trace };
        const { arrival, error } = unpackFrame(frame, this.connection, listener, { peer, askedAt });
        const result = error ?? arrival?.open();
        if (result) this.#store(round, result);
        else if (frame.stopping) this.#declined.add(`${round} ${peer.id}`);
        else continue;
        break;
      }
    } catch (error) {
      if (!current()) return;
      if (isWorkerLoss(error, peer)) this.connection.roster.failed(peer, error, this.connection.dispatcherAway);
      else this.#store(round, toFeedError(error));
    }
    this.#hangUp(peer.id);
    this.advance();
    this.waitMonitor.wake();
  }

  #store(round: number, result: Block | FeedError): void {
    this.#results.set(round, result);
    this.#promised.delete(round);
    if (!(result instanceof FeedError)) this.#bufferedBytes += result.bytes;
  }

  #hangUp(workerId: string): void {
    this.#requests.get(workerId)?.stream.close();
    this.#requests.delete(workerId);
  }

  #diagnose(): Diagnosis {
    const { connection, round } = this;
    const { schedule, address } = connection;
    const peer = this.#peers.get(this.#workerOf(round) ?? '');
    if (peer?.failures === 0 && !peer.draining)
      return { subject: `the worker at ${peer.address}, which is alive, to make round ${round}`, absent: false };
    if (connection.dispatcherAway) return connection.dispatcherWait();
    const absence = connection.absence();
    if (absence) return absence;
    if (this.#workerOf(round) !== undefined)
      return { subject: `the dispatcher at ${address} to find a worker for round ${round}`, absent: true };
    const absent = schedule?.absentConsumers ?? [];
    const consumers = (absent.length > 0 ? absent : (schedule?.slowestConsumers ?? [])).join(', ');
    const job = `job "${connection.work.jobName}" at the dispatcher ${address}`;
    return {
      subject: `consumer ${consumers} of ${job} to ${absent.length > 0 ? 'connect' : 'catch up'}`,
      absent: absent.length > 0,
    };
  }
}

/** Coordinated reads: in each round, all consumers get consecutive elements of one worker. */
export async function* readRounds(connection: JobConnection, run: Run): Blocks {
  const reader = new RoundReader(connection, run);
  if (connection.joined?.roundIsUnsure) {
    connection.onNotice(
      `Consumer ${connection.args.consumerIndex ?? 0} takes over at round ${reader.round} from a reader that did not say ` +
        'where it stopped, so it may be out of step with the others. To be sure, restart all of them',
    );
  }
  connection.onChange(() => {
    reader.advance();
    reader.waitMonitor.wake();
  });
  onAbort(run.signal, () => reader.leave());
  for (;;) {
    throwIfCancelled(run.signal);
    const block = reader.take();
    reader.advance();
    if (block) yield block;
    else await reader.waitMonitor.wait();
  }
}
