import type { Block } from '../../engine/blocks/block';
import type { Run } from '../../engine/plan/stage';
import { type FeedError, toFeedError } from '../../errors';
import { type ClientStream, openStream } from '../../rpc/calls';
import { type WorkerFrame, workerMethods } from '../../rpc/protocol';
import { Arrivals, CONTENT_PATH } from '../arrivals';
import { bufferBudget, endedEarly, isWorkerLoss, unpackFrame } from '../job';
import type { JobConnection } from '../job-connection';
import type { Peer } from '../roster';

/** A worker that has failed this often in a row no longer keeps an epoch from ending. */
const FAILURES_TO_GIVE_UP = 4;
/** Nor does one that the dispatcher has lost too, once a broken connection has had time to mend. */
const SILENCE_TO_GIVE_UP_MS = 1000;
const LEAST_ROWS_AHEAD = 64;
const MOST_ROWS_AHEAD = 1 << 18;

/** A reader's line to the task of one worker. It grants the task credit, and takes up where it was if the call breaks. */
export class TaskLink {
  /** `ended`: the task has no more. `stopped`: the worker has left. */
  state: 'reading' | 'ended' | 'stopped' = 'reading';
  /** Whether the task has ever been read to its end. */
  finished = false;
  consumed = 0;
  readonly #queue = new Arrivals();
  #stream: ClientStream<typeof workerMethods.readTask> | undefined;
  #started = false;
  #askedAt = 0;
  #disconnectedAt: number;
  #received = 0;
  #reported = 0;
  #failure: FeedError | undefined;

  constructor(
    private readonly connection: JobConnection,
    private readonly run: Run,
    public peer: Peer,
    private readonly onChange: () => void,
  ) {
    this.#disconnectedAt = connection.env.clock.now();
  }

  get live(): boolean {
    return this.state === 'reading' && this.#started;
  }

  get empty(): boolean {
    return this.#queue.length === 0 && !this.#failure;
  }

  /** Whether there is nothing more to wait for. */
  get settled(): boolean {
    const { roster, env } = this.connection;
    const silent = !roster.has(this.peer) && env.clock.now() - this.#disconnectedAt >= SILENCE_TO_GIVE_UP_MS;
    return this.state !== 'reading' || (!this.#started && (silent || this.peer.losses >= FAILURES_TO_GIVE_UP));
  }

  take(most: number): Block | undefined {
    const taken = this.#queue.take(most);
    if (!taken && this.#failure) throw this.#failure;
    this.consumed += taken?.length ?? 0;
    if (taken && (this.#queue.length === 0 || most > 1 || 2 * (this.consumed - this.#reported) >= this.#rowsAhead())) {
      this.#stream?.send(this.#credit());
    }
    return taken?.open();
  }

  /** Calls the worker, if that is needed and may work. */
  connect(): void {
    const { env, roster, work, readerId } = this.connection;
    this.peer = roster.peers.get(this.peer.id) ?? this.peer;
    const gone = !roster.has(this.peer) && this.peer.losses >= FAILURES_TO_GIVE_UP;
    if (this.#stream || this.state !== 'reading' || this.#failure || gone || !roster.mayCall(this.peer)) return;
    this.#askedAt = env.clock.now();
    const credit = this.#credit();
    const { keys, deterministic } = this.run;
    this.#stream = openStream(env.network, this.peer.address, workerMethods.readTask, credit.windowBytes);
    this.#stream.send({
      ...credit,
      work: { ...work, workerId: this.peer.id, keys, deterministic, traceFiles: this.connection.trace !== undefined },
      readerId,
      received: this.#received,
    });
    this.#pump();
  }

  disconnect(): void {
    this.#stream?.close();
    this.#stream = undefined;
    if (this.#started) this.#disconnectedAt = this.connection.env.clock.now();
    this.#started = false;
  }

  close(): void {
    this.disconnect();
    this.#queue.clear();
  }

  /** A reader of a shared job takes little beyond what it has shown that it uses. */
  #rowsAhead(): number {
    const { jobName, maxOutstandingRequests = MOST_ROWS_AHEAD } = this.connection.args;
    const wanted =
      jobName === undefined
        ? Math.max(LEAST_ROWS_AHEAD, 4 * this.consumed)
        : Math.max(1, Math.floor(this.consumed / 4));
    return Math.min(maxOutstandingRequests, wanted);
  }

  #credit(): { consumed: number; limit: number; windowBytes: number } {
    this.#reported = this.consumed;
    const windowBytes = Math.ceil(bufferBudget(this.connection) / Math.max(1, this.connection.roster.peers.size));
    return { consumed: this.consumed, limit: this.consumed + this.#rowsAhead(), windowBytes };
  }

  #pump(): void {
    const stream = this.#stream;
    try {
      while (stream && this.#stream === stream) {
        const frame = stream.poll(CONTENT_PATH);
        if (frame === null) throw endedEarly();
        if (!frame) {
          stream.call.watch('readable', () => {
            if (this.#stream !== stream) return;
            this.#pump();
            this.onChange();
          });
          return;
        }
        this.#accept(frame);
      }
    } catch (error) {
      this.disconnect();
      if (isWorkerLoss(error, this.peer))
        this.connection.roster.failed(this.peer, error, this.connection.dispatcherAway);
      else this.#failure = toFeedError(error);
    }
  }

  #accept(frame: WorkerFrame): void {
    const listener = { host: this.run.host, trace: this.connection.trace };
    const { arrival, error } = unpackFrame(frame, this.connection, listener, {
      peer: this.peer,
      askedAt: this.#askedAt,
    });
    this.#started = true;
    if (arrival) {
      this.#queue.push(arrival);
      this.#received += arrival.length;
    }
    this.#failure = error;
    if (frame.end) [this.state, this.finished] = ['ended', true];
    if (frame.stopping) this.state = 'stopped';
    if (error || this.state !== 'reading') this.disconnect();
  }
}
