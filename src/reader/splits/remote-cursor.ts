import { type Block, BLOCK_BYTES } from '../../engine/blocks/block';
import type { SplitCursor } from '../../engine/plan/stage';
import { type FeedError, toFeedError } from '../../errors';
import type { Missing, Split, WorkerFrame } from '../../rpc/protocol';
import { type Arrival, Arrivals, CONTENT_PATH, opened } from '../arrivals';
import { endedEarly, type FrameListener, isWorkerLoss, type Job, unpackFrame } from '../job';
import { NotReady, type Peer } from '../roster';
import { CrashBisection, type Verdicts } from './crash-bisection';
import type { Pace } from './pace';
import type { SplitCall, Workload } from './workload';

/** One worker's try at some of a cursor's units. */
export interface Attempt {
  readonly peer: Peer;
  readonly call: SplitCall;
  readonly split: Split;
  /** It runs under suspicion of crashing workers. */
  readonly careful: boolean;
  /** The worker runs nothing until this side has heard its first frame. */
  readonly handshake: boolean;
  /** The cursor's elements before this attempt's first unit. */
  readonly rowsBefore: number;
  readonly askedAt: number;
  readonly peerWasWell: boolean;
  /** The core stops reading after one frame. */
  heldBack: boolean;
  /** The cursor's number for the next element that it sends. */
  offset: number;
  bytes: number;
  started: boolean;
  watching: boolean;
}

/** A cursor's view of its feed. */
export interface CursorOwner extends Verdicts, FrameListener {
  readonly job: Job;
  readonly workload: Workload;
  readonly pace: Pace;
  /** Whether each unit is exactly one element. */
  readonly dense: boolean;
  /** How far the core may read ahead for a cursor. */
  readonly windowBytes: number;
  readonly lingerMs: number;
  bufferedBytes: number;
  hasRoomFor(cursor: RemoteCursor): boolean;
  /** Such a cursor's worker makes its first elements, and keeps them. */
  holdsBack(cursor: RemoteCursor, peer: Peer): boolean;
  /** Runs the map that a worker has left to this side. */
  widen(block: Block): Block;
  onAttemptEnded(attempt: Attempt): void;
  /** The cursor has moved on: it has new elements, fewer, or another state. */
  onCursorChanged(cursor: RemoteCursor): void;
  /** Gives the iteration's error, unless some of the workers turn out to be alive. */
  judge(cursor: RemoteCursor): Promise<FeedError | undefined>;
}

/**
 * A split that runs on workers. It alone knows how many of the split's elements have arrived, and asks for the rest
 * from there. Every worker gives the same elements, so whichever sends one first is used and other copies are dropped.
 */
export class RemoteCursor implements SplitCursor {
  readonly start: number;
  readonly end: number;
  offset: number;
  readonly attempts: Attempt[] = [];
  readonly bisection: CrashBisection;
  /** `settled` needs no more workers; `consumed` has also given its last element. */
  state: 'running' | 'settled' | 'consumed' | 'closed' = 'running';
  /** The consumer has asked, and got nothing. */
  awaited = false;
  /** It reads nothing, for want of room. */
  paused = false;
  /** It is given no worker while it is being judged, or while its input is held again. */
  #suspensions = 0;
  waitedMs = 0;
  readonly #queue = new Arrivals();
  #received: number;
  /** The first unit that is not complete, and the elements before it. */
  #unit: number;
  #rowsBefore = 0;
  #failure: FeedError | undefined;

