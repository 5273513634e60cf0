import { recycleElement } from './nest';
import type { Element } from './types';

/**
 * Hands an element's large arrays back for reuse now, not at the next garbage collection. They are empty afterwards.
 * Does nothing in a thread that has loaded tfjs, where a tensor may have adopted the memory without leaving a trace.
 */
export function release(element: unknown): void {
  if (!('_tfengine' in globalThis)) recycleElement(element as Element);
}
