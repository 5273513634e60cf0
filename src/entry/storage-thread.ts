// The main file of the thread that talks to object stores for the others.
import { parentPort, workerData } from 'node:worker_threads';
import type { Answer, Link, ObjectCacheOptions, Request } from '../storage/messages';
import { StoreOperations } from '../storage/stores/operations';
import { toErrorData } from '../util/error-data';

const operations = new StoreOperations(workerData as ObjectCacheOptions);

function serve({ port, bell }: Link): void {
  let due = 0;
  let pulse: NodeJS.Timeout | undefined;
  const ring = (): void => {
    Atomics.add(bell, 0, 1);
    Atomics.notify(bell, 0);
  };
  const answer = (reply: Answer): void => {
    port.postMessage(reply, reply.result instanceof Uint8Array ? [reply.result.buffer as ArrayBuffer] : []);
    ring();
    if (--due === 0) clearInterval(pulse);
  };
  port.on('message', (request: Request) => {
    const { id } = request;
    if (due++ === 0) pulse = setInterval(ring, 1000);
    operations.run(request).then(
      (result) => answer({ id, result }),
      // A cause may hold a signed address.
      (error: unknown) => answer({ id, error: { ...toErrorData(error), cause: undefined } }),
    );
  });
}

parentPort?.on('message', serve);
