import type { JobStatus, Notice } from '../../rpc/generated/tensorfeed/v1/status_pb';
import { REPORT_INTERVAL_MS } from '../../rpc/protocol';
import type { Presence } from '../state/state';
import { jobOf, sumOf } from '../status';
import type { JobView, NoticeView, StepView } from './view';

export const HISTORY_MS = 300_000;
/** The time left follows the pace of this long. */
const PACE_MS = 60_000;
/** A trainer that has left for less time is taken to be between two epochs. */
const BETWEEN_EPOCHS_MS = 1.5 * REPORT_INTERVAL_MS;
const MOST_NOTICES = 30;

interface Sample {
  at: number;
  job?: Pick<JobStatus, 'elementsPerSecond' | 'waitShare' | 'epoch' | 'progress'>;
}

const processOf = ({ report }: Presence): string => report?.reader?.process ?? '';

const withoutWorker = (text: string): string => text.replace(/ \(on worker \S+\)$/, '');

function stepsOf(presence: Presence, { operators }: JobStatus): StepView[] {
  const total = sumOf(operators, ({ busyThreads }) => busyThreads) || 1;
  return (presence.report?.steps ?? []).map(({ name, inputs }, at) => {
    const own = operators.filter(({ step }) => step === at + 1);
    const shareOn = (place: string): number =>
      sumOf(own, ({ runsOn, busyThreads }) => (runsOn === place ? busyThreads : 0)) / total;
    return { name, inputs, workersShare: shareOn('workers'), trainerShare: shareOn('reader') };
  });
}

/** The last minutes of what a person calls one job: all its trainers, through all their epochs. */
export class JobHistory {
  /** With the time at which each has left, if it has. */
  readonly #trainers = new Map<Presence, number | undefined>();
  /** The last that have reported, which stand for it once it has ended. */
  #last: Presence[] = [];
  #samples: Sample[] = [];
  readonly #notices: (Omit<NoticeView, 'ageMs'> & { at: number })[] = [];
  /** By process: the number of its latest notice. */
  readonly #noticed = new Map<string, number>();
  #leftAt: number | undefined;

  constructor(private readonly key: string) {}

  get ended(): boolean {
    return this.#trainers.size === 0;
  }

  hear(presence: Presence, now: number): void {
    const process = processOf(presence);
    if (!this.#trainers.has(presence)) {
      for (const [other, leftAt] of this.#trainers)
        if (leftAt !== undefined && processOf(other) === process) this.#trainers.delete(other);
      this.#trainers.set(presence, undefined);
    }
    for (const notice of presence.report?.notices ?? []) this.#note(notice, process, now);
  }

  leave(presence: Presence, now: number): void {
    this.#trainers.set(presence, (this.#leftAt = now));
  }

  /** Gives false once there is nothing left to show. */
  sample(workers: number, now: number): boolean {
    if (this.#trainers.size > 0) this.#last = [...this.#trainers.keys()];
    for (const [presence, leftAt = now] of this.#trainers)
      if (now - leftAt > BETWEEN_EPOCHS_MS) this.#trainers.delete(presence);
    const known = new Set([...this.#trainers.keys()].map(processOf));
    for (const process of this.#noticed.keys())
      if (!known.has(process) && !this.#shows(process)) this.#noticed.delete(process);

    const job = this.#trainers.size > 0 ? jobOf([...this.#trainers.keys()], workers, now) : undefined;
    // An iteration's first report comes before its first element, and is no drop in its rate.
    const measured = job && (job.bottleneck !== 'unknown' || job.elementsPerSecond > 0);
    const { elementsPerSecond = 0, waitShare = 0, epoch = 0, progress } = job ?? {};
    this.#samples = this.#samples.filter(({ at }) => now - at < HISTORY_MS);
    this.#samples.push({ at: now, job: measured ? { elementsPerSecond, waitShare, epoch, progress } : undefined });
    return job !== undefined || now - (this.#leftAt ?? now) < HISTORY_MS;
  }

  view(workers: number, now: number): JobView {
    const { ended } = this;
    const presences = ended ? this.#last : [...this.#trainers.keys()];
    const job = jobOf(presences, ended ? Math.max(1, workers) : workers, now);
    const { name, datasetId, bottleneck, verdict, epoch, progress, elementsPerSecond, waitShare } = job;
    return {
      ...{ key: this.key, name, datasetId, bottleneck, verdict, epoch, progress, elementsPerSecond, waitShare },
      endedMsAgo: ended ? now - (this.#leftAt ?? now) : undefined,
      leftMs: ended ? undefined : this.#timeLeft(job, now),
      history: this.#samples.map(({ at, job: then }) => [
        Math.round(now - at),
        then?.elementsPerSecond ?? null,
        then?.waitShare ?? null,
      ]),
      steps: stepsOf(presences[0], job),
      trainers: job.readers.map(({ process, elements, elementsPerSecond, waitShare, ignoredErrors, ageMs }) => ({
        ...{ process, elements, elementsPerSecond, waitShare, ignoredErrors, ageMs },
      })),
      notices: this.#notices.map(({ at, ...notice }) => ({ ...notice, ageMs: now - at })).reverse(),
    };
  }

  #shows(process: string): boolean {
    return this.#notices.some((notice) => notice.process === process);
  }

  #note({ number, text, ignoredError }: Notice, process: string, now: number): void {
    if (number <= (this.#noticed.get(process) ?? 0)) return;
    this.#noticed.set(process, number);
    // Each trainer hears of a lost worker, and each epoch meets the same bad record.
    const same = this.#notices.findIndex((notice) => withoutWorker(notice.text) === withoutWorker(text));
    const alike = this.#notices.filter((notice) => notice.ignoredError === ignoredError);
    if (same >= 0) this.#notices.splice(same, 1);
    else if (alike.length >= MOST_NOTICES / 2) this.#notices.splice(this.#notices.indexOf(alike[0]), 1);
    this.#notices.push({ text, process, ignoredError, at: now });
  }

  #timeLeft({ epoch, progress }: JobStatus, now: number): number | undefined {
    const from = this.#samples.find(({ at, job }) => now - at <= PACE_MS && job?.epoch === epoch && job.progress);
    const done = (progress ?? 0) - (from?.job?.progress ?? 1);
    return from && progress !== undefined && done > 0 ? ((1 - progress) * (now - from.at)) / done : undefined;
  }
}
