// The frames of RunProxy. python/ is the other side, and docs/internals/architecture.md says how the two work together.
import type { IteratorStats } from '../../dataset/iteration/iterator';
import type { StateSeries } from '../../dataset/iteration/saved-state';
import type { NDArray } from '../../element/ndarray';
import type { Content } from '../../engine/blocks/block';
import type { ForwardingNews } from '../../reader/forwarding';
import type { ErrorData } from '../../util/error-data';

export const PROXY_VERSION = 1;

/** One call of the TypeScript API. */
export interface Step {
  /** An earlier step's dataset, by its place in the list, or what has the function. */
  on: number | 'Dataset' | 'ops' | 'tensorfeed';
  call: string;
  args: unknown[];
  /** Where in `args` the results of earlier steps go. */
  links: { path: (string | number)[]; step: number }[];
}

/** The first frame. It asks about the dataset of the last step. */
export interface Request {
  version: number;
  /** 'iterate', or a question that has one answer. */
  ask: string;
  args: unknown[];
  steps: Step[];
  /** Steps whose datasets the trainer has read before, and which may share a shuffle with this one. */
  readBefore?: number[];
  /** What stood in for a missing seed in earlier epochs. */
  seed?: number;
  epoch?: number;
  /** A state, as JSON. */
  resume?: string;
  /** The trainer, as host:pid. */
  process?: string;
}

/** The trainer's later frames. */
export interface FromTrainer {
  /** It has used up the next elements that wanted this, and has waited so long since the last receipt. */
  receipt?: { waitedMs: number };
  /** A constant that was wanted, as a frame. */
  blob?: { id: string; frame: NDArray<'uint8'> };
  /** `opened` says whether the worker ever answered. */
  inboxEnded?: { inbox: string; opened: boolean; reason: string };
}

/** The next elements. They are in the frame, or have gone to the trainer's inboxes. */
export interface Elements {
  length: number;
  content?: Content;
  /** For each run of them: the inbox, the delivery, the block's number, and its first row and number of rows. */
  runs?: [string, number, number, number, number][];
  /** Left out where the iteration has no state. */
  states?: StateSeries;
  wantsReceipt: boolean;
}

export interface ToTrainer extends ForwardingNews {
  /** A constant of a graph that the trainer keeps. */
  wanted?: string;
  notice?: string;
  /** These two end a question. */
  answer?: unknown;
  seed?: number;
  /** Before any element. `state` is JSON, and `stateless` says why there is none. */
  started?: { epoch: number; seed: number; state?: string; stateless?: ErrorData };
  elements?: Elements;
  stats?: IteratorStats;
  ended?: { state?: string };
  /** The worker is stopping. Another proxy goes on from here, with nothing lost. */
  moved?: true;
  error?: ErrorData;
}
