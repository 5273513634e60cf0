import { listenAt, type RunningServer, serverEnvironment } from '../rpc/endpoint';
import type { Monitor } from '../rpc/monitor';
import { notice } from '../util/notice';
import type { DispatcherOptions } from './options';
import { serveDispatcher } from './service';
import { DEFAULT_TIMEOUTS } from './state/expiry';
import { memoryStorage } from './state/storage';
import { WorkDir } from './state/work-dir';

/** Runs a dispatcher on this thread. `env` lets it share its port with other servers. */
export async function runDispatcher(
  options: DispatcherOptions,
  monitor: Monitor,
  env = serverEnvironment(options),
): Promise<RunningServer> {
  const { workDir, faultTolerantMode = true } = options;
  const storage = workDir !== undefined && faultTolerantMode ? new WorkDir(workDir) : memoryStorage();
  try {
    const timeouts = { ...DEFAULT_TIMEOUTS, ...options };
    const listener = await listenAt(options, 'dispatcher', (address) =>
      serveDispatcher(env, address, storage, timeouts, notice, monitor),
    );
    return { port: listener.port, stop: () => listener.stop() };
  } catch (error) {
    storage.close();
    throw error;
  }
}
