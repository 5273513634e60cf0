import type { Split } from '../../rpc/protocol';
import { onAbort, throwIfCancelled, Wakeup } from '../../util/signals';
import { BLOCK_ROWS } from '../blocks/block';
import { cycleOf, type Feed, type SplitCursor, type Run, type SplitStage } from '../plan/stage';
import { Pump } from './pump';
import { readSplit } from './read';

/** Resuming replays the split that was open, so splits are kept about this short. */
const SPLIT_MS = 50;

/** Runs splits on this thread. Those of a cycle run ahead together, so their waits overlap. */
export class LocalFeed implements Feed {
  readonly shared = false;
  readonly #changed = new Wakeup();
  readonly #stopListening: () => void;
  readonly #open = new Set<SplitCursor>();
  readonly #ahead: SplitCursor[] = [];
  readonly #cycleLength: number;
  #splitUnits = 1;

  constructor(
    private readonly stage: SplitStage,
    private readonly run: Run,
    private nextUnit: number,
  ) {
    this.#cycleLength = cycleOf(stage)?.length ?? 0;
    this.#stopListening = onAbort(run.signal, this.#changed.wake);
  }

  reopen(split: Split): SplitCursor {
    const { clock } = this.run.host;
    const openedAt = clock.now();
    const runsAhead = this.#cycleLength > 0;
    const pump = new Pump(
      readSplit(this.stage, split, this.run),
      this.#changed.wake,
      (queue) => runsAhead && queue.length === 0,
    );
    const cursor = {
      start: split.start,
      end: split.end,
      offset: split.skip,
      get ready() {
        return pump.queue.run;
      },
      take: (most: number) => {
        const block = pump.take(most);
        cursor.offset += block?.length ?? 0;
        return block;
      },
      close: () => {
        void pump.close();
        this.#open.delete(cursor);
        const growth = clock.now() - openedAt < SPLIT_MS ? 4 : 1 / 2;
        if (!runsAhead) this.#splitUnits = Math.min(BLOCK_ROWS, Math.ceil(this.#splitUnits * growth));
      },
    };
    this.#open.add(cursor);
    pump.start();
    return cursor;
  }

  next(needed: boolean): SplitCursor | undefined | null {
    if (!needed) return undefined;
    while (this.nextUnit < this.stage.units && (this.#ahead.length === 0 || this.#open.size < this.#cycleLength)) {
      const start = this.nextUnit;
      this.nextUnit = Math.min(this.stage.units, start + this.#splitUnits);
      this.#ahead.push(this.reopen({ start, end: this.nextUnit, skip: 0 }));
    }
    return this.#ahead.shift() ?? null;
  }

  wait(): Promise<void> {
    throwIfCancelled(this.run.signal);
    return this.#changed.wait();
  }

  close(): void {
    this.#stopListening();
    for (const cursor of this.#open) cursor.close();
  }
}
