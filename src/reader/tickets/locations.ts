import { recipeOf, type Segment } from '../../engine/references/recipe';
import type { ReferenceBlock } from '../../engine/references/reference-block';
import { FeedError } from '../../errors';
import type { NumberedGraph } from '../../graph/manifest';
import type { GraphNode } from '../../graph/node';
import { native } from '../../native/addon';
import { type Missing, plainKeys, type WorkerFrame } from '../../rpc/protocol';
import { fromErrorData } from '../../util/error-data';
import { notice } from '../../util/notice';
import { onAbort, throwIfCancelled } from '../../util/signals';
import { endedEarly, isWorkerLoss, type Job } from '../job';
import { NotReady, type Peer } from '../roster';
import { chunksOf, type HeldChunk, type Pin, type RowSource } from './chunks';
import { homeOf } from './homes';
import { HoldCall, type HoldCallOptions } from './hold-call';
import type { Pins } from './pins';

/** How long one worker is taken to be out of another's reach, at first and at most. */
const FIRST_CUT_OFF_MS = 5000;
const LONGEST_CUT_OFF_MS = 600_000;
/** A chunk that is dropped so often before it is used is part of more than the workers can hold. */
const MAX_EVICTIONS = 4;

/** Knows where a reader's chunks are, and has them made again where they are lost or out of reach. */
export class Locations {
  /** By the ids of the worker that fetches and of the holder. */
  readonly #cutOff = new Map<string, { until: number; times: number }>();
  #toldOfCutOff = false;

  constructor(
    private readonly job: Job,
    private readonly graph: NumberedGraph,
    private readonly pins: Pins,
    private readonly traceFiles: boolean,
    private readonly signal: AbortSignal,
  ) {}

