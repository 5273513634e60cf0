// What the dispatcher makes of the reports of readers and workers. Nothing here is stored.
import { create } from '@bufbuild/protobuf';
import { MAX_NOTICE_LENGTH, MOST_NOTICES } from '../reader/stats/notices';
import { MAX_OPERATORS } from '../reader/stats/reporter';
import { type Bottleneck, BOTTLENECKS, BUSY_SHARE, verdictOf } from '../reader/stats/verdict';
import {
  type JobStatus,
  JobStatusSchema,
  type OperatorLoad,
  type ReaderReport,
  ReaderReportSchema,
  type ReaderStatus,
  ReaderStatusSchema,
  type ServiceStatus,
  ServiceStatusSchema,
  type WorkerLoad,
  WorkerLoadSchema,
} from '../rpc/generated/tensorfeed/v1/status_pb';
import { counted, shortened } from '../util/text';
import type { Presence, State } from './state/state';

const MAX_NAME_LENGTH = 80;
/** The share of its threads that a worker should use while no trainer waits. */
const TARGET_UTILIZATION = 0.7;
const MAX_GROWTH = 2;

const amount = (value: number, most = Number.MAX_SAFE_INTEGER): number => (value > 0 ? Math.min(value, most) : 0);
export const sumOf = <T>(items: T[], valueOf: (item: T) => number): number =>
  items.reduce((total, item) => total + valueOf(item), 0);

/** A report of bounded size, whose numbers are numbers. */
export function checkedReport({
  reader = create(ReaderStatusSchema),
  operators,
  steps,
  notices,
}: ReaderReport): ReaderReport {
  return create(ReaderReportSchema, {
    reader: {
      process: shortened(reader.process, MAX_NAME_LENGTH),
      elements: amount(reader.elements),
      elementsPerSecond: amount(reader.elementsPerSecond),
      waitShare: amount(reader.waitShare, 1),
      bottleneck: BOTTLENECKS.find((known) => known === reader.bottleneck) ?? 'unknown',
      progress: reader.progress === undefined ? undefined : amount(reader.progress, 1),
      ignoredErrors: amount(reader.ignoredErrors),
    },
    operators: operators.slice(0, MAX_OPERATORS).map(({ name, runsOn, step, busyThreads }) => ({
      name: shortened(name, MAX_NAME_LENGTH),
      runsOn: runsOn === 'reader' ? runsOn : 'workers',
      step,
      busyThreads: amount(busyThreads),
    })),
    steps: steps.slice(0, MAX_OPERATORS).map(({ name, inputs }, at) => ({
      name: shortened(name, MAX_NAME_LENGTH),
      inputs: inputs.slice(0, MAX_OPERATORS).filter((input) => input >= 1 && input <= at),
    })),
    notices: notices.slice(-MOST_NOTICES).map(({ number, text, ignoredError }) => ({
      number: amount(number),
      text: shortened(text, MAX_NOTICE_LENGTH),
      ignoredError,
    })),
  });
}

export function checkedLoad({ busyThreads, elementsPerSecond, bytesPerSecond, memoryBytes }: WorkerLoad): WorkerLoad {
  return create(WorkerLoadSchema, {
    busyThreads: amount(busyThreads),
    elementsPerSecond: amount(elementsPerSecond),
    bytesPerSecond: amount(bytesPerSecond),
    memoryBytes: amount(memoryBytes),
  });
}

function operatorsOf(presences: Presence[]): OperatorLoad[] {
  const merged = new Map<string, OperatorLoad>();
  for (const operator of presences.flatMap(({ report }) => report?.operators ?? [])) {
    const key = `${operator.step} ${operator.runsOn} ${operator.name}`;
    merged.set(key, { ...operator, busyThreads: operator.busyThreads + (merged.get(key)?.busyThreads ?? 0) });
  }
  return [...merged.values()].sort((a, b) => a.step - b.step);
}

