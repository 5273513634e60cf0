import type { Element } from '../../element/types';
import { type Block, type Blocks, START } from '../../engine/blocks/block';
import { plan } from '../../engine/plan/plan';
import { whyUnrepeatable } from '../../engine/plan/repeatable';
import type { Host } from '../../engine/plan/stage';
import { IgnoredErrors } from '../../engine/run/ignored-errors';
import { openStage } from '../../engine/run/open';
import { inFirstOrders } from '../../engine/shuffling/first-orders';
import { toFeedError } from '../../errors';
import { attachmentsOf, type GraphNode } from '../../graph/node';
import { capturingOnce } from '../../graph/user-function';
import { distributedNodesOf, nodesOf } from '../../graph/walk';
import { FetchedGraphs } from '../../reader/fetched-graphs';
import type { Forwarding } from '../../reader/forwarding';
import { ServiceReader } from '../../reader/service-reader';
import { Gauge, type OperatorTime } from '../../reader/stats/gauge';
import type { Bottleneck } from '../../reader/stats/verdict';
import { nativeEnvironment } from '../../rpc/native-network';
import { checkStamps } from '../../sources/frozen';
import { systemClock } from '../../util/clock';
import { keepingAlive, nextTurn, turnIsOver } from '../../util/event-loop';
import { notice } from '../../util/notice';
import { Scope, throwIfCancelled, unlessCancelled } from '../../util/signals';
import { DrawnSeed } from './drawn-seed';
import { type FunctionIdentities, identifyFunctions } from './function-identities';
import { LeakGuard } from './leaking-splits';
import { isReweighted, type Mixes, mixesOf, reweighted, withMixes } from './reweighting';
import {
  checkResumable,
  type Identity,
  identityOf,
  type IteratorState,
  type Position,
  saveState,
  type StateSeries,
  stateSeries,
} from './saved-state';
import { ShardedEnd } from './sharded-end';

export interface IteratorStats {
  /** How many elements this iterator has returned. */
  elements: number;
  /** How many errors `ignoreErrors()` has dropped. */
  ignoredErrors: number;
  /** Time that `next()` has spent waiting for input. */
  waitedMs: number;
  /** Time from the first `next()` until now, or until the end. */
  elapsedMs: number;
  /** This and the next leave out the time before the first element. */
  elementsPerSecond: number;
  /** The share of its time that the caller has waited for input, from 0 to 1. */
  waitShare: number;
  /** How many workers it reads from. */
  workers: number;
  /** The time in each operator that has run, in the pipeline's order. */
  operators: OperatorTime[];
  /** What sets the pace. Only with `workers` would more of them help. */
  bottleneck: Bottleneck;
  /** The same in words, with what to do. */
  verdict: string;
}

/** What a dataset keeps from one iteration to the next. */
export interface Progress {
  nextEpoch: number;
  drawn: DrawnSeed;
}

const DONE: IteratorReturnResult<undefined> = Object.freeze({ done: true, value: undefined });

/** One epoch of a dataset. */
export class DatasetIterator<T> implements AsyncIterableIterator<T> {
  /** The pipeline as it was built, or in the orders of a state. */
  readonly #root: GraphNode;
  readonly #gauge: Gauge;
  readonly #scope = new Scope();
  readonly #signals: AbortSignal[];
  readonly #services: ServiceReader;
  readonly #fetched: FetchedGraphs;
  readonly #ignored: IgnoredErrors;
  readonly #end: ShardedEnd | undefined;
  /** The pipeline as it runs in this epoch. */
  #running: GraphNode;
  #position: Position | undefined;
  #blocks: Blocks | undefined;
  #leaks: LeakGuard | undefined;
  #block: Block | undefined;
  #at = 0;
  #pending: Promise<unknown> | undefined;
  #fetching = false;
  #closing: Promise<void> | undefined;
  #functions: FunctionIdentities | undefined;
  #identity: Identity | undefined;

