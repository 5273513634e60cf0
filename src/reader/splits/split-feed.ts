import type { Block } from '../../engine/blocks/block';
import type { Feed, Host, Run } from '../../engine/plan/stage';
import { FeedError, toFeedError } from '../../errors';
import type { Split } from '../../rpc/protocol';
import { type Diagnosis, WaitMonitor } from '../../rpc/wait-monitor';
import { currentTrace } from '../../util/files/trace';
import { onAbort, Scope, throwIfCancelled } from '../../util/signals';
import { bufferBudget, type Job } from '../job';
import type { Peer } from '../roster';
import { confirmLoss, crashError } from './crash-report';
import { FirstPass } from './first-pass';
import { type Pace, SPLIT_BYTES } from './pace';
import { Placement, SPLITS_PER_THREAD } from './placement';
import { type Attempt, type CursorOwner, RemoteCursor } from './remote-cursor';
import type { SplitAssigner } from './split-assigner';
import { DOUBLING_MS, Spread } from './spread';
import type { SplitCall, Workload } from './workload';

/** How far fast workers may run ahead of a slow split, in splits for each that can run at once. */
const LOOKAHEAD = 4;
const MOST_BEGUN_EARLY = 8;

/** Runs a stage's splits on workers, ahead of the consumer and within a budget of bytes. */
export class SplitFeed implements Feed, CursorOwner {
  readonly shared: boolean;
  readonly host: Host;
  readonly trace = currentTrace();
  readonly dense: boolean;
  readonly pace: Pace;
  bufferedBytes = 0;
  falseAlarms = 0;

  readonly #scope: Scope;
  readonly #placement: Placement;
  readonly #waitMonitor: WaitMonitor;
  readonly #firstPass: FirstPass;
  readonly #spread: Spread;
  readonly #cursors = new Set<RemoteCursor>();
  /** Cursors that the consumer has not taken yet, in order. */
  readonly #ahead: RemoteCursor[] = [];
  readonly #orphans = new Set<RemoteCursor>();
  readonly #awaited = new Set<RemoteCursor>();
  readonly #paused = new Set<RemoteCursor>();
  /** Cursors that have failed, or will if they crash one more worker. */
  readonly #failing = new Set<RemoteCursor>();
  /** What running cursors are expected to bring. */
  readonly #promised = new Map<RemoteCursor, number>();
  #promisedBytes = 0;
  #drawnTo = 0;
  #cancelRetry: (() => void) | undefined;
  /** The last that the consumer took. */
  #latest: RemoteCursor | undefined;

  constructor(
    readonly job: Job,
    readonly workload: Workload,
    private readonly run: Run,
    private readonly source: SplitAssigner,
  ) {
    const { dense, pace, units } = workload;
    [this.shared, this.host, this.dense, this.pace] = [source.shared, run.host, dense, pace];
    this.#firstPass = new FirstPass(workload.repeating);
    this.#spread = new Spread(job, pace);
    this.#scope = new Scope(run.signal);
    this.#placement = new Placement(job, workload);
    // Planning waits for held elements whether or not the trainer does. The wait for tickets speaks for it.
    const quiet = workload.held && { connectTimeoutMs: Infinity, onNotice: () => undefined };
    this.#waitMonitor = new WaitMonitor({ ...job.waitOptions, ...quiet, signal: this.#scope.signal }, () =>
      this.#diagnose(),
    );
    if (job.watch && units < Infinity) job.watch.progress = () => this.#unitsRead() / units;
    const stopListening = job.onChange(this.#advance);
    onAbort(this.#scope.signal, () => {
      stopListening();
      this.#cancelRetry?.();
      for (const cursor of this.#cursors) cursor.close();
    });
  }

