// What the scenarios have in common.
import assert from 'node:assert/strict';

export const plain = (value) => value.toArray?.() ?? value;
export const count = (length) => Array.from({ length }, (_, at) => at);

export function bounds({ random }) {
  return {
    maxOutstandingRequests: random.pick([undefined, undefined, 1, 3]),
    maxBufferedBytes: random.pick([undefined, undefined, 300]),
  };
}

/** Reads at a trainer's pace into `machine.got`, until the end or `limit`. Gives the last mark. */
export async function consume(cluster, machine, dataset, { limit = Infinity, stepMs, onMark, ...from } = {}) {
  const { random } = cluster.world;
  const pauseMs = stepMs ?? random.pick([0, 2, 20]);
  machine.got ??= [];
  let taken = 0;
  for await (const { value, mark } of cluster.read(machine, dataset, from)) {
    machine.got.push(plain(value));
    onMark?.(mark);
    if (++taken === limit) return mark;
    if (pauseMs > 0) await new Promise((resolve) => machine.clock.after(pauseMs, resolve));
  }
  return undefined;
}

/** Three kills that each strike a try of one unit look like a crash of its making. The workers must really be dead. */
export function blamesKills(cluster, error, struck) {
  const blamed = /crashed \d+ workers \((.*?)\)/.exec(error.message)?.[1].split(', ');
  if (!blamed) return false;
  const dead = cluster.workers.filter((worker) => !worker.alive).map((worker) => worker.address);
  for (const address of blamed) {
    assert.ok(dead.includes(address), `${address} lives: ${error.message}`);
    dead.splice(dead.indexOf(address), 1);
  }
  struck.killsTakenForCrashes = (struck.killsTakenForCrashes ?? 0) + 1;
  return true;
}

/** As `consume`, and it resumes where kills were taken for a crash. */
export async function consumeResuming(cluster, reader, dataset, struck, { mark, ...options } = {}) {
  for (;;) {
    try {
      return await consume(cluster, reader, dataset, { ...options, mark, onMark: (last) => (mark = last) });
    } catch (error) {
      if (!blamesKills(cluster, error, struck)) throw error;
    }
  }
}
