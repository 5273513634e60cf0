import { checkAgainstSpec, type ElementSpec, specOf } from '../../element/spec';
import type { Block, Checkpoint } from '../../engine/blocks/block';
import { FeedError, hasCode } from '../../errors';
import type { Call } from '../../rpc/network';
import type { Wire } from '../../rpc/protocol';
import { Stream } from '../../rpc/stream';
import { type Clock, sleep } from '../../util/clock';
import { Scope } from '../../util/signals';
import type { ElementRequest } from '../../worker/orders';
import type { WorkerTask } from '../../worker/tasks/worker-task';
import { toComponents } from '../components';
import { asFatal, tfWorkerMethods } from '../protocol';
import { hasOwnTasks, type RelayProgress } from '../relay';
import { checkFields } from '../spec';

/** A client may have fewer threads than tasks, so a worker with nothing ready sends it on to the others. */
const SKIP_AFTER_MS = 100;
/** A relay that was given up while it was frozen hears of it within this time. */
const DISMISSAL_MS = 1000;

export const relayGone = (): FeedError => new FeedError('UNAVAILABLE', 'The task has left this worker');

const parseSpec = (json: string): ElementSpec | undefined =>
  json === '' ? undefined : (JSON.parse(json) as ElementSpec);

/** Answers the GetElement calls of one of TensorFlow's clients from a task. */
export class Relay {
  readonly #spec: ElementSpec | undefined;
  /** Stands in for a registered spec: the one that the dispatcher inferred, or else the first element's. */
  #inferred: ElementSpec | undefined;
  readonly #turns = new Map<number, Promise<void>>();
  /** By lane, oldest first: the element that it was last given, which stays until it asks for another. */
  readonly #unconfirmed = new Map<number, { block: Block; sent: boolean }>();
  readonly #endedLanes = new Set<number>();
  #nextCheckpoint: Checkpoint | undefined;
  /** Under coordinated reads, the newest round, and how far its number is from the client's. */
  #round: Block | undefined;
  #roundOffset: number | undefined;
  #failure: FeedError | undefined;

  /** `closed` aborts when the task is dropped. */
  constructor(
    private readonly task: WorkerTask,
    private readonly guest: Wire.Guest,
    private readonly start: Wire.Relay,
    private readonly clock: Clock,
    private readonly closed: AbortSignal,
  ) {
    this.#spec = parseSpec(guest.elementSpec);
    this.#inferred = parseSpec(guest.inferredSpec);
  }

  /** Resolves when the call has ended. One that the client repeats waits to learn how the one before it went. */
  async answer(request: ElementRequest, call: Call): Promise<RelayProgress> {
    const turn = (this.#turns.get(request.lane) ?? Promise.resolve()).then(() => this.#answer(request, call));
    this.#turns.set(request.lane, turn);
    await turn;
    const unconfirmed = [...this.#unconfirmed.values()];
    const checkpointBefore = (block?: Block): string =>
      this.#nextCheckpoint ? JSON.stringify(block?.checkpoint ?? this.#nextCheckpoint) : this.start.mark;
    return {
      confirmedCheckpoint: checkpointBefore(unconfirmed.at(0)?.block),
      sentCheckpoint: checkpointBefore(unconfirmed.find(({ sent }) => !sent)?.block),
      roundOffset: this.#roundOffset,
      finished: this.#endedLanes.size === this.start.lanes,
    };
  }

  async #answer(request: ElementRequest, call: Call): Promise<void> {
    const { lane, round, allowSkip } = request;
    const waiting = new Scope(this.closed);
    const done = new Promise<void>((resolve) => call.watch('done', resolve)).then(() => waiting.close());
    const skips = allowSkip && hasOwnTasks(this.guest.join as Wire.Join);
    const cancelSkip = skips ? this.clock.after(SKIP_AFTER_MS, () => waiting.close()) : undefined;
    const stream = new Stream(call, tfWorkerMethods.getElement.input, tfWorkerMethods.getElement.output);
    let block: Block | null | undefined;
    try {
      if (this.#failure) throw this.#failure;
      block = await (round === undefined ? this.#nextOf(lane, waiting.signal) : this.#roundAt(round, waiting.signal));
      if (block) this.#send(block, call);
      else stream.send({ endOfSequence: true });
      call.finish();
    } catch (error) {
      block = undefined;
      if (hasCode(error, 'ABORTED')) await sleep(this.clock, DISMISSAL_MS, this.closed);
      if (this.closed.aborted) call.finish(relayGone());
      else if (waiting.signal.aborted && error === waiting.signal.reason) {
        stream.send({ skipTask: true });
        call.finish();
      } else call.finish((this.#failure = asFatal(error)));
    }
    cancelSkip?.();
    await done;
    this.task.refill();
    if (call.outcome() !== 'ok') return;
    if (block === null) this.#endedLanes.add(lane);
    else if (block && round === undefined) this.#unconfirmed.set(lane, { block, sent: true });
  }

  #send(block: Block, call: Call): void {
    const failure = block.gaps?.[0]?.error;
    if (failure) throw failure;
    const [element] = block.views();
    // The client trusts the spec, and could take one field for another.
    if (this.#spec !== undefined) checkAgainstSpec(element, this.#spec);
    else checkFields(element, (this.#inferred ??= specOf(element)));
    call.sendTensors(toComponents(element), this.guest.snappy);
  }

  async #nextOf(lane: number, signal: AbortSignal): Promise<Block | null> {
    const last = this.#unconfirmed.get(lane);
    if (last && !last.sent) return last.block;
    this.#unconfirmed.delete(lane);
    last?.block.recycle();
    return this.task.next(signal, (block) => {
      this.#unconfirmed.set(lane, { block, sent: false });
      this.#nextCheckpoint = block.checkpointAt(1);
    });
  }

  /** A successor's reader may start before the client's round, or just after it. It then skips or repeats. */
  async #roundAt(clientRound: number, signal: AbortSignal): Promise<Block | null> {
    const numberOf = (block: Block): number => block.checkpoint[1];
    for (;;) {
      if (this.#round) {
        this.#roundOffset ??= (this.start.round ?? numberOf(this.#round)) - clientRound;
        if (numberOf(this.#round) >= clientRound + this.#roundOffset) return this.#round;
      }
      if (!(await this.task.next(signal, (block) => (this.#round = block)))) return null;
    }
  }
}
