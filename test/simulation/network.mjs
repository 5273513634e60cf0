// gRPC over TCP as the product sees it: a call's messages come in order, late, or never, and then the call breaks.
import { FeedError } from '../../dist/errors.js';
import { native } from '../../dist/native/addon.js';

const LIVENESS_MS = 6000;

/** One end of a call. It has the methods of src/rpc/network.ts's Call. */
class End {
  peer;
  #inbox = [];
  #watchers = [];
  #incomingEnded = false;
  #outcome;
  #finished = false;
  #lastArrival = 0;
  /** Bytes sent that the other end has not taken. */
  #unreceived = 0;

  constructor(network, machine, isServer, method) {
    Object.assign(this, { network, machine, isServer, method });
    machine.calls.add(this);
  }

  listen() {}

  receive() {
    const message = this.#inbox.shift();
    if (!message) return this.#incomingEnded ? null : undefined;
    if (message.framed) this.#transmit((peer) => peer.#credit(message.bytes.length));
    return message.framed ? native.decodeFrame(message.bytes) : message.bytes;
  }

  sendMessage(bytes) {
    return this.#send({ bytes, framed: false });
  }

  sendFrame(value) {
    return this.#send({ bytes: native.encodeFrame(value, 'none'), framed: true });
  }

  finish(error) {
    if (this.#finished || this.#outcome) return;
    this.#finished = true;
    if (!this.isServer) return this.#transmit((peer) => peer.#endIncoming());
    if (this.machine.alive) this.network.onAnswered?.(this.method, this.peer.machine, error);
    this.#transmit((peer) => peer.end(error ?? 'ok'));
    this.end('ok');
  }

  watch(event, callback) {
    this.#watchers.push({ event, callback });
    this.#fire();
  }

  outcome() {
    return this.#outcome;
  }

  close() {
    this.#inbox = [];
    if (this.#outcome) return;
    const cancelled = new FeedError('CANCELLED', 'The call was cancelled');
    this.#transmit((peer) => peer.end(cancelled));
    this.end(cancelled);
  }

  end(outcome) {
    this.#outcome ??= outcome;
    this.machine.calls.delete(this);
    this.#endIncoming();
  }

  /** What is on its way is lost, and each end finds out after `delayMs`. */
  break(reason, delayMs) {
    for (const end of [this, this.peer]) {
      if (!end || end.broken) continue;
      end.broken = true;
      const error = new FeedError('UNAVAILABLE', reason);
      this.network.world.schedule(delayMs + this.network.latency(), () => end.end(error), end.machine);
    }
  }

  #send(message) {
    if (this.#finished || this.#outcome) return false;
    if (message.framed) this.#unreceived += message.bytes.length;
    if (this.machine.alive) this.network.onMessage?.(this.machine, this.peer?.machine, message.bytes.length);
    this.#transmit((peer) => {
      if (!peer.#outcome) peer.#inbox.push(message);
      peer.#fire();
    });
    return this.#happened('writable');
  }

  #transmit(arrive) {
    const { network, peer } = this;
    if (!peer || !this.machine.alive) return;
    const { world } = network;
    const earliest = Math.max(world.now, network.healsAt(this.machine, peer.machine)) + network.latency();
    this.#lastArrival = Math.max(this.#lastArrival, peer.acceptedAt ?? 0, earliest) + 1e-6;
    world.schedule(this.#lastArrival - world.now, () => this.broken || arrive(peer), peer.machine);
  }

  #credit(bytes) {
    this.#unreceived -= bytes;
    this.#fire();
  }

  #endIncoming() {
    this.#incomingEnded = true;
    this.#fire();
  }

  #happened(event) {
    if (event === 'readable') return this.#inbox.length > 0 || this.#incomingEnded;
    return this.#outcome !== undefined || (event === 'writable' && this.#unreceived < this.network.windowBytes);
  }

  #fire() {
    const due = this.#watchers.filter(({ event }) => this.#happened(event));
    this.#watchers = this.#watchers.filter((watcher) => !due.includes(watcher));
    for (const { callback } of due) this.network.world.schedule(0, callback, this.machine);
  }
}

export class Network {
  /** The chance that a message is lost and sent again, which makes it late. */
  lossRate = 0;
  latencyMs = 0.5;
  windowBytes = 1 << 20;
  #listeners = new Map();
  #partitions = [];

  constructor(world) {
    this.world = world;
  }

  /** What a machine's code takes from the world. */
  environmentOf(machine) {
    const network = {
      open: (address, method) => this.#open(machine, address, method),
      listen: (address, onCall) => {
        const listener = { machine, onCall };
        this.#listeners.set(address, listener);
        return { port: 1, stop: () => (listener.stopped = true) };
      },
    };
    return { network, clock: machine.clock, newId: () => this.world.newId() };
  }

  latency() {
    const { random } = this.world;
    return (
      this.latencyMs * random.between(0.5, 1.5) +
      (this.lossRate > 0 && random.chance(this.lossRate) ? random.between(20, 400) : 0)
    );
  }

  healsAt(a, b) {
    const between = this.#partitions.filter(
      ({ side, other }) => (side === a && (other ?? b) === b) || (side === b && (other ?? a) === a),
    );
    return Math.max(0, ...between.map(({ until }) => until));
  }

  /** With `silently`, the machine itself goes, and no one is told. */
  kill(machine, silently = false) {
    machine.alive = false;
    machine.silent = silently;
    for (const end of machine.calls) end.break('Socket closed', silently ? LIVENESS_MS : 0);
  }

  freeze(machine, durationMs) {
    machine.frozenUntil = Math.max(machine.frozenUntil, this.world.now + durationMs);
    for (const end of machine.calls) this.#expectPings(end);
  }

  /** Cuts `side` off from `other`, or from everyone. */
  partition(side, other, durationMs) {
    const until = this.world.now + durationMs;
    this.#partitions = [
      ...this.#partitions.filter((partition) => partition.until > this.world.now),
      { side, other, until },
    ];
    for (const end of side.calls) this.#expectPings(end);
  }

  /** Breaks the connections of a machine that stays up. */
  reset(machine) {
    for (const end of machine.calls) end.break('Connection reset by peer', 0);
  }

  #expectPings(end) {
    if (!end.peer) return;
    const [a, b] = [end.machine, end.peer.machine];
    const silentMs = Math.max(this.healsAt(a, b), a.frozenUntil, b.frozenUntil) - this.world.now;
    if (silentMs >= LIVENESS_MS) end.break('keepalive watchdog timeout', LIVENESS_MS);
  }

  #open(machine, address, method) {
    const client = new End(this, machine, false, method);
    const listener = this.#listeners.get(address);
    this.onOpen?.(method.split('/').at(-1), machine, listener?.machine);
    if (!machine.alive || !listener?.machine.alive || listener.stopped) {
      client.break('Connection refused', listener?.machine.silent ? LIVENESS_MS : 0);
      return client;
    }
    const server = new End(this, listener.machine, true, method);
    [client.peer, server.peer] = [server, client];
    server.acceptedAt = Math.max(this.world.now, this.healsAt(machine, listener.machine)) + this.latency();
    const accept = () => {
      if (listener.stopped) server.break('Connection refused', 0);
      if (!server.broken) listener.onCall(method, server);
    };
    this.world.schedule(server.acceptedAt - this.world.now, accept, listener.machine);
    this.#expectPings(client);
    return client;
  }
}
