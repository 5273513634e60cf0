// The product's own dispatcher, worker and reader code, on fake machines.
import { DEFAULT_TIMEOUTS } from '../../dist/dispatcher/state/expiry.js';
import { serveDispatcher } from '../../dist/dispatcher/service.js';
import { START } from '../../dist/engine/blocks/block.js';
import { openStage } from '../../dist/engine/run/open.js';
import { plan } from '../../dist/engine/plan/plan.js';
import { graphOf } from '../../dist/graph/node.js';
import { native } from '../../dist/native/addon.js';
import { ServiceReader } from '../../dist/reader/service-reader.js';
import { Monitor } from '../../dist/rpc/monitor.js';
import { Scope } from '../../dist/util/signals.js';
import { Executor } from '../../dist/worker/executor/executor.js';
import { WorkerService } from '../../dist/worker/service.js';
import { Network } from './network.mjs';
import { Machine, World } from './world.mjs';

export const SERVICE = 'dispatcher:1';

export class Cluster {
  workers = [];
  readers = [];
  dispatcher;
  longestDrainMs = 0;
  /** The chance that the dispatcher dies at a write: half of the time before it, half between it and the reply. */
  writeCrashRate = 0;
  /** A generator's elements take no fake time, so a replay of the usual length would make millions. */
  replayMs = 40;
  written = { transactions: 0, records: 0, bytes: 0 };
  #records = new Map();
  #blobs = new Map();

  constructor(seed, { durable = true } = {}) {
    this.world = new World(seed);
    this.network = new Network(this.world);
    this.durable = durable;
  }

  startDispatcher() {
    if (this.dispatcher?.alive) return;
    const machine = (this.dispatcher = new Machine(this.world, 'dispatcher'));
    this.world.log('dispatcher starts');
    if (!this.durable) [this.#records, this.#blobs] = [new Map(), new Map()];
    const timeouts = { ...DEFAULT_TIMEOUTS, replayMs: this.replayMs };
    serveDispatcher(this.network.environmentOf(machine), SERVICE, this.#storageOf(machine), timeouts, (text) =>
      this.world.log(text),
    );
  }

  /** `onElement` hears the position of each element that a function starts on. */
  startWorker({
    address = `worker${this.workers.length}:1`,
    threads = 1,
    workMs = 1,
    onElement,
    maxAbsentBytes,
    maxHeldBytes,
  } = {}) {
    const machine = Object.assign(new Machine(this.world, address), { address, workMs });
    this.world.log(`${address} starts`);
    const env = this.network.environmentOf(machine);
    const activity = onElement && {
      set 0(position) {
        if (machine.alive) onElement(position, machine);
      },
    };
    const settings = {
      dispatcherAddress: SERVICE,
      threads,
      maxAbsentBytes,
      maxHeldBytes,
      monitor: (machine.monitor = new Monitor()),
      connectTimeoutMs: Infinity,
      onNotice: (text) => this.world.log(text),
    };
    machine.executor = new Executor(() => env, activity);
    machine.service = new WorkerService(env, machine.executor, settings);
    machine.service.listen(address);
    machine.joined = machine.service.join(address, new Scope().signal).then(() => (machine.ready = true));
    this.workers.push(machine);
    return machine;
  }

  async stopWorker(machine) {
    this.world.log(`${machine.name} drains`);
    machine.stopping = true;
    const since = this.world.now;
    await machine.service.stop();
    this.longestDrainMs = Math.max(this.longestDrainMs, this.world.now - since);
    // Time for its last frames to leave.
    await this.world.sleep(1000);
    this.kill(machine);
  }

  kill(machine, silently = false) {
    if (!machine.alive) return;
    this.world.log(`${machine.name} dies${silently ? ' silently' : ''}`);
    this.network.kill(machine, silently);
  }

  addReader() {
    const machine = new Machine(this.world, `reader${this.readers.length}`);
    machine.notices = [];
    machine.options = {
      service: SERVICE,
      onNotice: (text) => {
        machine.notices.push(text);
        this.world.log(`${machine.name}: ${text}`);
      },
    };
    this.readers.push(machine);
    return machine;
  }

  /** One epoch, as DatasetIterator runs it. Gives each element with the mark that resumes after it. */
  async *read(machine, dataset, { epoch = 0, mark = START } = {}) {
    const env = this.network.environmentOf(machine);
    const services = new ServiceReader(() => env);
    const scope = new Scope();
    const host = { clock: env.clock, readService: (node, run, from) => services.read(node, run, from), onIgnored() {} };
    const keys = { seed: this.world.seed, seeded: false, branch: 0, epoch, pass: 0 };
    try {
      for await (const block of openStage(plan(graphOf(dataset)), { host, keys, signal: scope.signal }, mark)) {
        for (let at = 0; at < block.length; at++) {
          if (block.gaps?.[at]) throw block.gaps[at].error;
          yield { value: block.row(at), mark: JSON.parse(JSON.stringify(block.checkpointAt(at + 1))) };
        }
      }
    } finally {
      scope.close();
      await services.settled();
    }
  }

  /** The sum of one of the living workers' metrics. */
  metric(name) {
    const metrics = this.workers.filter(({ alive }) => alive).flatMap(({ monitor }) => monitor.metrics());
    return metrics.reduce((sum, metric) => sum + (metric.name === `tensorfeed_worker_${name}` ? metric.value : 0), 0);
  }

  /** Frees what the workers kept in native memory. */
  close() {
    native.dropShared(`${this.world.seed}-`);
  }

  #storageOf(machine) {
    const [records, blobs] = [this.#records, this.#blobs];
    const { random } = this.world;
    const mayCrash = (when) => {
      if (!machine.alive || this.writeCrashRate === 0 || !random.chance(this.writeCrashRate / 2)) return;
      this.world.log(`crash ${when} a write`);
      this.kill(machine);
      this.world.schedule(random.between(10, 2000), () => this.startDispatcher());
    };
    const durably = (write) => {
      mayCrash('before');
      if (machine.alive) write();
      mayCrash('after');
    };
    return {
      load: () => ({ records: [...records.values()].map((text) => JSON.parse(text)), blobIds: [...blobs.keys()] }),
      write: (changes) =>
        durably(() => {
          this.written.transactions++;
          for (const change of changes) {
            const text = JSON.stringify(change);
            this.written.records++;
            this.written.bytes += text.length;
            if (change.value) records.set(`${change.kind}/${change.id}`, text);
            else records.delete(`${change.kind}/${change.id}`);
          }
        }),
      putBlob: (id, value) => durably(() => blobs.set(id, native.encodeFrame(value, 'none'))),
      readBlob: (id, use) => use(native.decodeFrame(blobs.get(id))),
      deleteBlob: (id) => durably(() => blobs.delete(id)),
      close() {},
    };
  }
}
