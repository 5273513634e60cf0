// Whether more workers would help, for one reader and for a job alike.
import { percent } from '../../util/text';

export const BOTTLENECKS = ['unknown', 'trainer', 'reader', 'workers', 'transport'] as const;
export type Bottleneck = (typeof BOTTLENECKS)[number];

/** A trainer that waits for less of its time than this has little to gain. */
const FED_SHARE = 0.05;
/** Workers that a waiting reader keeps less busy than this are not what it waits for. */
export const BUSY_SHARE = 0.5;
const LEAST_SPAN_MS = 100;

/** Where a reader's time went, over some span. */
export interface Evidence {
  spanMs: number;
  waitedMs: number;
  /** In the reader's own operators, and in its waits for workers. */
  readerMs: number;
  remoteMs: number;
  /** What the workers spent for this reader, and what they could have. */
  workerMs: number;
  capacityMs: number;
  /** Whether the workers are busy, if the time for other readers is counted too. */
  workersBusy: boolean;
  /** Undefined where no tensorfeed service is read. */
  workers: number | undefined;
}

export function bottleneckOf(evidence: Evidence): Bottleneck {
  const { spanMs, waitedMs, readerMs, remoteMs, workerMs, capacityMs, workersBusy, workers } = evidence;
  if (spanMs < LEAST_SPAN_MS) return workers === 0 ? 'workers' : 'unknown';
  if (waitedMs < FED_SHARE * spanMs) return 'trainer';
  if (workers === undefined) return remoteMs > readerMs ? 'unknown' : 'reader';
  if (readerMs >= waitedMs / 2 && remoteMs < waitedMs / 2) return 'reader';
  if (workers === 0 || workersBusy || workerMs >= BUSY_SHARE * capacityMs) return 'workers';
  // Workers tell of their time along with the elements that it went into.
  return workerMs === 0 ? 'unknown' : 'transport';
}

interface Findings {
  bottleneck: Bottleneck;
  waitShare: number;
  workers: number | undefined;
  operators: { name: string; runsOn: string; step: number; amount: number }[];
}

export function verdictOf({ bottleneck, waitShare, workers, operators }: Findings): string {
  const waits = `The trainer waits for input ${percent(waitShare)} of the time`;
  const busiestOn = (place: string): string => {
    const [top] = operators.filter(({ runsOn }) => runsOn === place).sort((a, b) => b.amount - a.amount);
    return operators.includes(top) ? `, most of all with ${top.name} (step ${top.step})` : '';
  };
  switch (bottleneck) {
    case 'trainer':
      return `${waits}. More workers would not help.`;
    case 'workers':
      return workers === 0
        ? 'The service has no workers. Start one.'
        : `${waits}, and the workers are busy${busiestOn('workers')}. More workers would help, on cores of their own.`;
    case 'reader':
      return workers === undefined
        ? `${waits}, while its own thread is busy${busiestOn('reader')}. Workers would help: use distribute().`
        : `${waits}, while its own thread is busy${busiestOn('reader')}. More workers would not help: explain() ` +
            'shows what runs in the reader.';
    case 'transport':
      return (
        `${waits}, yet the workers are mostly idle. More workers would not help: look at the network, ` +
        'maxBufferedBytes, maxOutstandingRequests, a source with few parts, or a slower consumer.'
      );
    case 'unknown':
      return waitShare >= FED_SHARE
        ? `${waits}, and too little is known to tell whether more workers would help.`
        : 'Too little has been read to tell whether more workers would help.';
  }
}
