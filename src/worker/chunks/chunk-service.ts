import { FeedError, invalid } from '../../errors';
import { native } from '../../native/addon';
import { requestRoute, type Route, type ServerStream, streamRoute } from '../../rpc/calls';
import type { Metric } from '../../rpc/monitor';
import { COMPRESSIONS } from '../../rpc/network';
import { plainKeys, type Wire, workerMethods as methods } from '../../rpc/protocol';
import { aCount, oneOf } from '../../util/checks';
import { Scope, unlessCancelled } from '../../util/signals';
import { ChunkStore } from './chunk-store';
import { Cohorts, type Member } from './cohorts';
import type { StartMaker } from './held-rows';

const LEAST_CHUNK_BYTES = 16 << 10;
/** Each reader is told of each chunk, so they are larger where there are several. */
const CHUNK_BYTES = 4 << 20;
const SHARED_CHUNK_BYTES = 16 << 20;
/** A pipeline holds at several places, and its readers are seldom quite in step. */
const ROOM_SHARE = 1 / 4;
const PROMPT_BYTES = 4 << 20;
const CUT_CEILING_BYTES = 1024;

type HoldStream = ServerStream<typeof methods.holdRows>;

/** Requests with one name give the same rows. `digest` is that of the graph up to their node. */
function nameOfRows(request: Wire.HoldRowsRequest, readerId: string, digest: string): string {
  const { work, split, recipe, whole, steps, labelled, sharers } = request;
  const rows = recipe ? request.name || [readerId, request.hold] : [split?.start, split?.end, whole, steps];
  const manner = [plainKeys(work?.keys), work?.traceFiles, work?.byId, labelled];
  return native.fingerprint([sharers > 0 ? '' : readerId, digest, rows, manner]);
}

/** Holds rows for readers, and gives them to other workers. It runs on the server's thread, and runs no function. */
export class ChunkService {
  readonly #store: ChunkStore;
  readonly #cohorts: Cohorts;
  #fetchedBytes = 0;

  constructor(
    private readonly workerId: string,
    maxHeldBytes: number,
    private readonly onRequest: () => void,
  ) {
    this.#store = new ChunkStore(workerId, maxHeldBytes);
    this.#cohorts = new Cohorts(this.#store);
  }

  routes(): Route[] {
    return [
      streamRoute(methods.pinChunks, (stream) => this.#keepPins(stream)),
      streamRoute(methods.fetchRows, async (stream) => this.#sendRows(stream, await stream.expect())),
      requestRoute(methods.agreeOnCut, (cut) => {
        if (cut.key.length > CUT_CEILING_BYTES) throw invalid('a short key', 'a cut', cut.key.length);
        return this.#cohorts.agree(cut);
      }),
    ];
  }

  metrics(): Metric[] {
    const metric = (name: string, help: string, value: number): Metric => ({
      name: `tensorfeed_worker_${name}`,
      help,
      value,
    });
    return [
      metric('held_bytes', 'Bytes of elements that wait to be batched, shuffled or mixed', this.#store.bytes),
      metric('evictions_total', 'Chunks of those that were dropped for want of room', this.#store.evictions),
      metric('peer_bytes_total', 'Bytes of held elements sent to other workers', Math.round(this.#fetchedBytes)),
    ];
  }

  /** Answers a HoldRows call. */
  async hold(
    stream: HoldStream,
    request: Wire.HoldRowsRequest,
    digest: string | undefined,
    start: StartMaker,
  ): Promise<void> {
    if (!request.member || !request.split || digest === undefined)
      throw invalid('a reader, a split and a node of the graph', 'a hold', request.node);
    await this.#cohorts.during(request.member, async (member) => {
      const closeHold = member.openHold(request.hold);
      try {
        if (request.handshake) stream.send({ started: true }, 'none');
        if (!request.handshake || (await stream.read()))
          await this.#tellOfChunks(stream, request, member, digest, start);
      } finally {
        closeHold();
      }
    });
  }

  async #tellOfChunks(
    stream: HoldStream,
    request: Wire.HoldRowsRequest,
    member: Member,
    digest: string,
    start: StartMaker,
  ): Promise<void> {
    const rows = member.cohort.rowsOf(nameOfRows(request, member.id, digest), request.sharers);
    const [close, scope] = [rows.open(), new Scope()];
    stream.call.watch('done', () => scope.close());
    try {
      let [row, credit] = [aCount(request.split?.skip, 'the offset in a split'), request.creditBytes];
      const bytes = Math.max(
        LEAST_CHUNK_BYTES,
        Math.min(request.sharers > 1 ? SHARED_CHUNK_BYTES : CHUNK_BYTES, credit / 2),
      );
      for (let number = 0; row < (request.until || Infinity); number++) {
        while (credit <= 0) {
          const message = await stream.read();
          if (!message) return;
          credit += message.creditBytes;
        }
        const found = await unlessCancelled(rows.chunkAt(row, bytes, start, scope.signal), scope.signal);
        if (!('frame' in found)) return void stream.send(found, 'none');
        if (!member.pin(request.hold, number, found)) return;
        const { frame } = found;
        const { maxBytes, evictions } = this.#store;
        stream.send({ ...frame, room: { bytes: (ROOM_SHARE * maxBytes) / this.#cohorts.size, evictions } }, 'none');
        // The time was spent once, however many hear of the rows.
        frame.times = undefined;
        if (!frame.held) member.release(request.hold, number, number + 1);
        if (frame.end) return;
        [row, credit] = [found.first + found.length, credit - found.bytes];
      }
    } finally {
      scope.close();
      close();
    }
  }

  async #keepPins(stream: ServerStream<typeof methods.pinChunks>): Promise<void> {
    const { member: who } = await stream.expect();
    if (!who) throw invalid('a reader', 'the first message of PinChunks', who);
    await this.#cohorts.during(who, async (member) => {
      for (let message; (message = await stream.read());) {
        for (const { hold, number } of message.released) member.release(hold, number, number + 1);
        for (const { hold, number } of message.unseen) member.release(hold, number, Infinity);
      }
    });
    stream.send({});
  }

  #sendRows(stream: ServerStream<typeof methods.fetchRows>, request: Wire.FetchRowsRequest): void {
    if (request.workerId !== this.workerId) throw new FeedError('UNAVAILABLE', 'another worker has taken its address');
    const compression = oneOf(COMPRESSIONS)(request.compression, 'the compression');
    this.onRequest();
    const before = this.#fetchedBytes;
    const selected = request.selections.map(({ key, ranges }) => {
      const found = this.#store.select(key, new Uint32Array(Uint8Array.from(ranges).buffer, 0, ranges.length >>> 2));
      this.#fetchedBytes += found?.bytes ?? 0;
      return found?.rows;
    });
    // On a slow link, a long answer must not look like none.
    if (this.#fetchedBytes - before > PROMPT_BYTES) stream.send({ started: true }, 'none');
    stream.send({ selected }, compression);
  }
}