  constructor(
    private readonly owner: CursorOwner,
    readonly whole: Split,
  ) {
    const { start, end, skip } = whole;
    [this.start, this.end, this.offset, this.#received, this.#unit] = [start, end, skip, skip, start];
    this.bisection = new CrashBisection(owner);
    this.#advance();
  }

  get failed(): boolean {
    return this.#failure !== undefined;
  }

  get suspended(): boolean {
    return this.#suspensions > 0;
  }

  get ready(): number {
    return this.#queue.run;
  }

  take(most: number): Block | undefined | null {
    // Its feed has been closed, which must not pass for the end of its elements.
    if (this.state === 'closed') return undefined;
    const before = this.#queue.bytes;
    const taken = this.#queue.take(most);
    const freed = before - this.#queue.bytes;
    this.owner.bufferedBytes -= freed;
    this.offset += taken?.length ?? 0;
    if (!taken && this.state !== 'running') {
      if (this.#failure) throw this.#failure;
      this.state = 'consumed';
      return null;
    }
    if (freed === 0 && this.awaited === !taken) return taken?.open();
    this.awaited = !taken;
    this.owner.onCursorChanged(this);
    // Being awaited lets a paused cursor read again.
    return taken?.open() ?? this.take(most);
  }

  close(): void {
    this.#endAttempts();
    this.owner.bufferedBytes -= this.#queue.bytes;
    this.#queue.clear();
    if (this.state !== 'consumed') this.state = 'closed';
    this.awaited = this.paused = false;
    this.owner.onCursorChanged(this);
  }

  ask(peer: Peer): Attempt {
    const careful = this.bisection.active;
    const handshake = careful || this.attempts.length > 0;
    const split = {
      start: this.#unit,
      end: this.bisection.limit(this.#unit, this.end),
      skip: this.#received - this.#rowsBefore,
    };
    const { windowBytes, lingerMs } = this.owner;
    const attempt: Attempt = {
      peer,
      call: this.owner.workload.call(peer, split, this.whole, {
        handshake,
        windowBytes,
        lingerMs: handshake || this.awaited ? 0 : lingerMs,
      }),
      heldBack: !this.awaited && this.owner.holdsBack(this, peer),
      split,
      careful,
      handshake,
      rowsBefore: this.#rowsBefore,
      askedAt: this.owner.job.env.clock.now(),
      peerWasWell: peer.failures === 0,
      offset: this.#received,
      bytes: 0,
      started: false,
      watching: false,
    };
    // A call opens with its whole window, since that is also the most that it is ever offered of shared memory.
    if (attempt.heldBack) attempt.call.stream.readAhead(0);
    if (this.attempts.push(attempt) === 1) this.waitedMs = 0;
    this.#watch(attempt);
    return attempt;
  }

  /** Takes in what has arrived, as far as there is room. */
  pump(): void {
    this.paused = false;
    for (const attempt of [...this.attempts]) {
      try {
        while (this.attempts.includes(attempt) && this.#pumpOnce(attempt));
      } catch (error) {
        if (isWorkerLoss(error, attempt.peer)) this.#lose(attempt, error);
        else this.#settle(toFeedError(error));
      }
    }
  }

  #pumpOnce(attempt: Attempt): boolean {
    if (!this.owner.hasRoomFor(this) && !(this.awaited && this.#queue.length === 0)) {
      this.paused = true;
      return false;
    }
    if (attempt.heldBack) attempt.call.stream.readAhead(this.owner.windowBytes);
    attempt.heldBack = false;
    const frame: WorkerFrame | undefined | null = attempt.call.stream.poll(CONTENT_PATH);
    if (frame === null) throw endedEarly();
    if (frame) this.#accept(attempt, frame);
    else this.#watch(attempt);
    return frame !== undefined;
  }

  #watch(attempt: Attempt): void {
    if (attempt.watching) return;
    attempt.watching = true;
    attempt.call.stream.call.watch('readable', () => {
      attempt.watching = false;
      if (!this.attempts.includes(attempt)) return;
      this.pump();
      this.owner.onCursorChanged(this);
    });
  }

  #accept(attempt: Attempt, frame: WorkerFrame): void {
    const { job, pace } = this.owner;
    const { arrival = attempt.call.arrivalOf?.(frame), error } = unpackFrame(frame, job, this.owner, attempt);
    attempt.started ||= !attempt.handshake;
    if (frame.started) {
      // A paused cursor may get to this frame only after the worker has died, still waiting for its go-ahead.
      attempt.started = !attempt.handshake || attempt.call.stream.call.outcome() === undefined;
      if (attempt.handshake) attempt.call.goAhead();
    }
    if (arrival)
      this.#receive(attempt, frame.narrow ? { ...arrival, open: () => this.owner.widen(arrival.open()) } : arrival);
    if (error) this.#settle(error);
    else if (frame.missing) this.#recover(attempt, frame.missing);
    else if (frame.stopping) {
      job.roster.failed(attempt.peer, new NotReady('it is stopping'), job.dispatcherAway);
      this.#endAttempt(attempt);
      this.#advance();
    } else if (frame.end) {
      const { start, end, skip } = attempt.split;
      if (skip === 0 && end > start && !attempt.careful)
        pace.record(end - start, frame.end.busyMs, attempt.bytes, this.waitedMs, job.env.clock.now() - attempt.askedAt);
      if (attempt !== this.attempts[0]) job.roster.bench(this.attempts[0].peer);
      this.#endAttempts();
      [this.#unit, this.#rowsBefore] = [end, attempt.rowsBefore + frame.end.rows];
      this.#advance();
    }
  }

  #receive(attempt: Attempt, arrival: Arrival): void {
    const known = this.#received - attempt.offset;
    attempt.offset += arrival.length;
    attempt.bytes += arrival.bytes;
    if (known >= arrival.length) {
      arrival.discard();
      return;
    }
    let fresh = arrival;
    if (known > 0) {
      const block = arrival.open();
      block.slice(0, known).drop();
      fresh = opened(block.slice(known));
    }
    this.#queue.push(fresh);
    this.owner.bufferedBytes += fresh.bytes;
    this.#received = attempt.offset;
    if (this.owner.dense) [this.#unit, this.#rowsBefore] = [this.start + this.#received, this.#received];
  }

  /** Settles the cursor if nothing is left to ask for. */
  #advance(): void {
    if (this.owner.dense) [this.#unit, this.#rowsBefore] = [this.start + this.#received, this.#received];
    this.bisection.passed(this.#unit);
    if (this.#unit >= this.end) this.#settle();
  }

  #lose(attempt: Attempt, error: unknown): void {
    const { job } = this.owner;
    job.roster.failed(attempt.peer, error, job.dispatcherAway);
    this.#endAttempt(attempt);
    this.#advance();
    // A crash can outrun the first frame, so a try without a handshake counts even if none came.
    const ran = attempt.started || (attempt.peerWasWell && !attempt.handshake);
    if (!ran || error instanceof NotReady || this.#unit >= attempt.split.end) return;
    // A long unit that gets further each time is not what stops its workers.
    if (attempt.bytes >= BLOCK_BYTES && attempt.split.end - attempt.split.start === 1) this.bisection.clear();
    this.bisection.accuse(attempt.peer, this.#unit, attempt.split.end, attempt.careful);
    if (!this.bisection.convicted) return;
    this.#endAttempts();
    this.#suspend(this.owner.judge(this));
  }

  #recover(attempt: Attempt, missing: Missing): void {
    this.#endAttempt(attempt);
    const recovery = this.owner.workload.recover?.(this.whole, attempt.peer, missing) ?? Promise.resolve();
    this.#suspend(recovery.then(() => undefined, toFeedError));
  }

  #suspend(outcome: Promise<FeedError | undefined>): void {
    this.#suspensions++;
    void outcome.then((failure) => {
      this.#suspensions--;
      if (failure && this.state === 'running') this.#settle(failure);
      this.owner.onCursorChanged(this);
    });
  }

  #settle(failure?: FeedError): void {
    this.#endAttempts();
    this.#failure = failure;
    this.state = 'settled';
  }

  #endAttempt(attempt: Attempt): void {
    this.attempts.splice(this.attempts.indexOf(attempt), 1);
    attempt.call.close();
    this.owner.onAttemptEnded(attempt);
  }

  #endAttempts(): void {
    for (const attempt of [...this.attempts]) this.#endAttempt(attempt);
  }
}
