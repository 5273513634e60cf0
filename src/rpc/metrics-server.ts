// Loaded only by a server that has a metricsPort.
import { createServer } from 'node:http';
import { Counter, Gauge, Registry } from 'prom-client';
import { messageOf } from '../errors';
import { listenForHttp } from './http';
import type { Metric, Monitor } from './monitor';

type Page = [status: number, body: string, type?: string];

/** prom-client's own set samples the event loop a hundred times a second, which an idle server should not. */
function processMetrics(): Metric[] {
  const { user, system } = process.cpuUsage();
  return [
    { name: 'process_cpu_seconds_total', help: 'CPU time of all threads', value: (user + system) / 1e6 },
    { name: 'process_resident_memory_bytes', help: 'Resident memory', value: process.memoryUsage.rss() },
    { name: 'process_start_time_seconds', help: 'When the process started', value: performance.timeOrigin / 1000 },
  ];
}

/** Each scrape has a registry of its own, so the labels of a job that has ended are gone from the next. */
async function metricsPage(monitor: Monitor): Promise<Page> {
  const registry = new Registry();
  for (const { name, help, value } of [...monitor.metrics(), ...processMetrics()]) {
    const samples = typeof value === 'number' ? [[{}, value] as const] : value;
    if (samples.length === 0) continue;
    const options = { name, help, labelNames: Object.keys(samples[0][0]), registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    for (const [labels, amount] of samples) metric.inc(labels, amount);
  }
  return [200, await registry.metrics(), registry.contentType];
}

async function pageAt(path: string, monitor: Monitor): Promise<Page> {
  if (path === '/metrics') return metricsPage(monitor);
  if (path === '/healthz') return monitor.healthy ? [200, 'serving\n'] : [503, 'not serving\n'];
  return path === '/livez' ? [200, 'alive\n'] : [404, 'This port serves /metrics, /healthz and /livez\n'];
}

/** Serves over plain HTTP, and gives a function that stops. */
export function serveMetrics(monitor: Monitor, host: string | undefined, port: number): Promise<() => void> {
  const server = createServer(({ url = '' }, response) => {
    void pageAt(url.split('?')[0], monitor)
      .catch((error: unknown): Page => [500, `${messageOf(error)}\n`])
      .then(([status, body, type = 'text/plain; charset=utf-8']) =>
        response.writeHead(status, { 'content-type': type }).end(body),
      );
  });
  return listenForHttp(server, 'metrics server', host, port);
}
