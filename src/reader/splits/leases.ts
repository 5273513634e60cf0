import { toFeedError } from '../../errors';
import { isTransient, request } from '../../rpc/calls';
import { dispatcherMethods, plainSplit, type Split } from '../../rpc/protocol';
import type { Diagnosis } from '../../rpc/wait-monitor';
import type { JobConnection } from '../job-connection';
import { SPLITS_PER_THREAD } from './placement';
import type { RemoteCursor } from './remote-cursor';
import type { SplitAssigner } from './split-assigner';

const ASK_AGAIN_MS = 250;
const RETRY_MS = 50;

interface Lease {
  split: Split;
  cursor?: RemoteCursor;
}

/** What a job's units are. */
export interface Leased {
  /** Infinity until that is known. */
  readonly units: number;
  readonly dense: boolean;
  /** For a pipeline's outputs: the latest place that this reader knows, which spares others the planning up to there. */
  mark?(): { mark: string; markAt: number };
}

/** The splits of a shared job, which the dispatcher hands out. */
export class Leases implements SplitAssigner {
  readonly shared = true;
  readonly #held = new Map<number, Lease>();
  #waiting: Lease | undefined;
  #sequence = 0;
  #consumedUnits = 0;
  #state: 'idle' | 'asking' | 'exhausted' = 'idle';
  #askAt = 0;
  /** The dispatcher had none while this reader still held some, so it asks once more when it is through with them. */
  #dry = false;
  #othersMayReturn = false;

  constructor(
    private readonly connection: JobConnection,
    private readonly leased: Leased,
  ) {}

  /** `open` may shorten the split, and gives nothing until it can run it. */
  next(
    wantedUnits: number,
    open: (split: Split) => RemoteCursor | undefined,
    onChange: () => void,
  ): RemoteCursor | undefined | null {
    if (this.#state === 'exhausted') return null;
    const lease = this.#waiting;
    if (lease) {
      lease.cursor = open(lease.split);
      if (lease.cursor) this.#waiting = undefined;
      return lease.cursor;
    }
    if (this.#state === 'idle' && !this.connection.dispatcherAway) {
      const room = this.#room();
      const due = this.connection.env.clock.now() >= this.#askAt || (this.#dry && this.#held.size === 0);
      if (room >= Math.min(wantedUnits, this.#allowance() / 4) && due)
        void this.#ask(Math.min(wantedUnits, room)).then(() => onChange());
    }
    return undefined;
  }

  diagnose(): Diagnosis {
    if (!this.#othersMayReturn || this.connection.dispatcherAway) return this.connection.dispatcherWait();
    return {
      subject: `the splits of a reader that the dispatcher at ${this.connection.address} has lost`,
      absent: false,
    };
  }

  /** What to tell the dispatcher on leaving. */
  unread(): { sequence: number; unread: Split[] } {
    const unread = [...this.#held.values()].flatMap(({ split, cursor }) => {
      const rest = { ...split, skip: cursor?.offset ?? split.skip };
      return cursor?.state === 'consumed' || (this.leased.dense && rest.start + rest.skip >= rest.end) ? [] : [rest];
    });
    return { sequence: this.#sequence, unread };
  }

  /** A reader holds little beyond what it has shown that it uses, so that an idle one keeps little from the others. */
  #allowance(): number {
    const toFillWorkers = Math.min(SPLITS_PER_THREAD * this.connection.roster.threads, this.leased.units / 16);
    return Math.floor(Math.max(1, toFillWorkers, this.#consumedUnits / 4));
  }

  #room(): number {
    let heldUnits = 0;
    for (const [sequence, { split, cursor }] of this.#held) {
      if (cursor?.state !== 'consumed') heldUnits += split.end - split.start;
      else {
        this.#consumedUnits += split.end - split.start;
        this.#held.delete(sequence);
      }
    }
    return this.#allowance() - heldUnits;
  }

  async #ask(wantedUnits: number): Promise<void> {
    const { env, address, readerId, work, scope } = this.connection;
    const held = [...this.#held.keys()];
    const message = {
      jobId: work.jobId,
      readerId,
      sequence: this.#sequence + 1,
      wantedUnits,
      totalUnits: this.leased.units,
      ofOutputs: this.leased.mark !== undefined,
      ...this.leased.mark?.(),
      held,
    };
    this.#state = 'asking';
    try {
      const { split, askAgain } = await request(
        env.network,
        address,
        dispatcherMethods.leaseSplit,
        message,
        scope.signal,
      );
      if (split) this.#held.set(++this.#sequence, (this.#waiting = { split: plainSplit(split) }));
      [this.#dry, this.#othersMayReturn] = [!split && held.length > 0, askAgain];
      this.#askAt = split ? 0 : env.clock.now() + ASK_AGAIN_MS;
      this.#state = split || askAgain || held.length > 0 ? 'idle' : 'exhausted';
    } catch (error) {
      if (!isTransient(error)) scope.close(toFeedError(error));
      [this.#state, this.#dry, this.#askAt] = ['idle', false, env.clock.now() + RETRY_MS];
    }
  }
}
