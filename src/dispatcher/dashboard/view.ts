// What the status page is sent. Times are ages, so the browser's clock does not matter.

export interface ServiceView {
  uptimeMs: number;
  verdict: string;
  /** What a trainer names as its service. */
  address: string;
  /** Those that wait the most come first. */
  jobs: JobView[];
  moreJobs: number;
  workers: WorkerView[];
}

export interface JobView {
  key: string;
  /** Empty unless the job is shared. */
  name: string;
  datasetId: string;
  /** Set once it has no trainer. The other figures are then its last. */
  endedMsAgo?: number;
  bottleneck: string;
  verdict: string;
  epoch: number;
  progress?: number;
  leftMs?: number;
  elementsPerSecond: number;
  waitShare: number;
  history: Point[];
  steps: StepView[];
  trainers: TrainerView[];
  notices: NoticeView[];
}

/** The figures are null while it had no trainer. */
export type Point = [ageMs: number, elementsPerSecond: number | null, waitShare: number | null];

export interface StepView {
  name: string;
  /** The steps that it reads, from 1. */
  inputs: number[];
  /** Of all operators' time. */
  workersShare: number;
  trainerShare: number;
}

export interface TrainerView {
  process: string;
  elements: number;
  elementsPerSecond: number;
  waitShare: number;
  ignoredErrors: number;
  ageMs: number;
}

export interface NoticeView {
  text: string;
  process: string;
  ignoredError: boolean;
  ageMs: number;
}

export interface WorkerView {
  id: string;
  address: string;
  state: 'serving' | 'draining' | 'left' | 'lost';
  /** Since it joined or, if it has gone, since then. */
  ageMs: number;
  threads: number;
  busyShare: number;
  elementsPerSecond: number;
  bytesPerSecond: number;
  memoryBytes: number;
  /** Empty where its tensors run on the processor. */
  adapter: string;
}
