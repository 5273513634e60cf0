import { ThreadedServer } from '../rpc/threaded-server';
import { checkWorkerOptions, type WorkerOptions } from './options';

/** Runs pipelines for the readers of a service. `start()` resolves once the dispatcher has counted it. */
export class WorkerServer extends ThreadedServer {
  constructor(options: WorkerOptions) {
    super({ role: 'worker', options: checkWorkerOptions(options) });
  }

  static async start(options: WorkerOptions): Promise<WorkerServer> {
    const server = new WorkerServer(options);
    await server.start();
    return server;
  }
}
