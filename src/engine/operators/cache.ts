import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { FeedError } from '../../errors';
import { aPath } from '../../graph/file-url';
import type { GraphNode, NodeOf } from '../../graph/node';
import { nodesOf } from '../../graph/walk';
import { aCount, checkOptions } from '../../util/checks';
import { Block, BLOCK_BYTES, type Blocks, type Positions } from '../blocks/block';
import { type BlockData, fromBlockData, toBlockData } from '../blocks/block-wire';
import { isHole } from '../blocks/gap';
import { changeBlocks, skipRows } from '../blocks/streams';
import { cachedKeysOf, cacheReader, type OpenCache } from '../cache/open';
import type { Values } from '../cache/store';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { whyUnrepeatable } from '../plan/repeatable';
import {
  breathe,
  hearingIgnored,
  type Indexed,
  type Planner,
  rekeyed,
  type Run,
  type Stage,
  type StageBody,
} from '../plan/stage';
import { mix } from '../random/keys';
import { openStage } from '../run/open';

// A cache remembers a pure function: its input as it runs in the first epoch. So any part may be missing, be filled
// by anyone and be lost in a kill, and the result is the same.

export interface CacheOptions {
  /** Keep the elements on disk, in this folder. Default: in memory. */
  directory?: string | URL;
  /** The most memory to use, in each process. What does not fit is made again each time. Default: 1 GiB. */
  maxBytes?: number;
}

declare module '../../graph/node' {
  interface Operators {
    cache: { args: { maxBytes: number; directory?: string } };
  }
}

const DEFAULT_CACHE_BYTES = 2 ** 30;
const MAX_PARTS = 256;

export function cacheNode(input: GraphNode, options: unknown): GraphNode {
  const { directory, maxBytes } = checkOptions(
    typeof options === 'string' || options instanceof URL ? { directory: options } : options,
    'cache()',
    { directory: aPath, maxBytes: aCount },
  );
  if (directory !== undefined && maxBytes !== undefined) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      'Option "maxBytes" of cache() bounds memory, and a cache with a directory uses none. Give one of them',
    );
  }
  const args = { maxBytes: maxBytes ?? DEFAULT_CACHE_BYTES, directory: directory && resolve(directory) };
  return { op: 'cache', inputs: [input], args };
}

const hasFailure = (block: Block): boolean => block.gaps?.some((gap) => gap !== undefined && !isHole(gap)) ?? false;

/** Later operators must draw anew on each visit. */
function visited(block: Block, passOf: (at: number) => number): Block {
  return block.withPositions({
    index: block.index,
    pass: block.pass.map((pass, at) => (passOf(at) === 0 ? pass : mix(pass, passOf(at)))),
  });
}

/** One entry for each position. */
async function* gatherCached(input: Indexed, { index, pass }: Positions, cache: OpenCache): Blocks {
  const { store, inner, inMemory } = cache;
  const lookUp = (at: number): Block | undefined => {
    const data = store.get(String(index[at])) as BlockData | undefined;
    return data && fromBlockData(data, undefined, true);
  };
  for (let at = 0; at < index.length;) {
    const hits: Block[] = [];
    for (let bytes = 0; at + hits.length < index.length && bytes < BLOCK_BYTES && hits.length < MAX_PARTS;) {
      const hit = lookUp(at + hits.length);
      if (!hit) break;
      hits.push(hit);
      bytes += hit.bytes;
    }
    if (hits.length > 0) {
      yield visited(Block.concat(hits), (row) => pass[at + row]);
      at += hits.length;
      await breathe(inner);
      continue;
    }

    const missing = new Set([index[at]]);
    for (let next = at + 1; next < index.length && !missing.has(index[next]) && !lookUp(next); next++)
      missing.add(index[next]);
    const positions = { index: Float64Array.from(missing), pass: new Float64Array(missing.size) };
    for await (const block of cache.traced(input.gather(positions, inner))) {
      const rows = Array.from(block.index, (_, row) => [String(index[at + row]), block.slice(row, row + 1)] as const);
      // The store takes over a large element's memory, as a copy would double it.
      const adopted = inMemory && block.length === 1 && !block.shared && !block.columns && block.bytes >= BLOCK_BYTES;
      store.put(
        rows.filter(([, row]) => !hasFailure(row)).map(([key, row]) => [key, toBlockData(row)]),
        adopted,
      );
      yield visited(adopted ? block.withContent(block.content, block.gaps, true) : block, (row) => pass[at + row]);
      at += block.length;
    }
  }
}

