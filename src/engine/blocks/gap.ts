import { FeedError, hasCode, messageOf } from '../../errors';
import { type GraphNode, nameOf } from '../../graph/node';
import { placeOfInput } from './places';

/**
 * Stands where an element would be, so that positions keep their meaning.
 * - `failed`: making it threw. The iteration fails when it gets there, unless `ignoreErrors` comes first.
 * - `fatal`: the same for an I/O error, which another try might not meet, so nothing may ignore it.
 * - `hole`: it was filtered out, or its error was ignored.
 * - `vacant`: a hole in the input of `interleave`, which takes no turn in the cycle.
 */
export type Gap =
  | { readonly kind: 'failed' | 'fatal'; readonly error: FeedError }
  | { readonly kind: 'hole' | 'vacant'; readonly error?: FeedError };

export const FILTERED: Gap = { kind: 'hole' };

export const isHole = (gap: Gap | undefined): boolean => gap?.kind === 'hole' || gap?.kind === 'vacant';

const MAX_CAUSES = 8;

function isIoError(error: unknown, depth = 0): boolean {
  if (typeof error !== 'object' || error === null || depth > MAX_CAUSES) return false;
  if ('syscall' in error || hasCode(error, 'NOT_FOUND', 'PERMISSION_DENIED', 'UNAVAILABLE')) return true;
  const causes = [(error as Error).cause, ...(error instanceof AggregateError ? (error.errors as unknown[]) : [])];
  return causes.some((cause) => isIoError(cause, depth + 1));
}

/** What an operator leaves of the element from source position `index`, when its work on it throws. */
export function failureOf(node: GraphNode, index: number, cause: unknown): Gap & { error: FeedError } {
  const code = cause instanceof FeedError ? cause.code : 'UNKNOWN';
  const place = placeOfInput(node, index);
  const origin = place === undefined ? `at position ${index}` : `from ${place}`;
  const message = `${nameOf(node)}() failed on the element ${origin}: ${messageOf(cause)}`;
  return { kind: isIoError(cause) ? 'fatal' : 'failed', error: new FeedError(code, message, { cause }) };
}
