import { randomUUID } from 'node:crypto';
import type { Block } from '../engine/blocks/block';
import { type BlockData, fromGapData } from '../engine/blocks/block-wire';
import { asReferences, type Held, ReferenceBlock } from '../engine/references/reference-block';
import { FeedError } from '../errors';
import type { ClientStream } from '../rpc/calls';
import type { WorkerFrame, workerMethods } from '../rpc/protocol';
import { opened } from './arrivals';
import { NotReady } from './roster';
import type { CallOptions, SplitCall } from './splits/workload';

type SplitStream = ClientStream<typeof workerMethods.readSplit>;

/** What the trainer must know to receive elements, and to free them. */
export interface ForwardingNews {
  /** It is to open this inbox on the worker at the address. */
  open?: { inbox: string; address: string };
  /** No later message names these blocks. Each is a delivery and a number. */
  released?: [number, number][];
  /** Nor any of this delivery's blocks from this number on. */
  abandoned?: [number, number];
}

/** A block that has gone to the trainer. */
interface Forwarded extends Held {
  inbox: string;
  delivery: number;
  number: number;
}

/** How a request names its inbox. */
export interface Addressing {
  inbox: string;
  delivery: number;
  creditBytes: number;
}

/**
 * Has workers send their elements straight to a trainer in another process. The reader gets references in their place,
 * which it orders, drops and asks for again as it would the elements.
 */
export class Forwarding {
  readonly #inboxesByAddress = new Map<string, string>();
  /** For each inbox, what fails its open calls. */
  readonly #calls = new Map<string, Set<(error: FeedError) => void>>();
  #deliveries = 0;
  readonly #released: [number, number][] = [];

  constructor(private readonly tell: (news: ForwardingNews) => void) {}

  /** `request` sends the first messages on `stream`. */
  call(
    stream: SplitStream,
    address: string,
    place: string | undefined,
    options: CallOptions,
    request: (to: Addressing) => void,
  ): SplitCall {
    const [inbox, delivery] = [this.#inboxAt(address), this.#deliveries++];
    let { windowBytes } = options;
    let [granted, taken, blocks, ended] = [options.handshake ? 0 : windowBytes, 0, 0, false];
    let failure: FeedError | undefined;
    const fail = (error: FeedError): void => {
      failure = error;
      stream.close();
    };
    const grant = (): void => {
      const creditBytes = taken + windowBytes - granted;
      if (creditBytes <= 0 || creditBytes < windowBytes / 2) return;
      granted += creditBytes;
      stream.send({ creditBytes });
    };
    const calls = this.#calls.get(inbox)?.add(fail);
    request({ inbox, delivery, creditBytes: granted });
    return {
      stream: {
        call: stream.call,
        read: (path) => stream.read(path),
        poll(path) {
          if (failure) throw failure;
          return stream.poll(path);
        },
        readAhead(bytes) {
          windowBytes = bytes;
          if (granted > 0) grant();
        },
      },
      goAhead: grant,
      arrivalOf: ({ block, forwarded, end }: WorkerFrame) => {
        ended = end !== undefined;
        if (!block) return undefined;
        if (forwarded === undefined)
          throw new FeedError('FAILED_PRECONDITION', `The worker at ${address} cannot send to Python. Upgrade it`);
        taken += forwarded;
        if (!ended) grant();
        const { length, gaps } = block as BlockData;
        const origin = this.#origin({ inbox, delivery, number: blocks++ }, length, forwarded);
        return opened(ReferenceBlock.of(origin, 0, length, fromGapData(gaps, place)));
      },
      close: () => {
        calls?.delete(fail);
        stream.close();
        if (!ended) this.tell({ abandoned: [delivery, blocks] });
      },
    };
  }

  /** The next call to its worker has a new one. */
  endInbox({ inbox, opened: wasOpen, reason }: { inbox: string; opened: boolean; reason: string }): void {
    for (const [address, name] of this.#inboxesByAddress) if (name === inbox) this.#inboxesByAddress.delete(address);
    const error = wasOpen
      ? new FeedError('UNAVAILABLE', reason)
      : new NotReady(`the trainer cannot reach it: ${reason}`);
    for (const fail of this.#calls.get(inbox) ?? []) fail(error);
    this.#calls.delete(inbox);
  }

  /** Where the trainer finds a block's elements: the inbox, delivery, number, first row and length of each run. */
  handOver(block: Block): [string, number, number, number, number][] {
    const runs: ReturnType<Forwarding['handOver']> = [];
    asReferences(block).runs.forEach((origin, start, length) => {
      const { inbox, delivery, number } = origin as Forwarded;
      runs.push([inbox, delivery, number, start, length]);
    });
    block.drop();
    return runs;
  }

  /** What can wait to travel with the next elements. */
  takeNews(): ForwardingNews {
    return { released: this.#released.splice(0) };
  }

  #inboxAt(address: string): string {
    let inbox = this.#inboxesByAddress.get(address);
    if (inbox === undefined) {
      inbox = randomUUID();
      this.#inboxesByAddress.set(address, inbox);
      this.#calls.set(inbox, new Set());
      this.tell({ open: { inbox, address } });
    }
    return inbox;
  }

  #origin(name: Pick<Forwarded, 'inbox' | 'delivery' | 'number'>, length: number, bytes: number): Forwarded {
    let needed = length;
    const need = (rows: number): void => {
      if ((needed += rows) > 0) return;
      // A long run of dropped blocks has no elements to travel with.
      if (this.#released.push([name.delivery, name.number]) === 1) setImmediate(this.#sendReleased);
    };
    return { kind: 'held', bytesPerRow: bytes / length, labelOf: () => 0, need, ...name };
  }

  readonly #sendReleased = (): void => {
    if (this.#released.length > 0) this.tell(this.takeNews());
  };
}
