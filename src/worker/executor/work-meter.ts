import type { Block } from '../../engine/blocks/block';
import { type Meter, Profile } from '../../engine/run/profile';
import type { GraphNode } from '../../graph/node';
import { addTimes } from '../../rpc/protocol';
import type { Clock } from '../../util/clock';
import { BUSY_SLOT, BYTES_SLOT, ELEMENTS_SLOT } from '../threads/thread-messages';

/** Measures what one thread does for one graph: by operator for the readers, and in total for the worker's server. */
export class WorkMeter {
  readonly profile: Profile;
  /** By place in the graph. The last is for sending. */
  readonly #meters: Meter[];

  constructor(
    clock: Clock,
    nodes: GraphNode[],
    private readonly activity?: Float64Array,
  ) {
    this.profile = new Profile(clock, (ms) => this.#count(BUSY_SLOT, ms));
    this.#meters = Array.from({ length: nodes.length + 1 }, () => ({ ms: 0 }));
    nodes.forEach((node, place) => this.profile.meters.set(node, this.#meters[place]));
  }

  readonly made = (block: Block): Block => {
    this.#count(ELEMENTS_SLOT, block.length);
    this.#count(BYTES_SLOT, block.bytes);
    return block;
  };

  sent(ms: number): void {
    this.#meters[this.#meters.length - 1].ms += ms;
    this.#count(BUSY_SLOT, ms);
  }

  /** Passes on what a task's other threads have spent. */
  takeTimes(times: number[]): void {
    addTimes(this.#meters, times);
  }

  /** The times that no reader has been told of. */
  drain(): number[] {
    const times = this.#meters.map(({ ms }) => ms);
    for (const meter of this.#meters) meter.ms = 0;
    return times;
  }

  #count(slot: number, amount: number): void {
    if (this.activity) this.activity[slot] += amount;
  }
}