/** A chain of blocks, each under the offset of its first element, with null at the end. */
async function* readChain(
  store: Values,
  name: string,
  { inner, traced }: OpenCache,
  compute: (run: Run) => Blocks,
  onStored?: () => void,
): Blocks {
  let offset = 0;
  for (let data = store.get(`${name}:0`); data !== undefined; data = store.get(`${name}:${offset}`)) {
    if (data === null) return;
    const block = fromBlockData(data as BlockData, undefined, true);
    offset += block.length;
    yield block;
    await breathe(inner);
  }
  let [storing, ignored] = [true, 0];
  for await (const block of skipRows(traced(compute(hearingIgnored(inner, () => ignored++))), offset)) {
    storing &&= !hasFailure(block) && store.put([[`${name}:${offset}`, toBlockData(block)]]);
    offset += block.length;
    yield block;
  }
  // The next epoch must hear of the errors too, or it would be empty in silence.
  if (offset === 0 && ignored > 0) return;
  if (storing && store.put([[`${name}:${offset}`, null]])) onStored?.();
}

/** For an input that may differ from run to run, of which only one whole run may be used. */
async function* readWholeChain(open: OpenCache, compute: (run: Run) => Blocks): Blocks {
  const { store } = open;
  const whole = (): string | undefined => store.get('whole') as string | undefined;
  const found = whole();
  const name = found ?? randomUUID();
  const draft = store.draft(name);
  try {
    yield* readChain(draft, name, open, compute, () => whole() ?? store.put([['whole', name]]));
  } finally {
    if (found === undefined && whole() !== name) draft.discard();
  }
}

function planCache(node: NodeOf<'cache'>, [input]: Stage[], { plan }: { plan: Planner }): StageBody {
  const withCache = cacheReader(node);
  const visitedBy = (blocks: Blocks, run: Run): Blocks =>
    changeBlocks(blocks, (block) => visited(block, () => run.keys.pass));

  switch (input.kind) {
    case 'indexed':
      return {
        ...input,
        gather: (positions, run) =>
          run.probe ? input.gather(positions, run) : withCache(run, (open) => gatherCached(input, positions, open)),
      };
    case 'streamed':
      return {
        ...input,
        sizes: rekeyed(input, cachedKeysOf(node)),
        read(start, end, run) {
          if (run.probe) return input.read(start, end, run);
          return withCache(run, async function* (open) {
            for (let unit = start; unit < end; unit++) {
              const compute = (inner: Run): Blocks => input.read(unit, unit + 1, inner);
              yield* visitedBy(readChain(open.store, String(unit), open, compute), run);
            }
          });
        },
      };
    case 'gathered': {
      const here = gathered(input.cardinality, null, (run) => {
        const varies =
          whyUnrepeatable(input.node, plan, run.deterministic, run.openFeed !== undefined) !== undefined ||
          nodesOf(input.node).some(({ op }) => op === 'generator');
        const compute = (inner: Run): Blocks => (inner.openRemotely ?? openStage)(input, inner);
        const blocks = withCache(run, (open) =>
          varies ? readWholeChain(open, compute) : readChain(open.store, 'all', open, compute),
        );
        let position = 0;
        return changeBlocks(visitedBy(blocks, run), (block) =>
          block.withCheckpoint([null, (position += block.length) - block.length]),
        );
      });
      // It has no splits, so one worker keeps it.
      return { ...here, open: (run, from) => run.holders?.holdWhole(node, run, from[1]) ?? here.open(run, from) };
    }
  }
}

defineOperator('cache', { elements: 'one-to-one', plan: planCache });
