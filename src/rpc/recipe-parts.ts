import { FeedError } from '../errors';

// A recipe may be larger than one message can be.

const PART_BYTES = 1 << 20;

export interface RecipePart {
  data: Uint8Array;
  last: boolean;
}

export function partsOfRecipe(frame: Uint8Array): RecipePart[] {
  return Array.from({ length: Math.ceil(frame.length / PART_BYTES) }, (_, at) => ({
    data: frame.subarray(at * PART_BYTES, (at + 1) * PART_BYTES),
    last: (at + 1) * PART_BYTES >= frame.length,
  }));
}

/** Reads the parts that follow `first`, and puts all into it. */
export async function joinRecipe(
  first: RecipePart,
  next: () => Promise<{ recipe?: RecipePart }>,
  maxBytes: number,
): Promise<void> {
  const parts = [first.data];
  for (let [part, bytes] = [first, first.data.length]; !part.last; parts.push(part.data)) {
    const { recipe } = await next();
    if (!recipe) throw new FeedError('INVALID_ARGUMENT', 'Expected the rest of a recipe');
    part = recipe;
    if ((bytes += part.data.length) > maxBytes)
      throw new FeedError(
        'RESOURCE_EXHAUSTED',
        `A batch's list of elements is past ${maxBytes} bytes. Use smaller batches`,
      );
  }
  if (parts.length > 1) first.data = Buffer.concat(parts);
}
