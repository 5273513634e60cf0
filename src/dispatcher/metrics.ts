import { BOTTLENECKS } from '../reader/stats/verdict';
import type { JobStatus, ServiceStatus } from '../rpc/generated/tensorfeed/v1/status_pb';
import type { Metric } from '../rpc/monitor';
import { printable, shortened } from '../util/text';
import { sumOf } from './status';

const MAX_JOB_LABELS = 20;
const MAX_OPERATOR_LABELS = 64;
const MAX_LABEL_LENGTH = 64;
const OTHER = '(other)';

/** Passes the first `most` names that it sees, as text, and lumps the rest together. */
function labeller(most: number): (name: string) => string {
  const given = new Set<string>();
  return (name) => {
    const label = shortened(printable(name), MAX_LABEL_LENGTH);
    if (given.size < most) given.add(label);
    return given.has(label) ? label : OTHER;
  };
}

/** The dispatcher's metrics. Samples with equal labels are added up. */
export function metricsOf({ workers, jobs, idleJobs, datasets, workersWanted }: ServiceStatus): Metric[] {
  const [jobLabel, operatorLabel] = [labeller(MAX_JOB_LABELS), labeller(MAX_OPERATOR_LABELS)];
  const groups = new Map<string, JobStatus[]>();
  for (const job of jobs) {
    const label = job.name === '' ? '(unnamed)' : jobLabel(job.name);
    groups.set(label, [...(groups.get(label) ?? []), job]);
  }
  // Prometheus has its own use for a label called "job".
  const byName = (valueOf: (group: JobStatus[]) => number): Metric['value'] =>
    [...groups].map(([label, group]) => [{ job_name: label }, valueOf(group)]);
  const metric = (name: string, help: string, value: Metric['value']): Metric => ({
    name: `tensorfeed_${name}`,
    help,
    value,
  });
  const draining = workers.filter((worker) => worker.draining).length;
  return [
    metric('workers_wanted', 'How many workers would keep the trainers fed', workersWanted),
    metric('workers', 'Connected workers', [
      [{ state: 'serving' }, workers.length - draining],
      [{ state: 'draining' }, draining],
    ]),
    metric('datasets', 'Registered datasets', datasets),
    metric(
      'jobs',
      'Jobs that are being read, by what holds them back',
      BOTTLENECKS.map((kind) => [{ bottleneck: kind }, jobs.filter(({ bottleneck }) => bottleneck === kind).length]),
    ),
    metric('idle_jobs', 'Epochs of shared jobs that have no reader, and have not expired', idleJobs),
    metric(
      'job_readers',
      'Connected readers',
      byName((group) => sumOf(group, ({ readers }) => readers.length)),
    ),
    metric(
      'job_elements_per_second',
      'What the readers take',
      byName((group) => sumOf(group, (job) => job.elementsPerSecond)),
    ),
    metric(
      'job_wait_ratio',
      'The share of its time that the worst-off trainer waits for input',
      byName((group) => Math.max(...group.map((job) => job.waitShare))),
    ),
    metric(
      'operator_busy_threads',
      'The average number of threads inside each kind of operator',
      jobs
        .flatMap((job) => job.operators)
        .map(({ name, runsOn, busyThreads }) => [{ operator: operatorLabel(name), runs_on: runsOn }, busyThreads]),
    ),
  ];
}
