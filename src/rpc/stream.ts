import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import { FeedError, messageOf } from '../errors';
import type { ValuePath } from '../native/types';
import { ChunkSchema } from './generated/tensorfeed/v1/service_pb';
import { GetElementResponseSchema } from './generated/tensorflow/data/service_pb';
import type { Call, CallEvent, Compression, Reading } from './network';

export const CONTROL_WINDOW_BYTES = 1 << 20;

/** A stream of Chunks is, to its user, a stream of the values that their frames hold. */
export type Received<D extends DescMessage> = D extends typeof ChunkSchema ? object : MessageShape<D>;
export type Sent<D extends DescMessage> = D extends typeof ChunkSchema ? object : MessageInitShape<D>;

/** The native core decodes these, so that tensors never pass through JavaScript's protobuf code. */
const isNative = (incoming: DescMessage): boolean => incoming === ChunkSchema || incoming === GetElementResponseSchema;

export function readingFor(incoming: DescMessage, windowBytes = CONTROL_WINDOW_BYTES): Reading {
  return { framed: isNative(incoming), windowBytes, tensorflow: incoming.file === GetElementResponseSchema.file };
}

/** One end of a call, typed by the messages that come in and go out. */
export class Stream<In extends DescMessage, Out extends DescMessage> {
  constructor(
    readonly call: Call,
    private readonly incoming: In,
    private readonly outgoing: Out,
  ) {}

  readAhead(windowBytes: number): void {
    this.call.listen(readingFor(this.incoming, windowBytes));
  }

  /** Undefined while nothing has arrived, and null after the last message. Throws if the call has failed. */
  poll(handleAt?: ValuePath): Received<In> | undefined | null {
    const received = this.call.receive(handleAt);
    if (received === null) {
      const outcome = this.call.outcome();
      if (outcome instanceof FeedError) throw outcome;
    }
    if (received === undefined || received === null || isNative(this.incoming)) {
      return received as Received<In> | undefined | null;
    }
    try {
      return fromBinary(this.incoming, received as Uint8Array) as Received<In>;
    } catch (cause) {
      throw new FeedError('INVALID_ARGUMENT', `Expected a ${this.incoming.name} message: ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  async read(handleAt?: ValuePath): Promise<Received<In> | null> {
    for (;;) {
      const message = this.poll(handleAt);
      if (message !== undefined) return message;
      await this.when('readable');
    }
  }

  /** A message that the method requires. */
  async expect(handleAt?: ValuePath): Promise<Received<In>> {
    const message = await this.read(handleAt);
    if (message === null) throw new FeedError('INVALID_ARGUMENT', `The call ended without a ${this.incoming.name}`);
    return message;
  }

  /** Gives whether more may be sent without waiting for 'writable'. */
  send(message: Sent<Out>, compression: Compression = 'auto'): boolean {
    if ((this.outgoing as DescMessage) === ChunkSchema) return this.call.sendFrame(message, compression);
    return this.call.sendMessage(toBinary(this.outgoing, create(this.outgoing, message as MessageInitShape<Out>)));
  }

  when(event: CallEvent): Promise<void> {
    return new Promise((resolve) => this.call.watch(event, resolve));
  }

  close(): void {
    this.call.close();
  }
}
