import { request } from '../../rpc/calls';
import { workerMethods } from '../../rpc/protocol';
import { hashText } from '../../engine/random/keys';
import { Scope } from '../../util/signals';
import type { Job } from '../job';
import type { SplitAssigner } from '../splits/split-assigner';
import { homeOf } from './homes';

/** Without an answer the reader cuts as it proposed, which at worst has some work done twice. */
const ANSWER_MS = 1000;
/** In a stretch. The first sizes are far too small, and must not hold for a split on each of a thousand threads. */
const [LEAST_SPLITS, MOST_SPLITS] = [4, 32];

const powerOfTwoBelow = (number: number): number => 2 ** Math.floor(Math.log2(Math.max(1, number)));
const nextMultiple = (after: number, step: number): number => (Math.floor(after / step) + 1) * step;

/**
 * Cuts units into splits as every other reader of the same work does. Only running shows what size suits, so readers
 * propose one for each stretch, and a worker keeps the first proposal. All are powers of two, so readers that began at
 * different places soon meet.
 */
export class AgreedCuts {
  #cut = { units: 1, end: 0 };
  #asking = false;

  constructor(
    private readonly job: Job,
    private readonly name: string,
    private readonly signal: AbortSignal,
  ) {}

  /** Where the split that begins at `start` ends. Undefined until that is agreed. */
  endOf(start: number, wantedUnits: number, onChange: () => void): number | undefined {
    if (start < this.#cut.end) return nextMultiple(start, this.#cut.units);
    if (!this.#asking) void this.#agree(start, powerOfTwoBelow(wantedUnits)).then(() => onChange());
    return undefined;
  }

  async #agree(start: number, units: number): Promise<void> {
    const { env, roster } = this.job;
    const proposal = {
      units,
      end: nextMultiple(start, units * Math.max(LEAST_SPLITS, powerOfTwoBelow(Math.min(MOST_SPLITS, roster.threads)))),
    };
    const judge = homeOf(hashText(this.name), roster.peers.values(), (peer) => env.clock.now() >= peer.benchedUntil);
    const deadline = new Scope(this.signal);
    const cancel = env.clock.after(ANSWER_MS, () => deadline.close());
    this.#asking = true;
    const message = { key: `${this.name} ${start}`, ...proposal };
    const asked = judge && request(env.network, judge.address, workerMethods.agreeOnCut, message, deadline.signal);
    const agreed = await asked?.catch(() => undefined);
    cancel();
    deadline.close();
    this.#cut =
      agreed && Number.isSafeInteger(agreed.units) && agreed.units > 0 && agreed.end > start ? agreed : proposal;
    this.#asking = false;
  }
}

/** Takes a stage's units in order, as `cuts` says. */
export function agreedAssigner(first: number, units: number, cuts: AgreedCuts): SplitAssigner {
  let next = first;
  return {
    shared: false,
    next(wantedUnits, open, onChange) {
      if (next >= units) return null;
      const [start, end] = [next, cuts.endOf(next, wantedUnits, onChange)];
      return end === undefined ? undefined : open({ start, end: (next = Math.min(units, end)), skip: 0 });
    },
  };
}
