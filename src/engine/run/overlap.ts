import type { Block, Blocks } from '../blocks/block';

async function* oneByOne(blocks: Blocks): Blocks {
  for await (const block of blocks) for (let at = 0; at < block.length; at++) yield block.slice(at, at + 1);
}

/** Gives what `work` makes of each element, in order. The next is fetched and begun while one is awaited. */
export async function* overlapped(blocks: Blocks, work: (element: Block) => Promise<Block[]>): Blocks {
  const elements = oneByOne(blocks);
  // A failure is thrown when its turn comes, and never if the reader has left by then.
  const patient = <T>(promise: Promise<T>): Promise<T> => (promise.catch(() => undefined), promise);
  let open = true;
  const begin = async (): Promise<{ results: Promise<Block[]> } | undefined> => {
    const next = await elements.next();
    return next.done || !open ? undefined : { results: patient(work(next.value)) };
  };
  try {
    for (let current = await begin(); current;) {
      const following = patient(begin());
      yield* await current.results;
      current = await following;
    }
  } finally {
    open = false;
    // The input may be waiting, and then ends with the run.
    void patient(elements.return(undefined));
  }
}