  /** @internal */
  constructor(
    private readonly built: GraphNode,
    private readonly progress: Progress,
    private readonly from: { epoch?: number; position?: Position; maySave?: boolean; proxyFor?: string },
  ) {
    const { shifted, consumed = 0, orders, mixes } = from.position ?? {};
    const root = (this.#root = orders ? inFirstOrders(built) : built);
    this.#end = ShardedEnd.of(root);
    this.#running = (shifted ? this.#end?.skipping(consumed) : undefined) ?? (mixes ? withMixes(root, mixes) : root);
    this.#fetched = new FetchedGraphs(from.position?.registered);
    const links = nodesOf(root).flatMap((node) => attachmentsOf(node).link ?? []);
    this.#signals = links.flatMap((link) => link.signal ?? []);
    this.#gauge = new Gauge(systemClock, this.#running);
    this.#services = new ServiceReader(nativeEnvironment, from.epoch, this.#fetched, this.#gauge);
    if (from.proxyFor !== undefined) [this.#gauge.process, this.#services.proxy] = [from.proxyFor, {}];
    this.#ignored = new IgnoredErrors(links.findLast((link) => link.onNotice)?.onNotice ?? notice);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<IteratorResult<T, undefined>> {
    if (!this.#pending && this.#hasElement() && !turnIsOver()) return Promise.resolve(this.#deliver());
    const result: Promise<IteratorResult<T, undefined>> = this.#advance(this.#pending, this.#deliver).finally(() => {
      if (this.#pending === result) this.#pending = undefined;
    });
    this.#pending = result;
    return result;
  }

  /** Ends the iteration, and the work on it. `state()` still says where it stood. */
  async return(): Promise<IteratorReturnResult<undefined>> {
    await keepingAlive(this.#close());
    return DONE;
  }

  /** The place after the last element that `next()` returned, for `iterator({ resume })`. */
  state(): IteratorState {
    checkResumable(this.#root, this.#fetched.whyUnrepeatable);
    return saveState(this.#ownIdentity(), this.#positionAt(0));
  }

  /** @internal Up to `most` next elements at once. Undefined at the end. */
  async nextBlock(most: number): Promise<Block | undefined> {
    return (await this.#advance(undefined, () => ({ done: false, value: this.#deliverBlock(most) }))).value;
  }

  /** @internal The states around each of the elements that `nextBlock` last gave, if there are any. */
  statesOfLast(): StateSeries | undefined {
    if (this.#fetched.whyUnrepeatable ?? whyUnrepeatable(this.#root, plan)) return undefined;
    return stateSeries(this.#ownIdentity(), this.#positionAt(1), this.#positionAt(0));
  }

  /** @internal Makes `nextBlock` give references to elements that have gone to the trainer. */
  forwardWith(forwarding: Forwarding): void {
    this.#services.proxy = { forwarding };
  }

  /** @internal */
  trainerWaited(ms: number): void {
    this.#gauge.correctWait(ms);
  }

  /** Where the time has gone so far, and whether more workers would help. */
  stats(): IteratorStats {
    const { elements, waitedMs, elapsedMs, workers = 0 } = this.#gauge;
    const { elementsPerSecond, waitShare, bottleneck, verdict } = this.#gauge.read();
    const [ignoredErrors, operators] = [this.#ignored.count, this.#gauge.operators()];
    return {
      elements,
      ignoredErrors,
      waitedMs,
      elapsedMs,
      elementsPerSecond,
      waitShare,
      workers,
      operators,
      bottleneck,
      verdict,
    };
  }

  #ownIdentity(): Identity {
    const leeway = { end: this.#end, weights: true };
    return (this.#identity ??= identityOf(this.#root, this.#functions ?? identifyFunctions(this.#root), leeway));
  }

  /** Where it stood `back` elements ago, in the same block. */
  #positionAt(back: number): Position {
    const position = this.#position ?? this.#firstPosition();
    const [end, elements] = [this.#end, this.#gauge.elements - back];
    const own = this.#block?.checkpointAt(this.#at - back) ?? position.mark;
    const consumed = end && (position.consumed ?? 0) + elements * end.elementsPerStep;
    const mark = end?.toSequence(own, consumed ?? 0) ?? own;
    return { ...position, mark, delivered: position.delivered + elements, consumed, registered: this.#fetched.list() };
  }

  #firstPosition(): Position {
    const { epoch = this.progress.nextEpoch, position } = this.from;
    const first = position ?? { epoch, seed: this.progress.drawn.value, delivered: 0, done: false, mark: START };
    return { ...first, mixes: position?.mixes ?? mixesOf(this.#root) };
  }

  #hasElement(): boolean {
    const block = this.#block;
    return (
      block !== undefined &&
      this.#at < block.length &&
      !block.gaps?.[this.#at] &&
      !this.#closing &&
      !this.#signals.some(isAborted)
    );
  }

  readonly #deliver = (): IteratorYieldResult<T> => {
    const block = this.#block as Block;
    const value: Element = block.row(this.#at++);
    // These elements were copies.
    if (this.#at === block.length && block.length > 1 && block.columns) block.recycle();
    this.#gauge.elements++;
    return { done: false, value: value as T };
  };

  #deliverBlock(most: number): Block {
    const [block, start] = [this.#block as Block, this.#at];
    const end = Math.min(block.length, start + most);
    while (this.#at < end && !block.gaps?.[this.#at]) this.#at++;
    this.#gauge.elements += this.#at - start;
    return block.slice(start, this.#at);
  }

  async #advance<R>(
    before: Promise<unknown> | undefined,
    deliver: () => IteratorYieldResult<R>,
  ): Promise<IteratorResult<R, undefined>> {
    if (before) await before.catch(() => undefined);
    this.#gauge.beginWait();
    try {
      if (turnIsOver()) await nextTurn();
      while (!this.#hasElement()) {
        if (this.#closing) return DONE;
        this.#signals.forEach(throwIfCancelled);
        const failure = this.#block?.gaps?.[this.#at]?.error;
        if (failure) throw failure;
        // The first fetch names the functions for a state, and may also send them.
        const fetched = this.#position ? this.#fetch() : capturingOnce(() => this.#fetch());
        if (!(await fetched)) return await this.return();
      }
      return deliver();
    } catch (error) {
      if (this.#closing) return DONE;
      await this.return();
      throw toFeedError(error);
    } finally {
      this.#gauge.endWait();
    }
  }

  /** Gives false at the end of the epoch. */
  async #fetch(): Promise<boolean> {
    const position = (this.#position ??= this.#begin());
    if (position.done) return false;
    this.#fetching = true;
    if (!this.#blocks && position.mixes && isReweighted(this.#root, position.mixes))
      await this.#reweight(position, position.mixes);
    const next = await keepingAlive(
      unlessCancelled((this.#blocks ??= this.#open(position)).next(), this.#scope.signal),
    );
    this.#fetching = false;
    this.#leaks?.checkFilters();
    if (next.done) {
      this.#checkSentFiles();
      position.done = true;
    } else [this.#block, this.#at] = [next.value, 0];
    return !position.done;
  }

  async #reweight(position: Position, mixes: Mixes): Promise<void> {
    const { epoch, seed, mark, consumed = 0 } = position;
    const first = async (root: GraphNode): Promise<unknown> => {
      const iterator = new DatasetIterator(root, { nextEpoch: epoch, drawn: new DrawnSeed(seed) }, { epoch });
      try {
        return (await unlessCancelled(iterator.next(), this.#scope.signal)).value;
      } finally {
        await iterator.return();
      }
    };
    position.mixes = await reweighted(this.#root, mixes, this.#end?.toSequence(mark, consumed) ?? mark, first);
    const running = withMixes(this.#root, position.mixes);
    this.#gauge.replace(this.#running, running);
    this.#running = running;
  }

  #begin(): Position {
    // A state must name the values that the epoch ran with, and they may change later.
    this.#identity = undefined;
    if (this.from.maySave && !whyUnrepeatable(this.#root, plan)) this.#functions = identifyFunctions(this.#root);
    const position = this.#firstPosition();
    this.progress.nextEpoch = position.epoch + 1;
    this.progress.drawn.value = position.seed;
    return position;
  }

  #open({ epoch, seed, mark, delivered }: Position): Blocks {
    // A proxy's graph was checked when it was built, with what its author had allowed.
    const leaks = (this.#leaks = this.from.proxyFor === undefined ? new LeakGuard(this.built) : undefined);
    this.#checkSentFiles();
    const host: Host = {
      clock: systemClock,
      profile: this.#gauge.profile,
      readService: (node, run, from) => this.#services.read(node, run, from),
      onIgnored: (error) => {
        this.#ignored.add(error);
        this.#gauge.ignoredErrors = this.#ignored.count;
        this.#gauge.notices.add(error.message, true);
      },
      onRandomFilter: (node) => leaks?.onRandomFilter(node),
    };
    const keys = { seed, seeded: false, branch: 0, epoch, pass: 0 };
    const blocks = openStage(plan(this.#running), { host, keys, signal: this.#scope.signal }, mark);
    return delivered === 0 ? this.#ignored.unlessAllDropped(this.#root, blocks) : blocks;
  }

  #checkSentFiles(): void {
    for (const node of distributedNodesOf(this.#root)) checkStamps(attachmentsOf(node).files ?? []);
  }

  #close(): Promise<void> {
    const close = async (): Promise<void> => {
      this.#gauge.end();
      this.#scope.close();
      const returned = this.#blocks?.return().catch(() => undefined);
      // It lets a user's generator clean up, but cannot wait for a function that is still running.
      await (this.#fetching ? Promise.race([returned, nextTurn()]) : Promise.all([returned, nextTurn()]));
      await this.#services.settled();
      this.#ignored.reportTotal();
    };
    return (this.#closing ??= close());
  }
}

const isAborted = (signal: AbortSignal): boolean => signal.aborted;
