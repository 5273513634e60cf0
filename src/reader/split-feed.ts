import type { Block } from '../engine/block';
import { sourcePositions } from '../engine/read';
import { cycleOf, type Feed, type Host, isDense, type Lane, type Run, type SplitStage } from '../engine/stage';
import { Widening } from '../engine/widening';
import { FeedError } from '../errors';
import { hasFunctions } from '../graph/walk';
import { openStream } from '../rpc/calls';
import { type Split, workerMethods } from '../rpc/protocol';
import { type Diagnosis, Vigil } from '../rpc/vigil';
import { currentTrace } from '../util/file-trace';
import { onAbort, Scope } from '../util/signals';
import { confirmLoss, crashError } from './crash';
import { FirstPass } from './first-pass';
import { bufferBudget, type Job } from './job';
import { Pace, SPLIT_BYTES } from './pace';
import { Placement, SPLITS_PER_THREAD } from './placement';
import { type Attempt, type LaneOwner, RemoteLane, type SplitStream } from './remote-lane';
import type { Peer } from './roster';
import type { SplitSource } from './split-source';
import { MAX_TRACEABLE_UNITS, type Suspicion } from './suspicion';

/** How far fast workers may run ahead of a slow split, in splits for each that can run at once. */
const LOOKAHEAD = 4;

function describeUnits(dense: boolean, start: number, end: number): string {
  const noun = dense ? 'element' : 'input';
  return end - start === 1 ? `${noun} ${start}` : `${noun}s ${start} to ${end - 1}`;
}

/** Runs a stage's splits on workers, ahead of the consumer and within a budget of bytes. */
export class SplitFeed implements Feed, LaneOwner {
  readonly shared: boolean;
  readonly host: Host;
  readonly trace = currentTrace();
  readonly dense: boolean;
  readonly pace = new Pace();
  bufferedBytes = 0;
  acquittals = 0;

  readonly #scope: Scope;
  readonly #placement: Placement;
  readonly #vigil: Vigil;
  readonly #maxUnits: number;
  readonly #firstPass: FirstPass;
  readonly #widening: Widening | undefined;
  readonly #lanes = new Set<RemoteLane>();
  /** Lanes that the consumer has not taken yet, in order. */
  readonly #ahead: RemoteLane[] = [];
  readonly #orphans = new Set<RemoteLane>();
  readonly #awaited = new Set<RemoteLane>();
  readonly #paused = new Set<RemoteLane>();
  /** Lanes that have failed, or will if they crash one more worker. */
  readonly #failing = new Set<RemoteLane>();
  /** What running lanes are expected to bring. */
  readonly #promised = new Map<RemoteLane, number>();
  #promisedBytes = 0;
  /** The last that the consumer took. */
  #latest: RemoteLane | undefined;

