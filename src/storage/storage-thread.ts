import { join } from 'node:path';
import { MessageChannel, Worker } from 'node:worker_threads';
import { messageOf } from '../errors';
import { notice } from '../util/notice';
import { loaderFlags } from '../util/system/exec-args';
import type { Link, ObjectCacheOptions } from './messages';

const ENTRY = join(__dirname, '../entry/storage-thread.js');

function linkedPair(): [near: Link, far: Link] {
  const [{ port1, port2 }, bell] = [new MessageChannel(), new Int32Array(new SharedArrayBuffer(4))];
  return [
    { port: port1, bell },
    { port: port2, bell },
  ];
}

/** Sources read synchronously and the stores' clients do not, so those run on a thread of their own. */
export class StorageThread {
  #worker: Worker | undefined;

  constructor(private readonly options: ObjectCacheOptions = {}) {}

  link(): Link {
    const [near, far] = linkedPair();
    this.#serve(far);
    return near;
  }

  /** For another thread. The storage thread starts only when that sends a first, empty message. */
  lazyLink(): Link {
    const [near, far] = linkedPair();
    far.port.once('message', () => this.#serve(far)).unref();
    return near;
  }

  stop(): void {
    void this.#worker?.terminate();
  }

  #serve(link: Link): void {
    if (!this.#worker) {
      // The SDK would warn on Node 20 of versions that are not installed.
      const env = { ...process.env, AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' };
      // The chunks of a response are freed only when the young generation is full.
      const resourceLimits = { maxYoungGenerationSizeMb: 4 };
      this.#worker = new Worker(ENTRY, { workerData: this.options, env, execArgv: loaderFlags(), resourceLimits })
        .on('error', (error) => notice(`The thread that reads from object stores has failed: ${messageOf(error)}`))
        .on('exit', () => (this.#worker = undefined));
      this.#worker.unref();
    }
    this.#worker.postMessage(link, [link.port]);
  }
}
