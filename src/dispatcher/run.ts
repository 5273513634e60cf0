import { listenAt, publicAddress, type RunningServer, serverEnvironment } from '../rpc/endpoint';
import type { Monitor } from '../rpc/monitor';
import { isPrivateToken, targetOf } from '../rpc/security/credentials';
import { notice } from '../util/notice';
import { History } from './dashboard/history';
import type { DispatcherOptions } from './options';
import { serveDispatcher } from './service';
import { DEFAULT_TIMEOUTS } from './state/expiry';
import type { State } from './state/state';
import { memoryStorage } from './state/storage';
import { WorkDir } from './state/work-dir';

async function openPage(options: DispatcherOptions, port: number, history: History): Promise<() => void> {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Other dispatchers start sooner without it.
  const { serveDashboard } = require('./dashboard/server') as typeof import('./dashboard/server');
  const target = isPrivateToken(options.token ?? '') ? 'local' : targetOf(publicAddress(options, port), options);
  const { url, stop } = await serveDashboard(options, options.dashboardPort ?? 0, () => history.view(target));
  notice(`The status page is at ${url}`, 'info');
  return stop;
}

/** Runs a dispatcher on this thread. `env` lets it share its port with other servers. */
export async function runDispatcher(
  options: DispatcherOptions,
  monitor: Monitor,
  env = serverEnvironment(options),
): Promise<RunningServer> {
  const { workDir, faultTolerantMode = true, dashboardPort } = options;
  const storage = workDir !== undefined && faultTolerantMode ? new WorkDir(workDir) : memoryStorage();
  let history: History | undefined;
  const observe = dashboardPort === undefined ? undefined : (state: State) => (history = new History(state, env.clock));
  const timeouts = { ...DEFAULT_TIMEOUTS, ...options };
  const listener = await listenAt(options, 'dispatcher', (address) =>
    serveDispatcher(env, address, storage, timeouts, notice, monitor, observe),
  ).catch((error: unknown) => {
    storage.close();
    throw error;
  });
  const { port } = listener;
  const closePage = await (history && openPage(options, port, history))?.catch((error: unknown) => {
    listener.stop();
    throw error;
  });
  return {
    port,
    stop() {
      closePage?.();
      listener.stop();
      history?.close();
    },
  };
}
