import { FeedError } from '../../errors';
import { native } from '../../native/addon';
import type { ServerStream } from '../../rpc/calls';
import type { Call, Compression } from '../../rpc/network';
import { workerMethods } from '../../rpc/protocol';
import { Stream } from '../../rpc/stream';
import { Scope, unlessCancelled } from '../../util/signals';
import { type FromTrainer, PROXY_VERSION, type Request, type ToTrainer } from './messages';

/** A trainer in another language, as its proxy sees it. */
export class Trainer {
  /** It closes when the trainer has gone. */
  readonly scope = new Scope();
  onMessage: ((message: FromTrainer) => void) | undefined;
  readonly #stream: ServerStream<typeof workerMethods.runProxy>;
  readonly #blobs = new Map<string, { value: Promise<unknown>; resolve: (value: unknown) => void }>();

  /** `stopping` says that the worker is about to leave. */
  constructor(
    call: Call,
    readonly stopping: AbortSignal,
  ) {
    this.#stream = new Stream(call, workerMethods.runProxy.input, workerMethods.runProxy.output);
  }

  async request(): Promise<Request> {
    const request = (await this.#stream.expect()) as Request;
    if (request.version !== PROXY_VERSION) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        `The trainer's package speaks version ${request.version} to a proxy, and this worker speaks ${PROXY_VERSION}. Run one version of tensorfeed everywhere`,
      );
    }
    const close = (): void => this.scope.close();
    this.#listen().then(close, close);
    return request;
  }

  tell(message: ToTrainer, compression: Compression = 'auto'): void {
    this.#stream.send(message, compression);
  }

  /** A constant of a graph that the trainer keeps. */
  readonly blob = (id: string): Promise<unknown> => {
    let blob = this.#blobs.get(id);
    if (!blob) {
      let resolve!: (value: unknown) => void;
      blob = { value: new Promise((done) => (resolve = done)), resolve };
      this.#blobs.set(id, blob);
      this.tell({ wanted: id });
    }
    return unlessCancelled(blob.value, this.scope.signal);
  };

  async #listen(): Promise<void> {
    for (let message: FromTrainer | null; (message = await this.#stream.read());) {
      const { blob } = message;
      if (blob) this.#blobs.get(blob.id)?.resolve(native.decodeFrame(blob.frame.data));
      else this.onMessage?.(message);
    }
  }
}
