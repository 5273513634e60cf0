import type { JobStatus, ServiceStatus, WorkerStatus } from '../../rpc/generated/tensorfeed/v1/status_pb';
import { counted, percent, printable, shortened } from '../../util/text';

const MAX_ROWS = 16;
const MAX_NAME_LENGTH = 60;

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const figure = (value: number): string => (value < 0.005 ? '0' : compact.format(value));

function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

/** The first column is of names, and the others of figures. */
function table(header: string[], rows: string[][], indent = ''): string[] {
  if (rows.length === 0) return [];
  const lines = [header, ...rows.slice(0, MAX_ROWS)].map((line) => line.map(printable));
  const widths = header.map((_, column) => Math.max(...lines.map((line) => line[column].length)));
  const padded = (cell: string, at: number): string => (at === 0 ? cell.padEnd(widths[0]) : cell.padStart(widths[at]));
  const rest = rows.length > MAX_ROWS ? [`and ${rows.length - MAX_ROWS} more, which --json lists`] : [];
  return [...lines.map((line) => line.map(padded).join('  ')), ...rest].map((line) => indent + line);
}

function workerRow({ address, threads, draining, load }: WorkerStatus): string[] {
  const { busyThreads = 0, elementsPerSecond = 0, bytesPerSecond = 0 } = load ?? {};
  return [
    shortened(address, MAX_NAME_LENGTH) + (draining ? ' (draining)' : ''),
    String(threads),
    percent(Math.min(1, busyThreads / threads)),
    figure(elementsPerSecond),
    figure(bytesPerSecond / 1e6),
  ];
}

/** Names each adapter once, as a fleet's are alike. */
function adapterLines(workers: WorkerStatus[]): string[] {
  const adapters = new Set(workers.map(({ adapter }) => adapter).filter((adapter) => adapter !== ''));
  return [...adapters].slice(0, MAX_ROWS).map((name) => {
    const count = workers.filter(({ adapter }) => adapter === name).length;
    return printable(`WebGPU on ${counted(count, 'worker')}: ${shortened(name, 2 * MAX_NAME_LENGTH)}`);
  });
}

function jobLines(job: JobStatus): string[] {
  const { name, datasetId, numConsumers, progress } = job;
  const facts = [
    numConsumers > 0 ? `coordinated reads by ${numConsumers}` : job.processingMode,
    `epoch ${job.epoch}`,
    ...(progress === undefined ? [] : [`${percent(progress)} read`]),
    `${figure(job.elementsPerSecond)} elements/s`,
  ];
  const title = name === '' ? job.id.slice(0, 8) : `"${shortened(name, MAX_NAME_LENGTH)}"`;
  const readers = [...job.readers]
    .sort((a, b) => b.waitShare - a.waitShare)
    .map(({ process, elements, elementsPerSecond, waitShare, ageMs }) =>
      process === ''
        ? ['(no report)', '', '', '', '']
        : [process, String(elements), figure(elementsPerSecond), percent(waitShare), `${duration(ageMs)} ago`],
    );
  const operators = job.operators.map(({ step, name: operator, runsOn, busyThreads }) => [
    `${step} ${operator}`,
    runsOn,
    busyThreads.toFixed(2),
  ]);
  return [
    printable(`Job ${title} of dataset ${shortened(datasetId, MAX_NAME_LENGTH)}: ${facts.join(', ')}`),
    ...table(['READER', 'ELEMENTS', 'ELEMENTS/S', 'WAITING', 'HEARD'], readers, '  '),
    ...table(['OPERATOR', 'RUNS ON', 'BUSY THREADS'], operators, '  '),
    `  ${printable(job.verdict)}`,
  ];
}

/** The jobs that wait the most come first, and the verdict last. */
export function statusText(address: string, status: ServiceStatus): string {
  const { workers, jobs, idleJobs, datasets } = status;
  const counts = [
    counted(workers.length, 'worker'),
    counted(datasets, 'dataset'),
    counted(jobs.length, 'job') + (idleJobs > 0 ? ` (and ${idleJobs} idle)` : ''),
  ];
  const parts = [
    [`Dispatcher ${address}, up ${duration(status.uptimeMs)}: ${counts.join(', ')}`],
    table(['WORKER', 'THREADS', 'BUSY', 'ELEMENTS/S', 'MB/S'], workers.map(workerRow)),
    adapterLines(workers),
    ...[...jobs]
      .sort((a, b) => b.waitShare - a.waitShare)
      .slice(0, MAX_ROWS)
      .map(jobLines),
    jobs.length > MAX_ROWS ? [`And ${jobs.length - MAX_ROWS} more, which --json lists`] : [],
    [printable(status.verdict)],
  ];
  return parts
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map((line) => `${line.trimEnd()}\n`).join(''))
    .join('\n');
}
