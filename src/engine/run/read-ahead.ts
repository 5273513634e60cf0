import { Scope, throwIfCancelled, Wakeup } from '../../util/signals';
import type { Blocks } from '../blocks/block';
import type { Run } from '../plan/stage';
import { Pump } from './pump';

/** Keeps `count` elements ready, or one block if that is more. */
export async function* readAhead(read: (run: Run) => Blocks, run: Run, count: number): Blocks {
  // The input may be waiting when this stream is closed, and only a signal reaches it then.
  const scope = new Scope(run.signal);
  const changed = new Wakeup();
  const pump = new Pump(read({ ...run, signal: scope.signal }), changed.wake, (queue) => queue.length < count);
  scope.signal.addEventListener('abort', changed.wake);
  try {
    for (let block = pump.take(); block !== null; block = pump.take()) {
      throwIfCancelled(scope.signal);
      if (block) yield block;
      else await changed.wait();
    }
  } finally {
    scope.close();
    void pump.close();
  }
}
