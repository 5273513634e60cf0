import { fromGapData } from '../../engine/blocks/block-wire';
import { ReferenceBlock } from '../../engine/references/reference-block';
import { type ClientStream, openStream } from '../../rpc/calls';
import { plainWorker, type WorkerFrame, workerMethods } from '../../rpc/protocol';
import { partsOfRecipe } from '../../rpc/recipe-parts';
import { type Arrival, opened } from '../arrivals';
import type { Job } from '../job';
import type { Peer } from '../roster';
import type { CallOptions, SplitCall } from '../splits/workload';
import { HeldChunk, Pin, type RowSource } from './chunks';
import type { PinLink, Pins } from './pins';
import { stretchFor } from './stretch';

/** Every reader hears of every chunk, so rows wait this long for others. */
const LINGER_MS = 500;
const URGENT_LINGER_MS = 50;

export interface HoldCallOptions extends CallOptions {
  /** The first row that is wanted, and the one after the last. */
  from: number;
  until?: number;
  /** The trainer may be waiting for its first element. */
  urgent?: boolean;
  traceFiles: boolean;
  /** A frame. */
  recipe?: Uint8Array;
  name?: string;
}

/** A call on which a worker makes a source's rows, holds them, and tells of each chunk. */
export class HoldCall implements SplitCall {
  readonly stream: ClientStream<typeof workerMethods.holdRows>;
  readonly #link: PinLink;
  readonly #hold: number;
  #seen = 0;
  #row: number;
  #owedBytes = 0;
  #ended = false;

  constructor(
    private readonly job: Job,
    private readonly pins: Pins,
    private readonly peer: Peer,
    private readonly source: RowSource,
    private readonly options: HoldCallOptions,
  ) {
    const { from, until, handshake, windowBytes, traceFiles, recipe } = options;
    const { start, end, keys, ...request } = source.request;
    [this.#link, this.#hold, this.#row] = [pins.linkTo(peer), pins.newHold(), from];
    this.stream = openStream(job.env.network, peer.address, workerMethods.holdRows);
    const [first, ...more] = recipe ? partsOfRecipe(recipe) : [];
    const helpers = request.whole
      ? [...job.roster.peers.values()].filter(({ failures, draining }) => !failures && !draining)
      : [];
    this.stream.send({
      ...request,
      work: { ...job.work, workerId: peer.id, keys, traceFiles },
      member: pins.member,
      hold: this.#hold,
      split: { start, end, skip: from },
      recipe: first,
      name: options.name,
      until,
      handshake,
      lingerMs: options.urgent ? URGENT_LINGER_MS : LINGER_MS * stretchFor(request.sharers),
      creditBytes: windowBytes,
      workers: helpers.map(plainWorker),
    });
    for (const part of more) this.stream.send({ recipe: part });
  }

  goAhead(): void {
    this.stream.send({});
  }

  /** Must see every frame. The caller uses the pin, if only to leave it. */
  pinOf({ held, end, room }: WorkerFrame): Pin | undefined {
    if (room !== undefined) this.pins.noteRoom(this.peer, room);
    this.#ended ||= end !== undefined;
    if (!held) return undefined;
    if ((this.#owedBytes += held.bytes) >= this.options.windowBytes / 4 && !this.#ended) {
      this.stream.send({ creditBytes: this.#owedBytes });
      this.#owedBytes = 0;
    }
    return new Pin(this.#link, { hold: this.#hold, number: this.#seen++ }, held);
  }

  arrivalOf(frame: WorkerFrame): Arrival | undefined {
    const [pin, { held }] = [this.pinOf(frame), frame];
    if (!pin || !held) return undefined;
    // A chunk that was made for another reader may begin before this one's place.
    const [first, known] = [this.#row, this.#row - held.first];
    const chunk = new HeldChunk(this.source, first, held.length - known, held);
    this.#row += chunk.length;
    const holes = held.holes.flatMap((hole) => (hole.at < known ? [] : [{ ...hole, at: hole.at - known }]));
    const block = ReferenceBlock.of(chunk, first, chunk.length, fromGapData(holes, this.job.placeOf(this.peer)));
    block.keep();
    chunk.addCopy([pin]);
    return opened(block);
  }

  close(): void {
    if (!this.#ended) this.#link.giveUp({ hold: this.#hold, number: this.#seen });
    this.#ended = true;
    this.stream.close();
  }
}