export function jobOf(presences: Presence[], workers: number, now: number): JobStatus {
  const [{ jobId, join }] = presences;
  const readers = presences.map(({ report, heardAt = now }) => ({
    ...(report?.reader ?? create(ReaderStatusSchema, { bottleneck: 'unknown' })),
    ageMs: now - heardAt,
  }));
  const needOf = ({ bottleneck, waitShare }: ReaderStatus): number =>
    (bottleneck === 'workers' ? 4 : bottleneck === 'unknown' ? 0 : 2) + waitShare;
  const worst = readers.reduce((a, b) => (needOf(b) > needOf(a) ? b : a));
  const { waitShare } = worst;
  const bottleneck = workers === 0 ? 'workers' : (worst.bottleneck as Bottleneck);
  const operators = operatorsOf(presences);
  const amounts = operators.map((operator) => ({ ...operator, amount: operator.busyThreads }));
  const progresses = readers.flatMap(({ progress }) => progress ?? []);
  return create(JobStatusSchema, {
    id: jobId,
    name: join.jobName,
    datasetId: join.datasetId,
    processingMode: join.processingMode,
    numConsumers: join.numConsumers,
    epoch: amount(join.jobEpoch),
    progress: progresses.length > 0 ? Math.max(...progresses) : undefined,
    elementsPerSecond: sumOf(readers, (reader) => reader.elementsPerSecond),
    waitShare,
    bottleneck,
    verdict: verdictOf({ bottleneck, waitShare, workers, operators: amounts }),
    readers,
    operators,
  });
}

type Need = Pick<JobStatus, 'bottleneck' | 'waitShare'>;

/** A reader sees only the time that goes into its own elements, and other trainers may take the rest. */
export function areWorkersBusy(state: State): boolean {
  const workers = state.availableWorkers();
  const busy = sumOf(workers, ({ id }) => state.loads.get(id)?.busyThreads ?? 0);
  return busy > 0 && busy >= BUSY_SHARE * sumOf(workers, ({ threads }) => threads);
}

function workersWanted(state: State, jobs: Need[]): number {
  if (jobs.length === 0) return 0;
  const workers = state.availableWorkers();
  const count = workers.length;
  const starved = jobs.filter(({ bottleneck }) => bottleneck === 'workers');
  if (starved.length > 0) {
    // A trainer that waits for a share s of its time could use 1 / (1 - s) as much input.
    const growth = 1 / (1 - Math.max(...starved.map(({ waitShare }) => waitShare)));
    return Math.max(count + 1, Math.ceil(count * Math.min(MAX_GROWTH, growth)));
  }
  if (jobs.some(({ bottleneck }) => bottleneck === 'unknown')) return count;
  const busy = sumOf(workers, ({ id, threads }) => (state.loads.get(id)?.busyThreads ?? 0) / threads);
  return Math.max(1, Math.min(count, Math.ceil(busy / TARGET_UTILIZATION)));
}

export function serviceVerdict(state: State, jobs: Need[]): string {
  const [workers, wanted] = [state.availableWorkers().length, workersWanted(state, jobs)];
  if (workers === 0) return 'The service has no workers. Start one with: tensorfeed worker';
  if (jobs.length === 0) return 'Nothing is being read.';
  const jobsWith = (...kinds: Bottleneck[]): number =>
    jobs.filter(({ bottleneck }) => kinds.includes(bottleneck as Bottleneck)).length;
  const ofAll = (count: number): string => `${count} of ${counted(jobs.length, 'job')}`;
  if (jobsWith('workers') > 0)
    return `More workers would help ${ofAll(jobsWith('workers'))}. Try ${wanted}, in place of ${workers}.`;
  if (jobsWith('unknown') > 0)
    return `Too little is known of ${ofAll(jobsWith('unknown'))} to tell whether more workers would help.`;
  const elsewhere = jobsWith('reader', 'transport');
  const reason = elsewhere > 0 ? `something else holds back ${ofAll(elsewhere)}` : 'no trainer waits for input';
  return `More workers would not help: ${reason}.`;
}

export function statusOf(state: State, now: number, startedAt: number): ServiceStatus {
  const byJob = new Map<string, Presence[]>();
  for (const presence of state.presences.values()) {
    const others = byJob.get(presence.jobId) ?? [];
    others.push(presence);
    byJob.set(presence.jobId, others);
  }
  const available = state.availableWorkers().length;
  const jobs = [...byJob.values()].map((presences) => jobOf(presences, available, now));
  return create(ServiceStatusSchema, {
    uptimeMs: now - startedAt,
    datasets: state.datasets.size,
    workers: [...state.workers.values()].map(({ id, address, threads, draining, adapter }) => ({
      address,
      threads,
      draining,
      adapter,
      load: state.loads.get(id) ?? {},
    })),
    jobs,
    idleJobs: [...state.jobs.keys()].filter((id) => !byJob.has(id)).length,
    workersWanted: workersWanted(state, jobs),
    verdict: serviceVerdict(state, jobs),
  });
}
