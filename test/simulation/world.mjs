// Fake time, and machines that can be killed and frozen. Everything that happens follows from the seed.
import { createHash } from 'node:crypto';
import { seededRandom } from '../support/random.mjs';

class EventHeap {
  #events = [];

  push(event) {
    const events = this.#events;
    let at = events.length;
    for (; at > 0 && isBefore(event, events[(at - 1) >> 1]); at = (at - 1) >> 1) events[at] = events[(at - 1) >> 1];
    events[at] = event;
  }

  pop() {
    const events = this.#events;
    const [first] = events;
    const last = events.pop();
    if (events.length === 0) return first;
    let at = 0;
    for (let child = 1; child < events.length; at = child, child = 2 * at + 1) {
      if (child + 1 < events.length && isBefore(events[child + 1], events[child])) child++;
      if (!isBefore(events[child], last)) break;
      events[at] = events[child];
    }
    events[at] = last;
    return first;
  }
}

const isBefore = (a, b) => a.time < b.time || (a.time === b.time && a.order < b.order);

/** One run of a process. A restart makes a new one. */
export class Machine {
  alive = true;
  frozenUntil = 0;
  /** Fake time that each block of elements takes here. */
  workMs = 0;
  /** Processor time spent in its code. */
  cpuMs = 0;
  calls = new Set();

  constructor(world, name) {
    this.world = world;
    this.name = name;
    this.clock = {
      now: () => world.now,
      after: (delayMs, callback) => world.schedule(delayMs, callback, this),
      turn: () => (this.workMs > 0 ? new Promise((resolve) => this.clock.after(this.workMs, resolve)) : undefined),
    };
  }
}

export class World {
  now = 0;
  events = 0;
  #heap = new EventHeap();
  #order = 0;
  #ids = 0;
  #trace = createHash('sha1');

  constructor(seed) {
    this.seed = seed;
    this.random = seededRandom(seed);
  }

  newId() {
    return `${this.seed}-${++this.#ids}`;
  }

  /** Adds to the fingerprint of the run, and prints with SIMULATION_TRACE=1. */
  log(text) {
    const line = `${this.now.toFixed(1).padStart(9)} ${text}`;
    this.#trace.update(line);
    if (process.env.SIMULATION_TRACE) console.log(line);
  }

  fingerprint() {
    return this.#trace.copy().digest('hex');
  }

  /** A dead machine's events never run, and a frozen one's wait. Gives a function that cancels the event. */
  schedule(delayMs, callback, machine) {
    const event = { time: this.now + delayMs, order: this.#order++, callback, machine };
    this.#heap.push(event);
    return () => (event.callback = undefined);
  }

  sleep(delayMs) {
    return new Promise((resolve) => this.schedule(delayMs, resolve));
  }

  /** Runs events until `work` settles, and fails if that takes more than `limitMs` of fake time, or `mostEvents`. */
  async run(work, limitMs, mostEvents = Infinity) {
    let settled = false;
    const settle = () => (settled = true);
    work.then(settle, settle);
    await new Promise(setImmediate);
    while (!settled) {
      const event = this.#heap.pop();
      if (!event || event.time > limitMs || this.events > mostEvents)
        throw new Error(`Still waiting after ${this.now.toFixed(0)} ms of fake time`);
      const { machine, callback } = event;
      if (!callback || machine?.alive === false) continue;
      if (machine && machine.frozenUntil > event.time) {
        this.#heap.push(Object.assign(event, { time: machine.frozenUntil, order: this.#order++ }));
        continue;
      }
      this.now = event.time;
      this.events++;
      const before = process.cpuUsage();
      callback();
      // Every promise that the event resolved runs before the next event does.
      await new Promise(setImmediate);
      const { user, system } = process.cpuUsage(before);
      if (machine) machine.cpuMs += (user + system) / 1000;
    }
    return work;
  }
}
