import { fork, spawn } from 'node:child_process';
import { on, once } from 'node:events';
import { availableParallelism } from 'node:os';
import { TestCluster } from 'tensorfeed/testing';

const DEADLINE_MS = 300_000;
const open = new Set();

// A frozen worker cannot notice that its parent has gone.
process.on('exit', () => open.forEach((trial) => void trial.close()));

/** The processes of one measurement. None outlives it, so that none disturbs the next. */
export class Trial {
  #endings = [];

  static async run(body) {
    const trial = new Trial();
    open.add(trial);
    let timer;
    const late = new Promise((_, reject) => {
      timer = setTimeout(() => reject(new Error(`no result after ${DEADLINE_MS / 1000} s`)), DEADLINE_MS);
    });
    try {
      return await Promise.race([body(trial), late]);
    } finally {
      clearTimeout(timer);
      await trial.close();
      open.delete(trial);
    }
  }

  /** A dispatcher and workers. A worker has every core unless told otherwise, as it does outside tests. */
  async cluster({ workers = 1, workDir = false, tls, ...worker } = {}) {
    const cluster = await TestCluster.start({
      workers,
      faultTolerantMode: workDir,
      tls,
      worker: { threads: availableParallelism(), ...worker },
    });
    this.#endings.push(() => cluster.stop());
    return cluster;
  }

  spawn(command, args, input = 'ignore') {
    return this.#own(spawn(command, args, { stdio: [input, 'pipe', 'inherit'] })).child;
  }

  /**
   * Calls a module's export as `name(args, send)` in a new process. `next()` gives each value that it sends and then
   * its result, or throws what it threw. `options` are for `fork`.
   */
  role(module, name, args, options) {
    const { child, exited } = this.#own(
      fork(new URL('role.mjs', import.meta.url), [String(module), name, JSON.stringify(args)], {
        stdio: ['ignore', 2, 2, 'ipc'],
        ...options,
      }),
    );
    const messages = on(child, 'message');
    const gone = Promise.all([exited, once(child, 'disconnect')]).then(([[status, signal]]) => ({
      value: [{ error: `the process of ${name}() ended without a result (${signal ?? `exit status ${status}`})` }],
    }));
    const next = async () => {
      const [{ value, error }] = (await Promise.race([messages.next(), gone])).value;
      if (error) throw new Error(error);
      return value;
    };
    return { pid: child.pid, exited, next };
  }

  close() {
    return Promise.all(this.#endings.splice(0).map((end) => end()));
  }

  #own(child) {
    const exited = once(child, 'exit');
    this.#endings.push(() => (child.kill('SIGKILL'), exited));
    return { child, exited };
  }
}