  reopen(split: Split): RemoteCursor {
    const cursor = this.#open(split);
    this.#track(cursor);
    return (this.#latest = cursor);
  }

  next(needed: boolean): RemoteCursor | undefined | null {
    const cursor = this.#next(needed);
    this.#latest = cursor ?? this.#latest;
    if (cursor && this.workload.remote) this.#beginEarly(this.workload.remote);
    return cursor;
  }

  #next(needed: boolean): RemoteCursor | undefined | null {
    if (this.#scope.signal.aborted) return undefined;
    if (this.#ahead.length === 0 && needed) this.#advance();
    if (this.#ahead.length > 0 || !needed) return this.#ahead.shift();
    throwIfCancelled(this.#scope.signal);
    const cursor = this.#draw(true);
    if (cursor) this.onCursorChanged(cursor);
    return cursor;
  }

  /** Splits that are read in turn fill the budget and the workers' slots, and each next one would then wait alone. */
  #beginEarly(least: number): void {
    const { args, roster } = this.job;
    if ((args.maxOutstandingRequests ?? args.maxBufferedBytes) !== undefined || this.shared) return;
    const wanted = Math.max(least, Math.min(MOST_BEGUN_EARLY, this.#share * roster.threads));
    for (
      let cursor;
      this.#ahead.length < wanted &&
      this.#failing.size === 0 &&
      !this.#firstPass.atBound &&
      (cursor = this.#draw(false));
    ) {
      this.#ahead.push(cursor);
      this.onCursorChanged(cursor);
    }
  }

  async wait(): Promise<void> {
    const change = this.#waitMonitor.wait();
    const elapsedMs = await (this.host.profile?.away(change, this.job.watch?.waitMeter) ?? change);
    for (const cursor of this.#awaited) {
      cursor.waitedMs += elapsedMs;
      const peer = this.#placement.hedge(cursor, cursor.waitedMs > this.pace.hedgeAfterMs(cursor.end - cursor.start));
      if (peer) this.#placement.assign(cursor, peer);
    }
    this.#advance(false);
  }

  close(): void {
    this.#scope.close();
  }

  get closed(): AbortSignal {
    return this.#scope.signal;
  }

  /** What has arrived and waits, and what is on its way. */
  get heldBytes(): number {
    return this.bufferedBytes + this.#promisedBytes;
  }

  get windowBytes(): number {
    return Math.ceil(Math.min(SPLIT_BYTES, this.#budget / (this.workload.held ? 8 : 4)));
  }

  get lingerMs(): number {
    return this.#spread.lingerMs(this.#promised.size);
  }

  hasRoomFor(cursor: RemoteCursor): boolean {
    return this.bufferedBytes < this.#budget && !this.holdsBack(cursor, cursor.attempts.at(0)?.peer);
  }

  holdsBack(cursor: RemoteCursor, peer: Peer | undefined): boolean {
    if ((this.#promised.get(cursor) ?? 0) <= SPLIT_BYTES || this.#senders === 0) return false;
    for (const earlier of this.#promised.keys()) {
      if (earlier === cursor) break;
      if (earlier.attempts.at(0)?.peer === peer) return true;
    }
    return false;
  }

  widen(block: Block): Block {
    if (this.workload.widen) return this.workload.widen(block);
    throw new FeedError(
      'FAILED_PRECONDITION',
      'A worker has planned this pipeline otherwise. Run one version everywhere',
    );
  }

  onAttemptEnded(attempt: Attempt): void {
    this.#placement.release(attempt);
  }

  onCursorChanged(cursor: RemoteCursor): void {
    if (this.#awaited.has(cursor) && !cursor.awaited) this.#waitMonitor.reset();
    if (cursor.paused && cursor.awaited) cursor.pump();
    this.#track(cursor);
    this.#advance();
  }

  async judge({ bisection, whole }: RemoteCursor): Promise<FeedError | undefined> {
    const [{ start, end }, { workload, windowBytes }] = [bisection, this];
    // A broken connection looks like a crash, so each worker is first asked for a split with nothing in it.
    const ask = (peer: Peer): SplitCall =>
      workload.call(peer, { start, end: start, skip: 0 }, whole, { handshake: false, windowBytes });
    await Promise.all(bisection.crashed.map((peer) => confirmLoss(peer, ask(peer), this.#scope.signal)));
    if (!bisection.convicted || this.#scope.signal.aborted) return undefined;
    const { crashed } = bisection;
    return crashError(workload.describe(start, end), await workload.positionsOf(start, end, whole), crashed);
  }

  /** Names the workers that the consumer waits for, if they are at work. */
  slowWorkers(): Diagnosis | undefined {
    const absence = this.job.absence();
    const cursor = [...this.#awaited].find(({ attempts }) =>
      attempts.some(({ started, peer }) => started || (!absence && peer.failures === 0)),
    );
    if (!cursor) return undefined;
    const workers = cursor.attempts.map(({ peer }) => peer.address).join(' or ');
    return {
      subject: `the worker at ${workers}, which is alive, to make ${this.workload.describe(cursor.start, cursor.end)}`,
      absent: false,
    };
  }

  get #share(): number {
    return this.run.share?.() ?? 1;
  }

  get #budget(): number {
    const bytes = bufferBudget(this.job);
    return this.#share * (this.workload.budget?.(bytes) ?? bytes);
  }

  #unitsRead(): number {
    const cursor = this.#latest;
    if (!cursor) return 0;
    return cursor.state === 'consumed' ? cursor.end : cursor.start + (this.dense ? cursor.offset : 0);
  }

  #open(split: Split): RemoteCursor {
    const cursor = new RemoteCursor(this, split);
    const bytes = this.pace.bytesOf(split.end - split.start);
    this.#cursors.add(cursor);
    this.#promised.set(cursor, bytes);
    this.#promisedBytes += bytes;
    return cursor;
  }

  #wantedUnits(): number {
    const [{ workload }, budget] = [this, this.#budget];
    const left = workload.units - this.#drawnTo;
    // What a reader of a shared job has leased, the others cannot have.
    const least = Math.max(this.shared ? 0 : this.#spread.leastUnits(budget, left), workload.leastUnits?.(budget) ?? 0);
    const tapered = workload.held ? Math.floor(Math.max(1, least, this.#spread.taperedUnits(left))) : Infinity;
    return Math.min(workload.maxUnits, tapered, this.pace.splitUnits(budget, this.#senders, least));
  }

  /**
   * Short splits, side by side, keep several workers busy and share a job fairly. Where the network is the limit,
   * they only cost calls and memory. Splits then grow long, and so many workers each send theirs one after another.
   */
  get #senders(): number {
    const { args, roster } = this.job;
    const inTurn = this.pace.linkBound && !this.workload.held && args.maxBufferedBytes === undefined;
    return inTurn ? roster.peers.size : 0;
  }

  #draw(needed: boolean): RemoteCursor | undefined | null {
    const units = Math.min(this.#wantedUnits(), this.#firstPass.unitsLeft);
    const cursor = this.source.next(units, (split) => this.#open(split), this.#advance, needed);
    if (cursor) this.#firstPass.drawn(cursor.start, (this.#drawnTo = cursor.end));
    return cursor;
  }

  #track(cursor: RemoteCursor): void {
    const running = cursor.state === 'running';
    const file = (set: Set<RemoteCursor>, belongs: boolean): unknown =>
      belongs ? set.add(cursor) : set.delete(cursor);
    file(this.#orphans, running && cursor.attempts.length === 0 && !cursor.suspended);
    file(this.#paused, running && cursor.paused);
    file(this.#awaited, cursor.awaited);
    file(this.#failing, cursor.failed || (running && cursor.bisection.lostAlone));
    if (running) return;
    if (this.#promised.has(cursor)) this.workload.onSettled?.(cursor.whole);
    this.#promisedBytes -= this.#promised.get(cursor) ?? 0;
    this.#promised.delete(cursor);
    if (cursor.state !== 'settled') this.#cursors.delete(cursor);
  }

  #mayRunAhead(): boolean {
    const { args, roster } = this.job;
    const open = this.#cursors.size;
    if (this.#failing.size > 0 || (this.#firstPass.atBound && this.#promised.size > 0)) return false;
    const mostOpen =
      args.maxOutstandingRequests ?? Math.max(2, this.#share * LOOKAHEAD * SPLITS_PER_THREAD * roster.threads);
    if (open >= mostOpen) return false;
    // The first elements may be of any size, so each thread makes only one.
    if (!this.pace.known && this.#promised.size >= Math.max(2, this.#share * roster.threads)) return false;
    // However large the elements, the next is on its way while one is used, unless the user has set the budget.
    if (open < (this.#share < 1 ? 1 : 2) && args.maxBufferedBytes === undefined) return true;
    const units = this.#wantedUnits();
    const nextBytes = open === 0 ? 0 : this.pace.bytesOf(units);
    // Each worker has one long split on its way, and the next is held back.
    if (units > 1 && nextBytes > SPLIT_BYTES && this.#senders > 0) return open < 2 * this.#share * this.#senders;
    // Splits of one element cannot shrink to fit, and threads would wait for want of them.
    const leeway = units === 1 && args.maxBufferedBytes === undefined ? 1.5 : 1;
    return this.bufferedBytes + this.#promisedBytes + nextBytes <= leeway * this.#budget;
  }

  /** If an earlier split fails the iteration, trying this suspect would cost more workers for nothing. */
  #mayBeSpared(cursor: RemoteCursor): boolean {
    return cursor.bisection.active && !cursor.awaited && [...this.#failing].some(({ start }) => start < cursor.start);
  }

  /** Starts whatever has become possible. */
  readonly #advance = (wakes = true): void => {
    if (this.#scope.signal.aborted) return;
    try {
      this.#startWork();
    } catch (error) {
      // It mostly runs in a callback, where no one would catch this. The consumer's next wait throws it.
      this.#scope.close(toFeedError(error));
    }
    if (wakes) this.#waitMonitor.wake();
  };

  #startWork(): void {
    for (const cursor of [...this.#paused]) {
      if (!this.hasRoomFor(cursor)) continue;
      cursor.pump();
      this.#track(cursor);
    }
    for (const cursor of this.#orphans) {
      const peer = this.#mayBeSpared(cursor) ? undefined : this.#placement.rescuer(cursor);
      if (!peer) continue;
      this.#placement.assign(cursor, peer);
      this.#orphans.delete(cursor);
    }
    while (this.#mayRunAhead()) {
      if (this.#promised.size >= this.#spread.mostRunning) {
        this.#cancelRetry ??= this.job.env.clock.after(DOUBLING_MS, () => {
          this.#cancelRetry = undefined;
          this.#advance();
        });
        break;
      }
      const peer = this.#placement.free();
      const cursor = peer && this.#draw(false);
      if (!cursor) break;
      if (cursor.state === 'running') this.#placement.assign(cursor, this.#placement.preferred(cursor) ?? peer);
      this.#track(cursor);
      this.#ahead.push(cursor);
    }
  }

  #diagnose(): Diagnosis {
    const idle = { subject: 'a worker with time for the next split', absent: false };
    return this.slowWorkers() ?? this.job.absence() ?? this.source.diagnose?.() ?? idle;
  }
}
