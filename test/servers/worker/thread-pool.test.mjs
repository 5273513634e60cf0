import { setImmediate as turn } from 'node:timers/promises';
import t from 'tap';

/** A pool of stand-in threads, on a clock that only the test moves. Each order lasts until its `finish` is called. */
function startPool(t) {
  const state = { now: 0, finishes: [] };
  class Thread {
    ready = Promise.resolve();
    graphIds = new Set();
    taskIds = new Set();
    modules = '';
    calls = 0;
    heldMs = 0;
    systemId = 0;
    get busy() {
      return this.calls > 0;
    }
    ask = () => new Promise((resolve) => state.finishes.push(() => resolve({})));
    check() {}
    heldBytes = () => 0;
    allow() {}
    end() {}
  }
  const { ExecutorPool } = t.mockRequire('../../../dist/worker/threads/executor-pool.js', {
    '../../../dist/worker/threads/executor-thread.js': { ExecutorThread: Thread },
    '../../../dist/worker/threads/thread-memory.js': {
      MemoryMeter: class {
        sample() {}
      },
    },
    '../../../dist/rpc/native-network.js': { idOf: () => 0 },
  });
  t.capture(performance, 'now', () => state.now);
  const pool = new ExecutorPool(1, {});
  t.teardown(() => pool.stop());
  const ask = (jobId) => pool.answer({ method: 'split', modules: '', work: { jobId, jobName: '', graphId: 'g' } }, {});
  return { pool, state, ask };
}

t.test('a new job takes the thread that another is about to leave', async (t) => {
  const { pool, state, ask } = startPool(t);
  const first = ask('a');
  void ask('b');
  await turn();
  t.strictSame([pool.size, state.finishes.length], [1, 1]);
  state.finishes[0]();
  await first;
  await turn();
  t.strictSame([pool.size, state.finishes.length], [1, 2]);
});

t.test('a job that has waited gets a thread of its own', async (t) => {
  const { pool, state, ask } = startPool(t);
  void ask('a');
  const second = ask('b');
  state.now += 1000;
  while (state.finishes.length < 2) await turn();
  state.finishes[1]();
  await second;
  t.equal(pool.size, 2);
});

t.test('a stop ends the wait', async (t) => {
  const { pool, ask } = startPool(t);
  void ask('a');
  const second = ask('b');
  pool.stop();
  await t.rejects(second, { code: 'UNAVAILABLE' });
});
