import type { GraphNode } from '../../graph/node';
import type { Clock } from '../../util/clock';

export interface Meter {
  ms: number;
}

/**
 * Divides a thread's time among operators. The clock is read only when one asks another for a block, or hands one
 * over, and the time since the last reading goes to the one that did so. So no time is counted twice, however many
 * splits take turns.
 */
export class Profile {
  /** A node that has no meter, as in a dataset that a function returns, counts towards the operator that reads it. */
  readonly meters = new WeakMap<GraphNode, Meter>();
  #since: number;

  constructor(
    private readonly clock: Clock,
    private readonly onCharge?: (ms: number) => void,
  ) {
    this.#since = clock.now();
  }

  /** With no meter, the time since the last reading was no operator's. */
  charge(meter?: Meter): void {
    const ms = this.#lap();
    if (!meter) return;
    meter.ms += ms;
    this.onCharge?.(ms);
  }

  /** Stops the clock for an operator that lets others run. The time away goes to `meter`, if there is one. */
  async away<T>(pause: Promise<T>, meter?: Meter): Promise<T> {
    const unchargedMs = this.#lap();
    try {
      return await pause;
    } finally {
      this.charge(meter);
      this.#since -= unchargedMs;
    }
  }

  #lap(): number {
    const before = this.#since;
    return (this.#since = this.clock.now()) - before;
  }
}
