import type { Columns } from '../element/columns';
import type { Element } from '../element/types';

export interface OpenSource {
  /** On average. */
  bytesPerRow: number;
  /** `shared` content is the source's own memory, which the caller must not change or hand out. */
  read(positions: Float64Array): { content: Columns | Element[]; shared: boolean };
}

/** Elements that can be read in any order. */
export interface Source {
  size: number;
  /** Called before each run of reads. `space` names native memory in which to keep what is costly to load. */
  open(space: () => string): Promise<OpenSource> | OpenSource;
}
