import { type Checkpoint, START } from '../../engine/blocks/block';
import type { Split } from '../../rpc/protocol';
import type { Diagnosis } from '../../rpc/wait-monitor';
import type { Leased, Leases } from '../splits/leases';
import type { RemoteCursor } from '../splits/remote-cursor';
import type { PlannedQueue } from './planned-queue';
import { type OfficeOptions, TicketOffice } from './ticket-office';

/** Planning through what other readers have had costs less than starting anew, up to so many leases' worth. */
const MOST_PASSED_LEASES = 64;

type Mark = [position: number, checkpoint: Checkpoint];

/** For a shared job: every reader plans the same outputs, and makes tickets of those that the dispatcher leases to it. */
export class LeasedTickets extends TicketOffice implements Leased {
  override readonly shared = true;
  readonly dense = true;
  readonly #leases: Leases;
  #mark: Mark = [0, START];

  constructor(
    private readonly planFrom: (position: number, checkpoint: Checkpoint) => PlannedQueue,
    public units: number,
    lease: (leased: Leased) => Leases,
    options: OfficeOptions,
  ) {
    super(planFrom(0, START), options);
    this.#leases = lease(this);
  }

  mark(): { mark: string; markAt: number } {
    return { mark: JSON.stringify(this.#mark), markAt: this.#mark[0] };
  }

  override next(
    wantedUnits: number,
    open: (split: Split) => RemoteCursor,
    onChange: () => void,
  ): RemoteCursor | undefined | null {
    if (this.planned.failure && this.planned.queue.length === 0) return null;
    if (this.full) return undefined;
    return this.#leases.next(this.fitting(wantedUnits), (split) => this.#open(split, open, onChange), onChange);
  }

  override diagnose(): Diagnosis | undefined {
    return super.diagnose() ?? this.#leases.diagnose();
  }

  #open(split: Split, open: (split: Split) => RemoteCursor, onChange: () => void): RemoteCursor | undefined {
    const from = split.start + split.skip;
    const [position, checkpoint] = split.mark ? (JSON.parse(split.mark) as Mark) : [0, START];
    const behindBy = position - this.planned.position;
    const mostPassed = this.planned.position === 0 ? 0 : MOST_PASSED_LEASES * (split.end - split.start);
    if (from < this.planned.position || behindBy > mostPassed) {
      void this.planned.close();
      this.planned = this.planFrom(position, checkpoint);
    }
    const { planned } = this;
    planned.skipTo(from);
    if (!planned.has(split.end - from, Infinity, onChange)) return undefined;
    const parts = this.take(split.end - from);
    if (planned.position < split.end && !planned.failure) this.units = planned.position;
    // What a failure cuts off is lost with it, and fails the reader that plans on from there too.
    split.end = Math.max(from, planned.position);
    if (parts.length > 0) {
      const mark: Mark = [from, parts[0].checkpoint];
      split.mark = JSON.stringify(mark);
      if (from > this.#mark[0]) this.#mark = mark;
    }
    return this.issue(split, parts, open);
  }
}