  /** `place` is that of the stage's node in the graph's manifest. */
  constructor(
    readonly job: Job,
    private readonly stage: SplitStage,
    private readonly place: number,
    private readonly run: Run,
    private readonly source: SplitSource,
  ) {
    [this.shared, this.host, this.dense] = [source.shared, run.host, isDense(stage)];
    this.#maxUnits = cycleOf(stage) ? 1 : hasFunctions(stage.node) ? MAX_TRACEABLE_UNITS : Infinity;
    // A task has one worker, and the other readers of a shared job run ahead anyway.
    const spreads = hasFunctions(stage.node) && !job.work.forTask && !source.shared;
    this.#firstPass = new FirstPass(spreads ? stage.node : undefined);
    // A task's thread must stay free to answer its readers.
    this.#widening = job.work.forTask ? undefined : Widening.of(stage);
    this.#scope = new Scope(run.signal);
    this.#placement = new Placement(job);
    this.#vigil = new Vigil({ ...job.patience, signal: this.#scope.signal }, () => this.#diagnose());
    if (job.watch && stage.units < Infinity) job.watch.progress = () => this.#unitsRead() / stage.units;
    const stopListening = job.onChange(this.#advance);
    onAbort(this.#scope.signal, () => {
      stopListening();
      for (const lane of this.#lanes) lane.close();
    });
  }

  reopen(split: Split): Lane {
    const lane = this.#open(split);
    this.#track(lane);
    return (this.#latest = lane);
  }

  next(needed: boolean): Lane | undefined | null {
    const lane = this.#next(needed);
    this.#latest = lane ?? this.#latest;
    return lane;
  }

  #next(needed: boolean): RemoteLane | undefined | null {
    if (this.#scope.signal.aborted) return undefined;
    if (this.#ahead.length === 0 && needed) this.#advance();
    if (this.#ahead.length > 0 || !needed) return this.#ahead.shift();
    const lane = this.#draw();
    if (lane) this.onLaneChanged(lane);
    return lane;
  }

  async wait(): Promise<void> {
    const change = this.#vigil.wait();
    const elapsedMs = await (this.host.profile?.away(change, this.job.watch?.waitMeter) ?? change);
    for (const lane of this.#awaited) {
      lane.waitedMs += elapsedMs;
      const peer = this.#placement.hedge(lane, lane.waitedMs > this.pace.hedgeAfterMs(lane.end - lane.start));
      if (peer) this.#placement.assign(lane, peer);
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
    return Math.min(SPLIT_BYTES, bufferBudget(this.job) / 4);
  }

  hasRoomFor(lane: RemoteLane): boolean {
    return this.bufferedBytes < bufferBudget(this.job) && !this.holdsBack(lane);
  }

  holdsBack(lane: RemoteLane): boolean {
    if ((this.#promised.get(lane) ?? 0) <= SPLIT_BYTES || !this.#flows()) return false;
    const [first] = this.#promised.keys();
    return lane !== first;
  }

  widen(block: Block): Block {
    if (this.#widening) return this.#widening.apply(block, this.run);
    throw new FeedError(
      'FAILED_PRECONDITION',
      'A worker has planned this pipeline otherwise. Run one version everywhere',
    );
  }

  open(peer: Peer, split: Split, handshake: boolean): SplitStream {
    const { env, work } = this.job;
    const stream = openStream(env.network, peer.address, workerMethods.readSplit, this.windowBytes);
    stream.send({
      work: { ...work, workerId: peer.id, keys: this.run.keys, traceFiles: this.trace !== undefined },
      node: this.place,
      split,
      handshake,
      widens: this.#widening !== undefined,
    });
    if (!handshake) stream.call.finish();
    return stream;
  }

  onAttemptEnded(attempt: Attempt): void {
    this.#placement.release(attempt);
  }

  onLaneChanged(lane: RemoteLane): void {
    if (this.#awaited.has(lane) && !lane.awaited) this.#vigil.reset();
    if (lane.paused && lane.awaited) lane.pump();
    this.#track(lane);
    this.#advance();
  }

  async judge(suspicion: Suspicion): Promise<FeedError | undefined> {
    const { start, end } = suspicion;
    // A broken connection looks like a crash, so each worker is first asked for a split with nothing in it.
    const ask = (peer: Peer): SplitStream => this.open(peer, { start, end: start, skip: 0 }, false);
    await Promise.all(suspicion.crashed.map((peer) => confirmLoss(peer, ask(peer), this.#scope.signal)));
    if (!suspicion.convicted || this.#scope.signal.aborted) return undefined;
    const { crashed } = suspicion;
    const positions = await sourcePositions(this.stage, start, end, this.run);
    return crashError(describeUnits(this.dense, start, end), positions, crashed);
  }

  #unitsRead(): number {
    const lane = this.#latest;
    if (!lane) return 0;
    return lane.state === 'consumed' ? lane.end : lane.start + (this.dense ? lane.offset : 0);
  }

  #open(split: Split): RemoteLane {
    const lane = new RemoteLane(this, split);
    const bytes = this.pace.bytesOf(split.end - split.start);
    this.#lanes.add(lane);
    this.#promised.set(lane, bytes);
    this.#promisedBytes += bytes;
    return lane;
  }

  #wantedUnits(): number {
    return Math.min(this.#maxUnits, this.pace.splitUnits(bufferBudget(this.job), this.#flows()));
  }

  /**
   * Short splits, side by side, keep several workers busy and share a job fairly. Where one full link is the limit,
   * they only cost calls and memory. Splits then grow long, and are read one after another.
   */
  #flows(): boolean {
    const { args, roster } = this.job;
    return this.pace.linkBound && roster.peers.size === 1 && !this.shared && args.maxBufferedBytes === undefined;
  }

  #draw(): RemoteLane | undefined | null {
    const units = Math.min(this.#wantedUnits(), this.#firstPass.unitsLeft);
    const lane = this.source.next(units, (split) => this.#open(split), this.#advance);
    if (lane) this.#firstPass.drawn(lane.start, lane.end);
    return lane;
  }

  #track(lane: RemoteLane): void {
    const running = lane.state === 'running';
    const file = (set: Set<RemoteLane>, belongs: boolean): unknown => (belongs ? set.add(lane) : set.delete(lane));
    file(this.#orphans, running && lane.attempts.length === 0 && !lane.onTrial);
    file(this.#paused, running && lane.paused);
    file(this.#awaited, lane.awaited);
    file(this.#failing, lane.failed || (running && lane.suspicion.lostAlone));
    if (running) return;
    this.#promisedBytes -= this.#promised.get(lane) ?? 0;
    this.#promised.delete(lane);
    if (lane.state !== 'settled') this.#lanes.delete(lane);
  }

  #mayRunAhead(): boolean {
    const { args, roster } = this.job;
    const open = this.#lanes.size;
    if (this.#failing.size > 0 || (this.#firstPass.atBound && this.#promised.size > 0)) return false;
    if (open >= (args.maxOutstandingRequests ?? LOOKAHEAD * SPLITS_PER_THREAD * roster.threads)) return false;
    // The first elements may be of any size, so each thread makes only one.
    if (!this.pace.known && this.#promised.size >= Math.max(2, roster.threads)) return false;
    // However large the elements, the next is on its way while one is used, unless the user has set the budget.
    if (open < 2 && args.maxBufferedBytes === undefined) return true;
    const units = this.#wantedUnits();
    const nextBytes = open === 0 ? 0 : this.pace.bytesOf(units);
    // Splits of one element cannot shrink to fit, and threads would wait for want of them.
    const leeway = units === 1 && args.maxBufferedBytes === undefined ? 1.5 : 1;
    return this.bufferedBytes + this.#promisedBytes + nextBytes <= leeway * bufferBudget(this.job);
  }

  /** If an earlier split fails the iteration, trying this suspect would cost more workers for nothing. */
  #mayBeSpared(lane: RemoteLane): boolean {
    return lane.suspicion.active && !lane.awaited && [...this.#failing].some(({ start }) => start < lane.start);
  }

  /** Starts whatever has become possible. */
  readonly #advance = (wakes = true): void => {
    if (this.#scope.signal.aborted) return;
    for (const lane of [...this.#paused]) {
      if (!this.hasRoomFor(lane)) continue;
      lane.pump();
      this.#track(lane);
    }
    for (const lane of this.#orphans) {
      const peer = this.#mayBeSpared(lane) ? undefined : this.#placement.rescuer(lane);
      if (!peer) continue;
      this.#placement.assign(lane, peer);
      this.#orphans.delete(lane);
    }
    while (this.#mayRunAhead()) {
      const peer = this.#placement.free();
      const lane = peer && this.#draw();
      if (!lane) break;
      if (lane.state === 'running') this.#placement.assign(lane, peer);
      this.#track(lane);
      this.#ahead.push(lane);
    }
    if (wakes) this.#vigil.wake();
  };

  #diagnose(): Diagnosis {
    const absence = this.job.absence();
    const lane = [...this.#awaited].find(({ attempts }) =>
      attempts.some(({ started, peer }) => started || (!absence && peer.failures === 0)),
    );
    if (lane) {
      const workers = lane.attempts.map(({ peer }) => peer.address).join(' or ');
      return {
        subject: `the worker at ${workers}, which is alive, to make ${describeUnits(this.dense, lane.start, lane.end)}`,
        absent: false,
      };
    }
    return absence ?? this.source.diagnose?.() ?? { subject: 'a worker with time for the next split', absent: false };
  }
}
