import { randomUUID } from 'node:crypto';
import '../element/ndarray';
import type { NDArray } from '../element/ndarray';
import { codeOfStatus, FeedError, STATUS_NAMES } from '../errors';
import { dropWakeToken, native, wakeToken } from '../native/addon';
import type { GateSettings, ValuePath } from '../native/types';
import { systemClock } from '../util/clock';
import { notice } from '../util/notice';
import type { Tls } from './security/certificates';
import { type Credentials, mayCallOthers } from './security/credentials';
import { inquire } from './security/handshake';
import type { Call, CallEvent, Compression, Environment, Listener, Reading } from './network';

export const DEFAULT_LIVENESS_TIMEOUT_MS = 6000;
const DEFAULT_MAX_CONNECTIONS = 10_000;
const STOP_GRACE_MS = 100;
const EVENTS: Record<CallEvent, number> = { readable: 0, writable: 1, done: 2, answered: 3 };

const notTensorfeed = (address: string): string =>
  `The server at ${address} is not a tensorfeed dispatcher. TensorFlow's own service runs only pipelines that Python ` +
  'has registered: read those with fromDatasetId(), at the address of its dispatcher';

/** A call of the native transport. Its id is valid on every thread of the process. */
export class NativeCall implements Call {
  constructor(readonly id: number) {}

  listen({ framed, windowBytes, ceiling }: Reading): void {
    if (ceiling) native.limitFrames(this.id, ceiling.bytes, ceiling.advice);
    native.listen(this.id, framed, windowBytes);
  }

  receive(handleAt?: ValuePath): unknown {
    return native.receive(this.id, handleAt);
  }

  sendMessage(bytes: Uint8Array): boolean {
    return native.sendMessage(this.id, bytes);
  }

  sendFrame(value: unknown, compression: Compression): boolean {
    return native.sendFrame(this.id, value, compression);
  }

  sendTensors(components: NDArray[], snappy: boolean): void {
    native.sendTensors(this.id, components, snappy);
  }

  finish(error?: FeedError): void {
    native.finishCall(this.id, STATUS_NAMES.indexOf(error?.code ?? 'OK'), error?.message ?? '');
  }

  watch(event: CallEvent, callback: () => void): void {
    native.watchCall(this.id, EVENTS[event], wakeToken(callback));
  }

  outcome(): FeedError | 'ok' | undefined {
    const status = native.callStatus(this.id);
    if (!status || status.code === 0) return status && 'ok';
    return new FeedError(codeOfStatus(status.code), status.message);
  }

  close(): void {
    native.closeCall(this.id);
  }
}

/** What lets another thread use a call. */
export function idOf(call: Call): number {
  if (call instanceof NativeCall) return call.id;
  throw new FeedError('INTERNAL', 'Only a call of the native transport can cross to another thread');
}

/** A client's call. If it could not connect, it ends only once it is known why. */
class OutgoingCall extends NativeCall {
  #failure: FeedError | undefined;
  #inquiry: Promise<void> | undefined;

  constructor(
    id: number,
    private readonly address: string,
    private readonly tls: Tls | undefined,
  ) {
    super(id);
  }

  override receive(handleAt?: ValuePath): unknown {
    const received = super.receive(handleAt);
    return received === null && this.outcome() === undefined ? undefined : received;
  }

  override watch(event: CallEvent, callback: () => void): void {
    super.watch(event, () => {
      this.outcome();
      if (this.#inquiry) void this.#inquiry.then(callback);
      else callback();
    });
  }

  override outcome(): FeedError | 'ok' | undefined {
    if (!this.#failure) {
      const outcome = super.outcome();
      if (!(outcome instanceof FeedError)) return outcome;
      this.#failure = this.#explained(outcome);
      this.#inquiry = inquire(this.address, this.tls, outcome.message)?.then((cause) => {
        this.#failure = cause ?? this.#failure;
        this.#inquiry = undefined;
      });
    }
    return this.#inquiry ? undefined : this.#failure;
  }

  #explained(failure: FeedError): FeedError {
    const { code, message } = failure;
    // Where this side is the one that refuses, the message already names the server.
    if (code === 'UNAUTHENTICATED' && !message.startsWith('The server '))
      return new FeedError(code, `The server at ${this.address} refused the call. ${message}`);
    // Only tensorfeed's servers explain a method that they lack.
    return code === 'UNIMPLEMENTED' && message === '' ? new FeedError(code, notTensorfeed(this.address)) : failure;
  }
}

function listen(
  address: string,
  livenessTimeoutMs: number,
  gate: GateSettings,
  onCall: (method: string, call: Call) => void,
): Listener {
  const { id, port } = native.startServer(address, livenessTimeoutMs, gate);
  let token = 0;
  const acceptAll = (): void => {
    for (let call = native.accept(id); call; call = native.accept(id)) onCall(call.method, new NativeCall(call.id));
    const trouble = native.takeTrouble(id);
    if (trouble) notice(`The server on port ${port} cannot accept connections, and keeps trying: ${trouble}`);
    watch();
  };
  const watch = (): void => native.watchServer(id, (token = wakeToken(acceptAll)));
  watch();
  return {
    port,
    stop() {
      dropWakeToken(token);
      native.stopServer(id, STOP_GRACE_MS);
    },
  };
}

/**
 * The real world. A peer that answers no ping for `livenessTimeoutMs` loses its connection. Calls present
 * `credentials`, and listeners ask for the same. Without any, both keep to this user.
 */
export function nativeEnvironment(
  livenessTimeoutMs = DEFAULT_LIVENESS_TIMEOUT_MS,
  credentials: Credentials = {},
  { openMethods = [], maxConnections = DEFAULT_MAX_CONNECTIONS, sameUserOnly = true }: Partial<GateSettings> = {},
): Environment {
  const { token, tls } = credentials;
  const gate = { ...tls, token, openMethods, maxConnections, sameUserOnly };
  // TensorFlow's servers have no use for a token.
  const toTensorFlow = { tls, sameUserOnly: !mayCallOthers(credentials) };
  const toTensorfeed = { ...toTensorFlow, token };
  const timeoutMs = Math.min(livenessTimeoutMs, 2 ** 30);
  return {
    clock: systemClock,
    newId: randomUUID,
    credentials,
    network: {
      open: (address, method, { framed, windowBytes, tensorflow = false }) =>
        new OutgoingCall(
          native.openCall(
            address,
            method,
            timeoutMs,
            framed,
            windowBytes,
            tensorflow,
            tensorflow ? toTensorFlow : toTensorfeed,
          ),
          address,
          tls,
        ),
      listen: (address, onCall) => listen(address, timeoutMs, gate, onCall),
    },
  };
}
