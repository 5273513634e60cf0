import type { NDArray } from '../element/ndarray';
import type { FeedError } from '../errors';
import type { Codec, ValuePath } from '../native/types';
import type { Clock } from '../util/clock';
import type { Credentials } from './security/credentials';

export const COMPRESSIONS = ['auto', 'none', 'lz4', 'zstd', 'snappy'] as const;
export type Compression = Codec | 'auto';

/** 'answered': one of TensorFlow's elements has begun to arrive. */
export type CallEvent = 'readable' | 'writable' | 'done' | 'answered';

/** A larger frame is refused at its first chunk, with `advice`. */
export interface Ceiling {
  bytes: number;
  advice: string;
}

export interface Reading {
  /** Whether frames arrive, and not plain messages. */
  framed: boolean;
  /** How much to read ahead of `receive`. */
  windowBytes: number;
  /** On a client: the method is TensorFlow's, and a frame is one of its elements. */
  tensorflow?: boolean;
  /** On a server. Default: this machine's memory. */
  ceiling?: Ceiling;
}

/** Either end of a streaming call. Nothing here blocks. */
export interface Call {
  /** On a server: starts reading. */
  listen(reading: Reading): void;
  /**
   * A message's bytes or a frame's value. Undefined while nothing has arrived; null once nothing more will. A large
   * part at `handleAt` may come as a NativeBlockHandle.
   */
  receive(handleAt?: ValuePath): unknown;
  /** These give whether more may be sent without waiting for 'writable'. */
  sendMessage(bytes: Uint8Array): boolean;
  sendFrame(value: unknown, compression: Compression): boolean;
  /** Sends one element in TensorFlow's form. */
  sendTensors(components: NDArray[], snappy: boolean): void;
  /** Ends this side once all is sent. Only a server can give an error. */
  finish(error?: FeedError): void;
  /** Calls back once, never synchronously, and also when the call is closed. */
  watch(event: CallEvent, callback: () => void): void;
  /** Undefined until the call has ended. */
  outcome(): FeedError | 'ok' | undefined;
  /** Frees the call, and cancels it if it has not ended. */
  close(): void;
}

export interface Listener {
  readonly port: number;
  /** Gives open calls a moment to send what they have finished with. */
  stop(): void;
}

export interface Network {
  open(address: string, method: string, reading: Reading): Call;
  listen(address: string, onCall: (method: string, call: Call) => void): Listener;
}

/** All that the control logic takes from the world, so that a simulation can stand in for it. */
export interface Environment {
  network: Network;
  clock: Clock;
  newId(): string;
  /** What the network's calls present. */
  credentials?: Credentials;
}

/** Without credentials, it uses those of the server that this code runs on. */
export type EnvironmentFor = (livenessTimeoutMs?: number, credentials?: Credentials) => Environment;
