// What a worker holds for readers that have gone. It runs on the simulation's clock, as the waits are seconds long.
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { Cluster } from '../../simulation/cluster.mjs';
import { range } from '../../support/service.mjs';

const MIB = 2 ** 20;
const parallel = { processingMode: 'parallel_epochs' };
const MODES = {
  lone: () => parallel,
  shared: (at) => ({ ...parallel, jobName: `job ${at}` }),
  coordinated: (at) => ({ jobName: `job ${at}`, consumerIndex: 0, numConsumers: 1 }),
};
const large = Dataset.range(Infinity).map((x) => new Uint8Array(MIB).fill(x));

function scene(name, { maxAbsentBytes, threads = 1 }, play) {
  t.test(name, async (t) => {
    const cluster = new Cluster(1);
    t.teardown(() => cluster.close());
    cluster.startDispatcher();
    const worker = cluster.startWorker({ maxAbsentBytes, threads });
    const { executor } = worker;
    const jobIds = new Set();
    const answer = executor.answer.bind(executor);
    executor.answer = (order, call) => (jobIds.add(order.work.jobId), answer(order, call));
    /** The bytes of each task that the worker holds. */
    const held = () => [...jobIds].flatMap((jobId) => executor.statusOf(jobId)?.heldBytes ?? []);
    const open = (options, dataset = large) => {
      const machine = cluster.addReader();
      const elements = cluster.read(
        machine,
        dataset.distribute({ ...machine.options, maxBufferedBytes: 4 * MIB, ...options }),
      );
      const take = async (count) => {
        const firsts = [];
        while (firsts.length < count) firsts.push((await elements.next()).value.value.data[0]);
        return firsts;
      };
      return { machine, take };
    };
    await cluster.world.run(play(t, { cluster, world: cluster.world, held, open }), 3_600_000);
  });
}

for (const [mode, optionsOf] of Object.entries(MODES)) {
  const maxAbsentBytes = (mode === 'lone' ? 120 : 40) * MIB;
  scene(
    `${mode}: killed trainers leave no more than the bound`,
    { maxAbsentBytes },
    async (t, { cluster, world, held, open }) => {
      const slow = open(optionsOf('slow'));
      await slow.take(3);
      for (const at of range(12)) {
        const { machine, take } = open(optionsOf(at));
        await take(5);
        await world.sleep(100);
        cluster.kill(machine);
      }
      t.equal(held().length, 13, 'each has time to come back');
      await world.sleep(4000);
      const [, ...absent] = held();
      t.ok(absent.length >= 1 && absent.length <= 8, `${absent.length} tasks`);
      t.ok(absent.reduce((sum, bytes) => sum + bytes) <= maxAbsentBytes);
      t.ok(Math.min(...absent) >= MIB, 'their elements are counted');
      t.strictSame(await slow.take(30), range(33, 3), 'a reader that is only slow keeps its place');
    },
  );
}

scene('what other threads have made ahead is counted', { threads: 2 }, async (t, { world, held, open }) => {
  await open(parallel).take(5);
  await world.sleep(1000);
  t.ok(held()[0] > 16 * MIB);
});

scene(
  'a reader that was cut off goes on where it was, or is told that it cannot',
  { maxAbsentBytes: 1 },
  async (t, { cluster, world, open }) => {
    const readers = [open(parallel), open(parallel)];
    for (const { machine, take } of readers) {
      await take(5);
      await world.sleep(200);
      cluster.network.partition(machine, undefined, 11_000);
    }
    await world.sleep(12_000);
    await t.rejects(readers[0].take(30), { code: 'ABORTED', message: /held too much for absent readers. Start a new/ });
    t.strictSame(await readers[1].take(30), range(35, 5), 'the last to go is always kept');
  },
);

scene(
  'a shared job whose task was dropped does not start over',
  { maxAbsentBytes: 1 },
  async (t, { cluster, world, open }) => {
    for (const at of range(2)) {
      const { machine, take } = open(MODES.shared(at));
      await take(5);
      cluster.kill(machine);
    }
    await world.sleep(60_000);
    await t.rejects(open(MODES.shared(0)).take(1), { code: 'ABORTED', message: /absent readers.*new jobName/ });
    t.ok(Math.min(...(await open(MODES.shared(1)).take(5))) >= 4);
  },
);
