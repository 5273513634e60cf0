import { hasCode } from '../../errors';
import { type Route, type ServerStream, streamRoute } from '../../rpc/calls';
import type { DispatcherLocator } from '../../rpc/dispatcher-locator';
import type { Call, Environment } from '../../rpc/network';
import type { Wire } from '../../rpc/protocol';
import type { ElementRequest } from '../../worker/orders';
import { asFatal, tfWorkerMethods } from '../protocol';
import { IDS_PER_RELAY, MAX_LANES, type RelayProgress } from '../relay';
import { relayGone } from './relay';
import { RelayLink } from './relay-link';

/** What relays need of their worker. */
export interface RelayHost {
  workerId: string;
  dispatcher: DispatcherLocator;
  /** Keeps a task and its graph. Gives a function that lets go, and resolves once a task of no other use has ended. */
  hold(work: Wire.Work, ownTask: boolean): () => Promise<void>;
  /** Resolves when the work's graph is at hand, with a function that has an executor answer a call. */
  prepare(work: Wire.Work): Promise<(request: ElementRequest, call: Call) => Promise<RelayProgress | undefined>>;
}

interface Held {
  link: RelayLink;
  letGo: () => Promise<void>;
  answers: Set<Promise<unknown>>;
  stopped?: Promise<void>;
}

/** The relays that a worker holds for TensorFlow's clients. Each begins with the first request that names it. */
export class Relays {
  readonly #held = new Map<number, Promise<Held>>();
  #leaving = false;

  constructor(
    private readonly env: Environment,
    private readonly host: RelayHost,
  ) {}

  /** All of TensorFlow's protocol that a worker answers. Its callers bring no credentials, and can only read. */
  tensorflowRoutes(): Route[] {
    return [streamRoute(tfWorkerMethods.getElement, (stream) => this.#getElement(stream))];
  }

  /** Stops the relays that another worker can go on with, and tells the dispatcher exactly where. */
  handOver(): Promise<void> {
    this.#leaving = true;
    return this.#stopEach(({ link }) => !link.ownTask);
  }

  close(): Promise<void> {
    return this.#stopEach(() => true);
  }

  async #stopEach(chosen: (held: Held) => boolean): Promise<void> {
    const stop = (held: Held): Promise<void> | undefined => (chosen(held) ? this.#stop(held) : undefined);
    await Promise.allSettled([...this.#held.values()].map((opening) => opening.then(stop)));
  }

  async #getElement(stream: ServerStream<typeof tfWorkerMethods.getElement>): Promise<void> {
    const { taskId, consumerIndex, roundIndex, allowSkip } = await stream.expect();
    const lane = Number(taskId) % IDS_PER_RELAY;
    if (lane >= MAX_LANES) return void stream.send({ endOfSequence: true });
    const held = await this.#hold(Number(taskId) - lane);
    const { guest, start, work, ownTask } = held.link;
    if (this.#leaving && !ownTask) void this.#stop(held);
    try {
      const run = await this.host.prepare(work);
      if (held.stopped) throw relayGone();
      const request: ElementRequest = {
        guest,
        start,
        lane,
        allowSkip,
        dispatcherAddress: this.host.dispatcher.address,
        consumerIndex: consumerIndex === undefined ? undefined : Number(consumerIndex),
        round: roundIndex === undefined ? undefined : Number(roundIndex),
      };
      const answer = run(request, stream.call).then((progress) => progress && held.link.note(progress));
      held.answers.add(answer);
      await answer.finally(() => held.answers.delete(answer));
    } catch (error) {
      throw hasCode(error, 'UNAVAILABLE', 'CANCELLED') ? error : asFatal(error);
    }
  }

  #hold(taskId: number): Promise<Held> {
    let opening = this.#held.get(taskId);
    if (!opening) {
      opening = RelayLink.open(this.env, this.host.dispatcher, taskId, this.host.workerId).then((link) => {
        const held = { link, letGo: this.host.hold(link.work, link.ownTask), answers: new Set<Promise<unknown>>() };
        void link.dismissed.then(() => this.#stop(held));
        return held;
      });
      this.#held.set(taskId, opening);
      opening.catch(() => this.#held.delete(taskId));
    }
    return opening;
  }

  #stop(held: Held): Promise<void> {
    const stop = async (): Promise<void> => {
      await Promise.allSettled([held.letGo(), ...held.answers]);
      await held.link.close();
      this.#held.delete(held.link.start.taskId);
    };
    return (held.stopped ??= stop());
  }
}
