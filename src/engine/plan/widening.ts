import { OWN_BUFFER_BYTES } from '../../element/memory';
import { type BuiltinStep, isValueStep, stepsOf } from '../../graph/builtin';
import type { NodeOf } from '../../graph/node';
import type { Block } from '../blocks/block';
import { Builtins } from '../operators/builtin';
import { plan } from './plan';
import type { Run, Stage } from './stage';

const isLight = (step: BuiltinStep): boolean =>
  isValueStep(step) || step.name === 'transpose' || step.name === 'reshape';

const wideningsByStage = new WeakMap<Stage, Widening>();

/**
 * A stage's last map, where it only casts, scales, normalizes and changes shapes. If it makes elements much larger, as from uint8 to
 * float32, the reader runs it: that costs the reader less than receiving the result would.
 */
export class Widening {
  /** The stage without the map. It has the same units and rows. */
  readonly input: Stage;
  /** Undefined until some elements have shown. */
  pays: boolean | undefined;
  readonly #builtins: Builtins;

  private constructor(readonly node: NodeOf<'builtin'>) {
    this.input = plan(node.inputs[0]);
    this.#builtins = new Builtins(node);
  }

  static of(stage: Stage): Widening | undefined {
    const known = wideningsByStage.get(stage);
    if (known) return known;
    let { node } = stage;
    while (node.op === 'prefetch') [node] = node.inputs;
    if (node.op !== 'builtin' || !stepsOf(node.args.tree).every(isLight)) return undefined;
    const widening = new Widening(node);
    wideningsByStage.set(stage, widening);
    return widening;
  }

  /** Uses up `block`. */
  apply(block: Block, run: Run): Block {
    const { profile } = run.host;
    const { bytes, length, columns } = block;
    profile?.charge(run.meter);
    const result = this.#builtins.apply(block, run);
    profile?.charge(profile.meters.get(this.node));
    // Small elements that are not in columns would cost the reader a call each.
    const cheap = columns !== undefined || bytes >= OWN_BUFFER_BYTES * length;
    if (!result.gaps) this.pays ??= cheap && result.bytes >= 2 * bytes;
    return result;
  }
}
