import { create } from '@bufbuild/protobuf';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { pickUnusedPort } from 'tensorfeed/testing';
import { metricsOf } from '../../dist/dispatcher/metrics.js';
import { State } from '../../dist/dispatcher/state/state.js';
import { checkedReport, statusOf } from '../../dist/dispatcher/status.js';
import { ReaderReportSchema } from '../../dist/rpc/generated/tensorfeed/v1/status_pb.js';
import { until } from '../servers/helpers.mjs';
import { read, startCluster } from '../support/service.mjs';
import { page, tensorfeed } from './helpers.mjs';

const [dispatcherPort, workerPort] = [await pickUnusedPort(), await pickUnusedPort()];
const cluster = await startCluster(t, { workers: 0, dispatcher: { metricsPort: dispatcherPort } });
const service = cluster.target;
const status = (t, ...args) => tensorfeed(t, {}, 'status', '--dispatcher', service, ...args);
const scrape = async (port, pattern) => until(pattern, async () => pattern.exec((await page(port, '/metrics')).text));

await t.test('status and metrics follow a job, whose name stays text', async (t) => {
  const jobName = 'a"b\\\n\x1b[2J\x9b\u202e';
  const slow = async (x) => (await new Promise((resolve) => setTimeout(resolve, 20)), x);
  const iterator = Dataset.range(100_000)
    .map(slow)
    .distribute({ service, jobName, onNotice() {} })
    .iterator();
  const reading = read(iterator);
  await scrape(dispatcherPort, /^tensorfeed_workers_wanted 1$/m);
  t.match(iterator.stats(), { bottleneck: 'workers', verdict: /no workers/ });

  await cluster.addWorker({ metricsPort: workerPort });
  await scrape(workerPort, /^tensorfeed_worker_utilization (1|0\.[5-9])/m);
  await scrape(workerPort, /^tensorfeed_worker_elements_total [1-9]/m);
  await scrape(dispatcherPort, /^tensorfeed_workers_wanted 2$/m);
  const { input: metrics } = await scrape(dispatcherPort, /busy_threads{operator="map",runs_on="workers"}/);
  t.match(metrics, String.raw`tensorfeed_job_readers{job_name="a\"b\\\\u000a\\u001b[2J\\u009b\\u202e"} 1`);

  const [text, json] = await Promise.all([status(t).ended, status(t, '--json').ended]);
  t.match(text, { status: 0, stdout: /1 worker, 1 dataset, 1 job\n[^]*2 map +workers[^]*\nMore workers would help/ });
  for (const output of [text.stdout, json.stdout, metrics]) t.notMatch(output, /[^\n -~]/);
  const { workers, jobs, workersWanted } = JSON.parse(json.stdout);
  t.match(jobs, [{ name: jobName, bottleneck: 'workers', readers: [{ process: `:${process.pid}` }] }]);
  t.equal(workersWanted, 2);
  t.ok(jobs[0].progress > 0 && jobs[0].progress < 1 && jobs[0].elementsPerSecond > 0);
  t.ok(workers[0].load.elementsPerSecond > 0);

  await iterator.return();
  await reading;
  const { input: after } = await scrape(dispatcherPort, /^tensorfeed_workers_wanted 0$/m);
  t.notMatch(after, 'job_name=');
});

await t.test('ended parallel_epochs jobs share threads, and keep their places', async (t) => {
  const named = (job) =>
    Dataset.range(1000).distribute({ service, processingMode: 'parallel_epochs', jobName: `job ${job}` });
  const firstOf = async (job) => (await named(job).take(1).toArray())[0];
  for (let job = 0; job < 8; job++) t.equal(await firstOf(job), 0);
  const [, threads] = await scrape(workerPort, /^tensorfeed_worker_live_threads (\d+)/m);
  t.ok(Number(threads) <= 4, `${threads} threads`);
  for (let job = 0; job < 8; job++) t.equal(await firstOf(job), 1);
});

await t.test('--watch outlasts its dispatcher, and a single question fails', async (t) => {
  const watch = status(t, '--watch', '--json', '--interval-ms', 20);
  await watch.prints(/^({.*}\n){2}/);
  await cluster.killDispatcher();
  await watch.prints(/Trying again/, 'stderr');
  t.match(await status(t).ended, { status: 1, stdout: /^$/, stderr: /Could not ask the dispatcher at/ });
  watch.child.kill('SIGINT');
  t.match(await watch.ended, { status: 0 });
});

/** A service of four workers with two threads each, and a job for each report. */
function statusWith(busyThreads, ...readers) {
  const state = new State();
  for (const id of 'abcd') {
    state.workers.set(id, { id, address: id, threads: 2 });
    state.loads.set(id, { busyThreads });
  }
  readers.forEach((reader, at) => {
    const report = checkedReport(create(ReaderReportSchema, { reader, operators: [{ name: `op${at}` }] }));
    state.presences.set(at, { jobId: `${at}`, join: { jobName: `${at}${'x'.repeat(500)}` }, report });
  });
  return statusOf(state, 0, 0);
}

await t.test('the workers wanted follow the waits and the load', async (t) => {
  const wanted = (...args) => statusWith(...args).workersWanted;
  t.equal(wanted(2, { bottleneck: 'workers', waitShare: 0.3 }, { bottleneck: 'trainer' }), 6);
  t.equal(wanted(2, { bottleneck: 'workers', waitShare: 1 }), 8, 'at most twice as many');
  t.equal(wanted(2, { bottleneck: 'trainer' }), 4);
  t.equal(wanted(0.5, { bottleneck: 'transport', waitShare: 0.9 }), 2);
  t.equal(wanted(0, { bottleneck: 'trainer' }), 1);
  t.equal(wanted(0, { bottleneck: 'nonsense', waitShare: NaN }), 4, 'no change without evidence');
});

await t.test('label sets are bounded', async (t) => {
  const metrics = metricsOf(statusWith(0, ...Array(300).fill({ elementsPerSecond: 1 })));
  const samplesOf = (name) => metrics.find((metric) => metric.name === `tensorfeed_${name}`).value;
  const rates = samplesOf('job_elements_per_second');
  t.equal(rates.length, 21);
  t.same(rates.at(-1), [{ job_name: '(other)' }, 280]);
  t.equal(rates[0][0].job_name.length, 64);
  t.equal(new Set(samplesOf('operator_busy_threads').map(([{ operator }]) => operator)).size, 65);
});
