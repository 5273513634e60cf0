import { serve } from '../../rpc/calls';
import { type EndpointOptions, listenAt, type RunningServer, serverEnvironment } from '../../rpc/endpoint';
import type { Monitor } from '../../rpc/monitor';
import type { Restrictions } from '../../worker/options';
import { DataService, type ServiceOrder } from './data-service';
import { TASK_SERVICE } from './protocol';
import { taskRoutes } from './routes';
import { SessionThreads } from './session-threads';
import { SharedPort } from './shared-port';

export interface TaskOrder extends EndpointOptions {
  /** As in `/job:worker/replica:0/task:0`. */
  name: string;
  gpuMemoryFraction?: number;
  restrictions?: Restrictions;
  /** Absent where the cluster has neither a chief nor a worker. */
  service?: ServiceOrder;
}

/** Runs a task's server on this thread. */
export async function runTask(
  { name, gpuMemoryFraction, restrictions = {}, service: order, ...endpoint }: TaskOrder,
  monitor: Monitor,
): Promise<RunningServer> {
  let service: DataService | undefined;
  const shared = new SharedPort(serverEnvironment(endpoint), (part) => {
    const hint = part === 'dispatcher' && service ? `. The leader is at ${service.leader}` : '';
    return `${name} is not serving as a ${part}${hint}`;
  });
  const listener = await listenAt(endpoint, 'task', (address) => shared.listen(address));
  const { port } = listener;
  const threads = new SessionThreads(restrictions);
  const sessions = serve(shared.environmentOf('task').network, '', 'task', [
    ...taskRoutes(name, gpuMemoryFraction, threads, restrictions),
    ...monitor.healthRoutes(),
  ]);
  const stop = async (): Promise<void> => {
    monitor.set(TASK_SERVICE, { serving: false });
    await service?.stop();
    sessions.stop();
    threads.stop();
    listener.stop();
  };
  try {
    service = order && new DataService(name, order, { ...endpoint, port }, shared, monitor);
    await service?.start();
    monitor.set(TASK_SERVICE, { serving: true });
    return { port, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
