import { type ClientStream, openStream } from '../../rpc/calls';
import { type Room, workerMethods } from '../../rpc/protocol';
import { onAbort } from '../../util/signals';
import type { Job } from '../job';
import type { Peer } from '../roster';
import type { Membership } from './membership';

/** Releases wait this long for others to share their message, unless they free much. */
const LINGER_MS = 50;
const URGENT_BYTES = 4 << 20;

interface ChunkNumber {
  hold: number;
  number: number;
}

/** The call that keeps a reader's chunks on one worker. When it breaks, the worker lets them all go. */
export class PinLink {
  readonly #stream: ClientStream<typeof workerMethods.pinChunks>;
  #released: ChunkNumber[] = [];
  #unseen: ChunkNumber[] = [];
  #bytes = 0;
  #cancel: (() => void) | undefined;
  #closed = false;

  constructor(
    private readonly job: Job,
    readonly peer: Peer,
    member: Membership,
  ) {
    this.#stream = openStream(job.env.network, peer.address, workerMethods.pinChunks);
    this.#stream.send({ member });
    this.#stream.call.watch('done', () => this.close());
  }

  get alive(): boolean {
    return !this.#closed && this.#stream.call.outcome() === undefined;
  }

  release(chunk: ChunkNumber, bytes: number): void {
    this.#released.push(chunk);
    this.#sendSoon(bytes);
  }

  /** Says that a hold has been given up, with none of its chunks seen from this one on. */
  giveUp(from: ChunkNumber): void {
    this.#unseen.push(from);
    this.#sendSoon(0);
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#cancel?.();
    this.#stream.close();
  }

  #sendSoon(bytes: number): void {
    if ((this.#bytes += bytes) >= URGENT_BYTES || !this.alive) this.#send();
    else this.#cancel ??= this.job.env.clock.after(LINGER_MS, () => this.#send());
  }

  #send(): void {
    this.#cancel?.();
    if (this.alive) this.#stream.send({ released: this.#released, unseen: this.#unseen });
    [this.#released, this.#unseen, this.#bytes, this.#cancel] = [[], [], 0, undefined];
  }
}

/** A reader's links to the workers that hold chunks for it. */
export class Pins {
  readonly #links = new Map<Peer, PinLink>();
  #lastHold = 0;
  /** What a worker has last said that it can hold for this reader. */
  readonly #rooms = new Map<Peer, Room>();

  constructor(
    private readonly job: Job,
    readonly member: Membership,
    private readonly signal: AbortSignal,
  ) {
    onAbort(signal, () => this.#links.forEach((link) => link.close()));
  }

  /** What all workers can hold, if each is given as much as the one with least room. */
  get room(): number {
    let least = Infinity;
    for (const [peer, room] of this.#rooms) {
      if (this.job.roster.has(peer)) least = Math.min(least, room.bytes);
      else this.#rooms.delete(peer);
    }
    return least * Math.max(1, this.job.roster.peers.size);
  }

  evictionsAt(peer: Peer): number {
    return this.#rooms.get(peer)?.evictions ?? 0;
  }

  noteRoom(peer: Peer, room: Room): void {
    this.#rooms.set(peer, room);
  }

  newHold(): number {
    return ++this.#lastHold;
  }

  linkTo(peer: Peer): PinLink {
    let link = this.#links.get(peer);
    if (link?.alive) return link;
    for (const [other, { alive }] of this.#links) if (!alive) this.#links.delete(other);
    this.#links.set(peer, (link = new PinLink(this.job, peer, this.member)));
    if (this.signal.aborted) link.close();
    return link;
  }
}