  /** The frame that tells `peer` how to make these elements. */
  recipeFor(block: ReferenceBlock, peer: Peer): Uint8Array {
    const known = new Map<unknown, readonly Segment[]>();
    const segmentsOf = (held: unknown): readonly Segment[] => {
      const chunk = held as HeldChunk;
      let segments = known.get(chunk);
      if (!segments)
        known.set(
          chunk,
          (segments = this.#copyFor(chunk, peer) ?? [{ key: '', first: chunk.first, length: chunk.length }]),
        );
      return segments;
    };
    return native.encodeFrame(recipeOf(block.runs, { placeOf: this.#placeOf, segmentsOf }), 'none');
  }

  call(peer: Peer, source: RowSource, options: Omit<HoldCallOptions, 'traceFiles' | 'recipe' | 'name'>): HoldCall {
    const recipe = source.input && this.recipeFor(source.input, peer);
    const name = source.input && source.request.sharers > 0 ? this.#nameOf(source) : undefined;
    return new HoldCall(this.job, this.pins, peer, source, { ...options, traceFiles: this.traceFiles, recipe, name });
  }

  /** Has the chunks of `block` held where `peer` can get them. If a worker is lost meanwhile, some may still be missing. */
  async recover(block: ReferenceBlock, peer: Peer, { keys, workers }: Missing): Promise<void> {
    for (const id of workers) this.#noteCutOff(peer, id);
    const [chunks, dropped] = [[...chunksOf(block)], new Set(keys)];
    let shortOfRoom = this.pins.evictionsAt(peer) > 0;
    for (const chunk of chunks) {
      chunk.forget(({ link }) => !link.alive);
      const { holder = peer } = chunk;
      if (!chunk.forget(({ worker, key }) => dropped.has(`${worker.id} ${key}`))) continue;
      // A worker also drops chunks when it loses touch with the reader, and that leaves its count as it is.
      const evictions = this.pins.evictionsAt(holder);
      shortOfRoom ||= evictions > 0;
      if (evictions > 0 && (chunk.evictions ??= new Set()).add(`${holder.id} ${evictions}`).size >= MAX_EVICTIONS)
        throw noRoom(holder);
    }
    const sources = new Set(chunks.filter((chunk) => !this.#copyFor(chunk, peer)).map(({ source }) => source));
    const restoreEach = async (): Promise<void> => {
      while (sources.size > 0) {
        // Other tickets lack the same sources, and share the work if each takes one that no other has begun.
        const lacking = [...sources];
        const source = lacking.find(({ restoring }) => !restoring) ?? lacking[0];
        sources.delete(source);
        await this.#restoreOnce(source, peer);
      }
    };
    // Side by side, they could push each other out of a worker that is short of room.
    await Promise.all(Array.from({ length: shortOfRoom ? 1 : peer.threads }, restoreEach));
  }

  readonly #placeOf = (node: GraphNode): number => this.graph.placeOf.get(node) ?? 0;

  /** Goes by which rows a source is made from. Readers that have them from different workers still share it. */
  #nameOf(source: RowSource): string {
    if (source.name !== undefined) return source.name;
    const { input, request } = source;
    const { node, keys, steps, whole, labelled, start, end } = request;
    const wholeSources = new Map<RowSource, Segment[]>();
    const segmentsOf = (held: unknown): Segment[] => {
      const from = (held as HeldChunk).source;
      const segments = wholeSources.get(from) ?? [{ key: this.#nameOf(from), first: 0, length: Infinity }];
      wholeSources.set(from, segments);
      return segments;
    };
    const rows = input ? recipeOf(input.runs, { placeOf: this.#placeOf, segmentsOf }) : [start, end];
    return (source.name = native.fingerprint([node, plainKeys(keys), steps, whole, labelled, rows]));
  }

  #copyFor({ copies }: HeldChunk, peer: Peer): Pin[] | undefined {
    const usable = copies.filter(([{ link }]) => link.alive && this.#reaches(peer, link.peer));
    return usable.find(([{ link }]) => link.peer === peer) ?? usable.at(-1);
  }

  #reaches(peer: Peer, holder: Peer): boolean {
    if (peer === holder || this.#cutOff.size === 0) return true;
    return this.job.env.clock.now() >= (this.#cutOff.get(`${peer.id} ${holder.id}`)?.until ?? 0);
  }

  #noteCutOff(peer: Peer, holderId: string): void {
    const { env, roster, waitOptions } = this.job;
    const [pair, now] = [`${peer.id} ${holderId}`, env.clock.now()];
    const { until = 0, times = 0 } = this.#cutOff.get(pair) ?? {};
    if (now < until) return;
    this.#cutOff.set(pair, {
      until: now + Math.min(LONGEST_CUT_OFF_MS, FIRST_CUT_OFF_MS * 2 ** times),
      times: times + 1,
    });
    const holder = roster.peers.get(holderId);
    if (times === 0 || holder?.failures !== 0 || this.#toldOfCutOff) return;
    this.#toldOfCutOff = true;
    (waitOptions.onNotice ?? notice)(
      `The worker at ${peer.address} cannot reach the one at ${holder.address}, so it makes that one's elements again. ` +
        'Let workers connect to each other at the addresses that they advertise',
    );
  }

  async #restoreOnce(source: RowSource, peer: Peer): Promise<void> {
    while (source.restoring) await source.restoring.catch(() => undefined);
    // A long source is read from its start, so one pass serves all of its chunks.
    const lacking = [...source.live].filter((chunk) => !this.#copyFor(chunk, peer));
    if (lacking.length === 0) return;
    try {
      await (source.restoring = this.#restore(source, lacking, peer));
    } finally {
      source.restoring = undefined;
    }
  }

  async #restore(source: RowSource, chunks: HeldChunk[], user: Peer): Promise<void> {
    const { job } = this;
    const reachable = (holder: Peer): boolean => this.#reaches(user, holder);
    const peer =
      (source.home === undefined ? undefined : homeOf(source.home, job.roster.peers.values(), reachable)) ?? user;
    source.input?.keep();
    try {
      for (let missing; (missing = await this.#holdAgain(source, chunks, peer));)
        await this.recover(source.input as ReferenceBlock, peer, missing);
    } catch (error) {
      throwIfCancelled(this.signal);
      if (error instanceof PipelineFailure) throw error.cause;
      if (!isWorkerLoss(error, peer)) throw error;
      job.roster.failed(peer, error, job.dispatcherAway);
    } finally {
      source.input?.drop();
    }
  }

  async #holdAgain(source: RowSource, chunks: HeldChunk[], peer: Peer): Promise<Missing | undefined> {
    const from = chunks.reduce((least, { first }) => Math.min(least, first), Infinity);
    const until = chunks.reduce((most, { first, length }) => Math.max(most, first + length), 0);
    const call = this.call(peer, source, { from, until, handshake: false, windowBytes: Infinity });
    const [stop, pins] = [onAbort(this.signal, () => call.close()), [] as Pin[]];
    try {
      for (let row = from; row < until;) {
        const frame: WorkerFrame | null = await call.stream.read();
        if (!frame) throw endedEarly();
        if (frame.notReady !== undefined || frame.stopping) throw new NotReady(frame.notReady ?? 'it is stopping');
        if (frame.times) this.job.watch?.takeTimes(frame.times);
        const pin = call.pinOf(frame)?.use();
        if (pin) row = pin.first + pin.length;
        if (pin && chunks.some((chunk) => chunk.overlaps(pin))) pins.push(pin);
        else pin?.leave();
        if (frame.missing) return frame.missing;
        if (frame.error) throw new PipelineFailure(fromErrorData(frame.error, this.job.placeOf(peer)));
        if (frame.end && row < until) throw new PipelineFailure(notPure());
      }
      for (const chunk of chunks) chunk.addCopy(pins.filter((pin) => chunk.overlaps(pin)));
      return undefined;
    } finally {
      for (const pin of pins) pin.leave();
      stop();
      call.close();
    }
  }
}

/** Its cause is the pipeline's own, whatever its code. */
class PipelineFailure extends Error {
  constructor(override readonly cause: FeedError) {
    super(cause.message);
  }
}

function notPure(): FeedError {
  return new FeedError(
    'FAILED_PRECONDITION',
    'A part of the pipeline gave fewer elements when it was run again for a lost worker. Its functions must depend ' +
      'only on their elements and on random()',
  );
}

function noRoom({ address }: Peer): FeedError {
  return new FeedError(
    'RESOURCE_EXHAUSTED',
    `The workers cannot hold all that this pipeline needs at once: the one at ${address} has dropped the same elements ` +
      `${MAX_EVICTIONS} times before they were used. Give shuffle() a bufferSize or a smaller one, use smaller batches, ` +
      'add workers, or raise their maxHeldBytes (--max-held-bytes)',
  );
}
