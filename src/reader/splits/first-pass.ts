import { plan } from '../../engine/plan/plan';
import { type GraphNode, traitsOf } from '../../graph/node';
import { nodesOf } from '../../graph/walk';

/** After so many passes, an element that is drawn at random has almost surely come up. */
export const MIXED_PASSES = 8;

/** How a stage goes through its input again and again. */
export interface Repetition {
  passUnits: number;
  /** Whether a later operator blurs the bounds of the passes. */
  mixed: boolean;
}

/** `inner` is the shortest among the node's inputs. */
function repetitionAt(node: GraphNode, inner: Repetition | undefined): Repetition | undefined {
  const stage = plan(node);
  if (stage.kind === 'gathered') return undefined;
  const input = node.inputs.length > 0 ? plan(node.inputs[0]) : stage;
  const inputUnits = input.kind === 'gathered' ? Infinity : input.units;
  if (!inner) {
    const repeats = node.op === 'repeat' && stage.units > inputUnits && inputUnits > 0;
    return repeats ? { passUnits: inputUnits, mixed: false } : undefined;
  }
  let scale = 1;
  if (node.op === 'batch') scale = 1 / node.args.size;
  else if (node.op === 'shuffle' && inputUnits < Infinity && inputUnits > 0) scale = stage.units / inputUnits;
  const mixes = node.inputs.length > 1 || traitsOf(node).blursPasses === true;
  return { passUnits: Math.max(1, Math.ceil(inner.passUnits * scale)), mixed: inner.mixed || mixes };
}

export function repetitionOf(root: GraphNode): Repetition | undefined {
  const found = new Map<GraphNode, Repetition | undefined>();
  for (const node of nodesOf(root)) {
    const inner = node.inputs.flatMap((input) => found.get(input) ?? []).sort((a, b) => a.passUnits - b.passUnits);
    found.set(node, repetitionAt(node, inner.at(0)));
  }
  return found.get(root);
}

/**
 * Keeps splits from running ahead into the next pass of a `repeat()` until a whole pass has run well. Otherwise an
 * element that crashes its worker would be on every worker at once.
 */
export class FirstPass {
  readonly #repetition: Repetition | undefined;
  #next: number | undefined;
  #provenAt = Infinity;

  /** Without a `node` it holds nothing back. */
  constructor(node: GraphNode | undefined) {
    this.#repetition = node && repetitionOf(node);
  }

  /** Whether the next split should wait for those that are running. */
  get atBound(): boolean {
    return this.#repetition?.passUnits === this.unitsLeft;
  }

  /** The most that the next split may hold. */
  get unitsLeft(): number {
    if (!this.#repetition || this.#next === undefined || this.#next > this.#provenAt) return Infinity;
    const { passUnits } = this.#repetition;
    return passUnits - (this.#next % passUnits);
  }

  drawn(start: number, end: number): void {
    if (!this.#repetition) return;
    const { passUnits, mixed } = this.#repetition;
    if (this.#next === undefined)
      this.#provenAt = (Math.ceil(start / passUnits) + (mixed ? MIXED_PASSES : 1)) * passUnits;
    this.#next = end;
  }
}
