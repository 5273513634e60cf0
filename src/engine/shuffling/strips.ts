// Shuffles files as a `Layout` says. Orders depend on every value that this file computes.
import type { GraphNode } from '../../graph/node';
import type { Keys } from '../../rpc/protocol';
import { Block, type Blocks, rowsPerBlock } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { overlapping } from '../blocks/streams';
import { planRepeat } from '../operators/repeat';
import { operatorOf } from '../plan/operator';
import { breathe, type Run, type Stage, type StageBody, type Streamed } from '../plan/stage';
import { stageAfter, whole } from '../plan/steps';
import { mix } from '../random/keys';
import { permutation, shuffledPlaces } from '../random/permutation';
import { type Layout, strippedOf } from './layout';

/** How many strips are fetched from a store at once, for one window. */
const STRIPS_AHEAD = 64;
/** The number of rows is a guess, and a window that is cut short would mix badly. */
const WHOLE_LEEWAY = 4;

/** A split's strips: of every `splits`th stretch of the files, the one that falls to its group. */
function stripsOf(count: number, { groups, splits }: Layout, unit: number, key: number): number[] {
  const [stretches, group, strips] = [Math.ceil(count / groups), Math.floor(unit / splits), [] as number[]];
  // A stretch has a strip for each group, or one less. The groups take turns to go without.
  const startOf = (stretch: number): number => Math.floor((stretch * count) / stretches);
  for (let stretch = unit % splits; stretch < stretches; stretch += splits) {
    const [start, end] = [startOf(stretch), startOf(stretch + 1)];
    const place = (group + groups - (start % groups)) % groups;
    if (place < end - start) strips.push(start + permutation(end - start, mix(key, stretch))(place));
  }
  return strips;
}

/** Uses up `parts`. */
async function* shuffled(parts: Block[], key: number, run: Run): Blocks {
  const window = Block.concat(parts);
  if (parts.length > 1 && window.selectsCopies) for (const part of parts) part.recycle();
  parts.length = 0;
  const [order, step] = [shuffledPlaces(window.length, key), rowsPerBlock(window.bytes / window.length)];
  try {
    for (let at = 0; at < order.length; at += step) {
      yield window.select(order.subarray(at, at + step));
      await breathe(run);
    }
  } finally {
    if (window.selectsCopies) window.recycle();
  }
}

/** One strip after another. */
function wholeWindows(blocks: Blocks, mostRows: number, key: number, run: Run): Blocks {
  const reader = new BlockReader(blocks);
  return reading([reader], async function* () {
    for (let number = 0; await reader.fill(); number++) {
      const parts: Block[] = [];
      for await (const part of reader.next(mostRows)) parts.push(part);
      yield* shuffled(parts, mix(key, number), run);
    }
  });
}

/** Each strip gives its share of each window, so that they end together. */
function sharedWindows(streams: Blocks[], sizes: number[], rows: number, key: number, run: Run): Blocks {
  const readers = streams.map((stream) => new BlockReader(stream));
  return reading(readers, async function* () {
    let open = readers.map((reader, at) => ({
      reader,
      size: Math.max(1, sizes[at]),
      owed: (at + 0.5) / readers.length,
    }));
    for (let number = 0; ; number++) {
      const filled = await Promise.all(open.map(({ reader }) => reader.fill()));
      open = open.filter((_, at) => filled[at]);
      if (open.length === 0) return;
      const [total, parts] = [open.reduce((sum, { size }) => sum + size, 0), [] as Block[]];
      for (const strip of open) {
        const count = Math.floor((strip.owed += (rows * strip.size) / total));
        strip.owed -= count;
        for await (const part of strip.reader.next(count)) parts.push(part);
      }
      if (parts.length > 0) yield* shuffled(parts, mix(key, number), run);
    }
  });
}

function ofStrips(strips: Streamed, layout: Layout, keyOf: (keys: Keys) => number): Streamed {
  const { groups, splits, turn, windowRows } = layout;
  const sizes = async (): Promise<(strip: number, keys: Keys) => number> => (await strips.sizes?.()) ?? (() => 1);
  return {
    kind: 'streamed',
    cardinality: strips.cardinality,
    remote: strips.remote,
    units: groups * splits,
    cycle: { length: splits, blockLength: turn, period: splits },
    async sizes() {
      const sizeOf = await sizes();
      return (unit, keys) =>
        stripsOf(strips.units, layout, unit, keyOf(keys)).reduce((sum, strip) => sum + sizeOf(strip, keys), 0);
    },
    async *read(start, end, run) {
      const [key, sizeOf] = [keyOf(run.keys), await sizes()];
      const open = (strip: number): Blocks => strips.read(strip, strip + 1, run);
      for (let unit = start; unit < end; unit++) {
        const [own, ownKey] = [stripsOf(strips.units, layout, unit, key), mix(key, -1 - unit)];
        if (layout.whole) {
          const blocks = overlapping(own, open, strips.remote ? STRIPS_AHEAD : 0);
          yield* wholeWindows(blocks, Math.ceil((WHOLE_LEEWAY * windowRows) / splits), ownKey, run);
        } else {
          const ownSizes = own.map((strip) => sizeOf(strip, run.keys));
          yield* sharedWindows(own.map(open), ownSizes, Math.ceil(windowRows / splits), ownKey, run);
        }
      }
    },
  };
}

/** The input's late steps run after the windows, which therefore hold only what the files do. Each repetition is shuffled by itself. */
export function shuffleStrips(node: GraphNode, input: Stage, layout: Layout, keyOf: (keys: Keys) => number): StageBody {
  const [late, { base, repeats }] = [input.late(), strippedOf(input)];
  const cut = layout.cut && operatorOf(base.node).strips?.(base.node, layout.cut);
  const strips = (cut ? whole(base.node, cut) : base) as Streamed;
  const repeated = repeats.reduce(
    (stage: Stage, repeat) => whole(repeat, planRepeat(repeat, [stage])),
    whole(node, ofStrips(strips, layout, keyOf)),
  );
  return stageAfter({ ...late, base: repeated }, late.steps.length);
}
