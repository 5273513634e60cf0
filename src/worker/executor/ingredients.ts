import type { Block, Blocks } from '../../engine/blocks/block';
import { PackedBlock } from '../../engine/blocks/packed-block';
import { RaggedBlock } from '../../engine/blocks/ragged-block';
import type { Run } from '../../engine/plan/stage';
import { followRecipe } from '../../engine/references/follow-recipe';
import { type HeldPart, heldPartsOf, type Recipe } from '../../engine/references/recipe';
import { fromTable, type Table } from '../../engine/references/table';
import { bytesOf } from '../../element/dtype';
import { giveBack } from '../../element/garbage';
import { MIN_POOLED_BYTES, openHandle, recycle } from '../../element/memory';
import type { GraphNode } from '../../graph/node';
import { native } from '../../native/addon';
import { openStream } from '../../rpc/calls';
import type { Environment } from '../../rpc/network';
import { type Missing, workerMethods } from '../../rpc/protocol';
import { onAbort, throwIfCancelled } from '../../util/signals';
import { chunkSpace, CONTENT_KEY, type OrderBasis } from '../orders';

/** A holder answers without running anything. One that is silent for longer is left to the reader to replace. */
const ANSWER_MS = 2000;
const FETCH_WINDOW_BYTES = 16 << 20;

export class MissingChunks extends Error {
  constructor(readonly missing: Missing) {
    super('Some chunks are no longer held');
  }
}

type Holder = NonNullable<HeldPart['worker']>;

/** Undefined if the holder does not answer. */
async function fetchRows(
  { network, clock }: Environment,
  { id, address }: Holder,
  parts: HeldPart[],
  { work }: OrderBasis,
  signal: AbortSignal,
): Promise<(Table | undefined)[] | undefined> {
  const stream = openStream(network, address, workerMethods.fetchRows, FETCH_WINDOW_BYTES);
  const stop = onAbort(signal, () => stream.close());
  // The second wait lets an answer in that came while a function held this thread.
  let cancel = clock.after(ANSWER_MS, () => (cancel = clock.after(ANSWER_MS / 10, () => stream.close())));
  try {
    const selections = parts.map(({ key, rows }) => ({ key, ranges: bytesOf(rows.data) }));
    stream.send({ workerId: id, selections, compression: work.compression });
    stream.call.finish();
    for (;;) {
      const { selected } = (await stream.expect()) as { selected?: (Table | undefined)[] };
      cancel();
      if (selected) return selected;
    }
  } catch {
    throwIfCancelled(signal);
    return undefined;
  } finally {
    cancel();
    stop();
    stream.close();
  }
}

/**
 * Gets the held rows that a recipe names. Those from this worker's memory stay behind handles, as opening all at once
 * would cost a full garbage collection.
 */
async function gatherHeld(
  recipe: Recipe,
  env: Environment,
  order: OrderBasis,
  run: Run,
): Promise<Map<HeldPart, () => Table>> {
  const byHolder = new Map<string | undefined, HeldPart[]>();
  for (const part of heldPartsOf(recipe))
    if (!byHolder.get(part.worker?.id)?.push(part)) byHolder.set(part.worker?.id, [part]);
  const missing: Missing = { keys: [], workers: [] };
  if (byHolder.has(undefined)) throw new MissingChunks(missing);

  const held = new Map<HeldPart, () => Table>();
  const handles: unknown[] = [];
  onAbort(run.signal, () => handles.forEach((handle) => native.dropBlockHandle(handle)));
  const gather = async (parts: HeldPart[]): Promise<void> => {
    const holder = parts[0].worker as Holder;
    const select = ({ key, rows }: HeldPart): (() => Table) | undefined => {
      const selected = native.selectShared(chunkSpace(holder.id, key), CONTENT_KEY, rows.data);
      if (!selected) return undefined;
      handles.push(selected.handle);
      return () => openHandle(selected) as Table;
    };
    const tables =
      holder.id === order.self.id
        ? parts.map(select)
        : (await fetchRows(env, holder, parts, order, run.signal))?.map((table) => table && (() => table));
    if (!tables) missing.workers.push(holder.id);
    tables?.forEach((table, at) => {
      if (table) held.set(parts[at], table);
      else missing.keys.push(`${holder.id} ${parts[at].key}`);
    });
  };
  await Promise.all(Array.from(byHolder.values(), gather));
  if (missing.keys.length + missing.workers.length > 0) throw new MissingChunks(missing);
  return held;
}

function free(block: Block): void {
  const places = [block.index, block.pass];
  if (block instanceof PackedBlock) places.push(block.records.starts, block.records.ends);
  if (block instanceof PackedBlock || block instanceof RaggedBlock) block.free();
  else block.columns?.arrays.forEach(recycle);
  for (const { buffer, byteLength } of places) if (byteLength >= MIN_POOLED_BYTES) giveBack(buffer);
}

/** The elements of the recipe in a request. It throws `MissingChunks` before the first, or not at all. */
export async function* blocksOfRecipe(
  frame: Uint8Array,
  nodes: readonly GraphNode[],
  env: Environment,
  order: OrderBasis,
  run: Run,
): Blocks {
  const recipe = native.decodeFrame(frame) as Recipe;
  const held = await gatherHeld(recipe, env, order, run);
  // What is made of them may be views, until it has been sent. The collector would let hundreds of megabytes pile up.
  const spent: Block[] = [];
  onAbort(run.signal, () => spent.forEach(free));
  const open = (part: HeldPart): Block => {
    throwIfCancelled(run.signal);
    const block = fromTable(
      (held.get(part) as () => Table)(),
      part.worker?.id === order.self.id && part.rows.data.length === 2,
    );
    held.delete(part);
    if (block.selectsCopies && block.length > 1) spent.push(block);
    return block;
  };
  // The wait was no operator's time.
  run.host.profile?.charge();
  yield* followRecipe({ recipe, nodes, open }, run);
}
