import { isMainThread } from 'node:worker_threads';
import type { TaskOrder } from '../cluster/task/run';
import { native } from '../native/addon';
import { listenForScrapes, publicAddress, type RunningServer } from '../rpc/endpoint';
import { Monitor } from '../rpc/monitor';
import type { ServerOrder, ServerReport } from '../rpc/threaded-server';
import { toErrorData } from '../util/error-data';
import { keepingAlive } from '../util/event-loop';
import { onAbort } from '../util/signals';
import type { WorkerOptions } from '../worker/options';

/** glibc keeps for each thread the most that it has ever needed, so a server would creep up. */
const TRIM_MS = 15_000;

/** Loads only the code of the role, which halves the time to start. */
async function start({ role, options }: ServerOrder, monitor: Monitor, signal: AbortSignal): Promise<RunningServer> {
  /* eslint-disable @typescript-eslint/no-require-imports */
  if (role === 'dispatcher')
    return (require('../dispatcher/run') as typeof import('../dispatcher/run')).runDispatcher(options, monitor);
  if (role === 'task')
    return (require('../cluster/task/run') as typeof import('../cluster/task/run')).runTask(
      options as TaskOrder,
      monitor,
    );
  return (require('../worker/run') as typeof import('../worker/run')).runWorker(
    options as WorkerOptions,
    monitor,
    signal,
  );
  /* eslint-enable @typescript-eslint/no-require-imports */
}

/**
 * Runs a server on this thread until `stop` aborts. It reports once: its address, or why it did not start.
 * It rejects if the server stops by itself.
 */
export function runServer(
  order: ServerOrder,
  stop: AbortSignal,
  report: (report: ServerReport) => void,
): Promise<void> {
  // A function may log long after whoever read the ready line has gone.
  if (isMainThread) for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  // A server on another thread shares its process with a program that is not ours to tune.
  if (isMainThread) setInterval(() => native.trimMemory(), TRIM_MS).unref();
  const run = async (): Promise<void> => {
    const monitor = new Monitor();
    let server: RunningServer;
    let closeMetrics: (() => void) | undefined;
    try {
      // Probes get an answer while a worker waits for its dispatcher.
      closeMetrics = await listenForScrapes(order.options, monitor);
      server = await start(order, monitor, stop);
    } catch (error) {
      closeMetrics?.();
      if (!stop.aborted) report({ error: toErrorData(error) });
      return;
    }
    const { port } = server;
    if (!stop.aborted) report({ address: publicAddress(order.options, port), port });
    const stopped = new Promise<undefined>((resolve) => onAbort(stop, () => resolve(undefined)));
    const failure = await Promise.race([stopped, server.failure ?? stopped]);
    if (!failure) await server.stop();
    closeMetrics();
    if (failure) throw failure;
  };
  return keepingAlive(run());
}
