import type { Split } from '../rpc/protocol';
import type { Diagnosis } from '../rpc/vigil';
import type { RemoteLane } from './remote-lane';

/** Says which units a reader runs next. */
export interface SplitSource {
  readonly shared: boolean;
  /** Opens a lane for up to `wantedUnits`. Undefined for none yet, and null for none ever. */
  next(wantedUnits: number, open: (split: Split) => RemoteLane, onChange: () => void): RemoteLane | undefined | null;
  /** What it waits for, if it has nothing to give. */
  diagnose?(): Diagnosis;
}

/** A lone reader owns its cursor, and needs no one's leave. */
export function ownCursor(first: number, units: number): SplitSource {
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
