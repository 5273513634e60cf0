import type { Split } from '../../rpc/protocol';
import type { Diagnosis } from '../../rpc/wait-monitor';
import type { RemoteCursor } from './remote-cursor';

/** Says which units a reader runs next. */
export interface SplitAssigner {
  readonly shared: boolean;
  /**
   * Opens a cursor for up to `wantedUnits`. Undefined for none yet, and null for none ever. `needed` says that the
   * consumer waits for it, and does not just read ahead.
   */
  next(
    wantedUnits: number,
    open: (split: Split) => RemoteCursor,
    onChange: () => void,
    needed: boolean,
  ): RemoteCursor | undefined | null;
  /** What it waits for, if it has nothing to give. */
  diagnose?(): Diagnosis | undefined;
}

/** A lone reader takes the units in order, and asks no one. */
export function localAssigner(first: number, units: number): SplitAssigner {
  let next = first;
  return {
    shared: false,
    next(wantedUnits, open) {
      if (next >= units) return null;
      const start = next;
      next = Math.min(units, start + wantedUnits);
      return open({ start, end: next, skip: 0 });
    },
  };
}
