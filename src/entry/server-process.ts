// The main file of a server that LocalCluster or TestCluster runs as a child process.
import { messageOf } from '../errors';
import type { ServerOrder, ServerReport } from '../rpc/threaded-server';
import { notice } from '../util/notice';
import { runServer } from './run-server';

// A plain exit would wait for a thread that is inside native code.
const die = (): void => void process.kill(process.pid, 'SIGKILL');
process.on('disconnect', die);
// Ctrl-C reaches the whole process group. The parent may want to go on reading, to save its state.
process.on('SIGINT', () => undefined);

const stop = new AbortController();
process.once('message', (order: ServerOrder) => {
  process.once('message', () => stop.abort());
  let reported = Promise.resolve<unknown>(undefined);
  const send = (report: ServerReport): void => {
    reported = new Promise((resolve) => process.send?.(report, resolve));
  };
  void runServer(order, stop.signal, send)
    .then(
      () => reported,
      (error: unknown) => notice(messageOf(error), 'error'),
    )
    .then(die);
});
if (!process.connected) die();
