import { writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { SlurmClusterResolver, UnionClusterResolver } from 'tensorfeed/cluster';
import { temporaryFolder } from '../../servers/helpers.mjs';
import { fakeNvidiaSmi, fault, launchWith, sameSpec, setEnv, TWO_GPUS } from '../helpers.mjs';

function inStep(t, { rank = 0, nodes = 'n[1-2],m', perNode = '1(x3)', tasks = 3, ...rest }) {
  setEnv(t, {
    SLURM_PROCID: rank,
    SLURM_STEP_NODELIST: nodes,
    SLURM_STEP_TASKS_PER_NODE: perNode,
    SLURM_STEP_NUM_TASKS: tasks,
    CUDA_VISIBLE_DEVICES: process.env.CUDA_VISIBLE_DEVICES,
    TENSORFEED_SLURM_GRANT: undefined,
    ...rest,
  });
}

t.test('by default every task is a worker, in the order of the ranks, and none needs a GPU', async (t) => {
  inStep(t, { rank: 2, nodes: 'n[9-10],a[08-09,3],m', perNode: '1,2,1(x4)', tasks: 7 });
  const resolver = new SlurmClusterResolver();
  t.strictSame([resolver.taskType, resolver.taskId], [null, null]);
  sameSpec(t, await resolver.clusterSpec(), {
    worker: ['n9:8888', 'n10:8888', 'n10:8889', 'a08:8888', 'a09:8888', 'a3:8888', 'm:8888'],
  });
  t.strictSame([resolver.taskType, resolver.taskId, await resolver.master()], ['worker', 2, 'grpc://n10:8889']);
  t.equal(await resolver.master('worker', 0, 'test'), 'test://n9:8888');
  t.strictSame(await resolver.numAccelerators(), { GPU: 0 });
});

function hostFile(text) {
  const file = path.join(temporaryFolder(), 'hosts');
  writeFileSync(file, text);
  return file;
}

/** The variables of one task, in a step on n0, n1 and n2 whose ranks run on `nodes`. */
const taskOf = (nodes, rank) => ({
  rank,
  nodes: 'n[0-2]',
  tasks: nodes.length,
  perNode: ['0', '1', '2'].map((node) => nodes.split(node).length - 1).join(),
  SLURM_NODEID: nodes[rank],
  SLURMD_NODENAME: `n${nodes[rank]}`,
});

// The orders are those of Slurm 22.05 on three nodes of 8, 2 and 4 CPUs.
for (const [SLURM_DISTRIBUTION, nodes, variables] of [
  [undefined, '000012'],
  ['block:cyclic,pack', '000012'],
  ['cyclic', '012012'],
  ['cyclic:block', '012000'],
  ['cyclic', '01201201202020000'],
  ['plane', '0012000', { SLURM_DIST_PLANESIZE: 2 }],
  ['arbitrary', '20102', { SLURM_HOSTFILE: hostFile('n2\nn0\nn1\nn0\nn2\n') }],
  ['arbitrary', '220120', { SLURM_HOSTFILE: hostFile('# c\nn2*2\nn0,n1 # x\n\nn2,n0\nn1\n') }],
  ['arbitrary', '2010', { SLURM_ARBITRARY_NODELIST: 'n[2,0-1,0]' }],
]) {
  t.test(`each rank has a port and a GPU of its own on its node: ${SLURM_DISTRIBUTION}, ${nodes}`, async (t) => {
    const places = [...nodes].map((node, rank) => nodes.slice(0, rank).split(node).length - 1);
    const worker = places.map((place, rank) => `n${nodes[rank]}:${8888 + place}`);
    const seen = [];
    for (const rank of places.keys()) {
      inStep(t, { ...taskOf(nodes, rank), SLURM_DISTRIBUTION, CUDA_VISIBLE_DEVICES: '', ...variables });
      const resolver = new SlurmClusterResolver({ gpusPerNode: 9, gpusPerTask: 1 });
      seen.push([(await resolver.clusterSpec()).asDict(), resolver.taskId, process.env.CUDA_VISIBLE_DEVICES]);
    }
    t.strictSame(
      seen,
      places.map((place, rank) => [{ worker }, rank, String(place)]),
    );
  });
}

for (const [step, problem] of [
  [{ SLURM_DISTRIBUTION: 'arbitrary' }, '"arbitrary", and srun does not pass its --nodelist on'],
  [{ SLURM_DISTRIBUTION: 'arbitrary', SLURM_HOSTFILE: 'no-such-file' }, '(no-such-file) cannot be used: ENOENT'],
  [{ SLURM_DISTRIBUTION: 'arbitrary', SLURM_HOSTFILE: hostFile('n2,n0,n0') }, "are not those of this step's tasks"],
  [{ SLURM_DISTRIBUTION: 'arbitrary', SLURM_HOSTFILE: hostFile('n1,n0,n2') }, 'rank 0 on n1, but it runs on n2'],
  [{ SLURM_DISTRIBUTION: 'spiral' }, '"spiral" is not known'],
  [{ SLURMD_NODENAME: undefined }, '"block" would put rank 0 on n0, but it runs on n2'],
  [{ SLURM_NODEID: undefined }, '"block" would put rank 0 on n0, but it runs on n2'],
]) {
  t.test(`an order that cannot be known is refused: ${problem}`, async (t) => {
    inStep(t, { ...taskOf('201', 0), ...step });
    t.throws(() => new SlurmClusterResolver(), fault('FAILED_PRECONDITION', problem));
  });
}

t.test("one node needs no order, and hosts that are given keep Slurm's", async (t) => {
  inStep(t, { nodes: 'b,a', perNode: '1,2', SLURMD_NODENAME: 'b' });
  const given = new SlurmClusterResolver({ tasksPerNode: { a: 2, b: 1 } });
  sameSpec(t, await given.clusterSpec(), { worker: ['b:8888', 'a:8888', 'a:8889'] });
  inStep(t, { nodes: 'b', perNode: '2', tasks: 2, SLURM_DISTRIBUTION: 'arbitrary' });
  sameSpec(t, await new SlurmClusterResolver().clusterSpec(), { worker: ['b:8888', 'b:8889'] });
});

t.test('jobs take the ranks in the order of their names', async (t) => {
  inStep(t, { rank: 1, nodes: undefined, SLURM_STEP_NUM_TASKS: undefined });
  const options = { jobs: { worker: 3, ps: 1 }, portBase: 100 };
  const byHost = new SlurmClusterResolver({ ...options, tasksPerNode: { n10: 1, n9: 3 } });
  sameSpec(t, await byHost.clusterSpec(), { ps: ['n9:100'], worker: ['n9:101', 'n9:102', 'n10:100'] });
  t.strictSame([byHost.taskType, byHost.taskId], ['worker', 0]);
  inStep(t, { nodes: 'a,a' });
  const twice = new SlurmClusterResolver({ ...options, tasksPerNode: 2 });
  sameSpec(t, await twice.clusterSpec(), { ps: ['a:100'], worker: ['a:101', 'a:102', 'a:103'] });
});

t.test("a task gets its share of the node's granted GPUs, however often it asks", async (t) => {
  inStep(t, { rank: 1, perNode: '2,1', nodes: 'a,b', CUDA_VISIBLE_DEVICES: '4,5,6,7' });
  await new SlurmClusterResolver({ autoSetGpu: false }).clusterSpec();
  const resolver = new SlurmClusterResolver();
  t.equal(await resolver.dispatcherAddress(), 'a:8888');
  t.equal(await new UnionClusterResolver(resolver).dispatcherAddress(), 'a:8888');
  t.equal(process.env.CUDA_VISIBLE_DEVICES, '4,5,6,7');
  await t.rejects(
    new SlurmClusterResolver({ gpusPerTask: 3 }).clusterSpec(),
    fault('FAILED_PRECONDITION', 'more GPUs'),
  );
  for (let times = 0; times < 2; times++) {
    await resolver.clusterSpec();
    t.strictSame([process.env.CUDA_VISIBLE_DEVICES, await resolver.numAccelerators()], ['6,7', { GPU: 2 }]);
  }
  await new SlurmClusterResolver().clusterSpec();
  t.equal(process.env.CUDA_VISIBLE_DEVICES, '6,7', 'a second resolver');
  const child = `new (require('tensorfeed/cluster').SlurmClusterResolver)().clusterSpec()
    .then(() => console.log(process.env.CUDA_VISIBLE_DEVICES))`;
  t.match(await launchWith(t, {}, '-e', child).ended, { stdout: /^6,7$/m }, 'a child process');
  fakeNvidiaSmi(t, TWO_GPUS);
  await new SlurmClusterResolver().clusterSpec();
  t.equal(process.env.CUDA_VISIBLE_DEVICES, '1');
});

t.test('a task keeps GPUs that Slurm bound to it, or that are too few to share out', async (t) => {
  const gpus = async (CUDA_VISIBLE_DEVICES, options, SLURM_GPUS_PER_TASK) => {
    inStep(t, { rank: 1, nodes: 'a', perNode: '3', CUDA_VISIBLE_DEVICES, SLURM_GPUS_PER_TASK });
    await new SlurmClusterResolver(options).clusterSpec();
    return process.env.CUDA_VISIBLE_DEVICES;
  };
  t.equal(await gpus('3'), '3');
  t.equal(await gpus('3', { gpusPerTask: 1 }), '3');
  t.equal(await gpus('3', { gpusPerTask: 0 }), '');
  t.equal(await gpus('3,4,5', {}, 'a100:3'), '3,4,5');
  t.equal(await gpus('3,4,5', {}, '1'), '4');
  fakeNvidiaSmi(t, TWO_GPUS);
  t.equal(await gpus(undefined), '0,1');
});

t.test('errors name the variable', async (t) => {
  const cases = [
    ...['PROCID', 'STEP_NODELIST', 'STEP_TASKS_PER_NODE', 'STEP_NUM_TASKS'].map((name) => [
      { [`SLURM_${name}`]: undefined },
      fault('FAILED_PRECONDITION', `SLURM_${name} not found in environment`),
    ]),
    ...['n[1-2', 'n[2-1]', 'n[]', 'n[a]', 'a,,b', 'n[1][2]', 'n[1-99999999]', ''].map((nodes) => [
      { nodes },
      fault('INVALID_ARGUMENT', 'for the variable SLURM_STEP_NODELIST'),
    ]),
    ...['2(3)', 'x', '1,'].map((perNode) => [{ perNode }, fault('INVALID_ARGUMENT', 'SLURM_STEP_TASKS_PER_NODE')]),
    [{ perNode: '3' }, fault('FAILED_PRECONDITION', 'has 3 nodes, but SLURM_STEP_TASKS_PER_NODE has counts for 1')],
    [{ tasks: 4 }, fault('FAILED_PRECONDITION', /Requested 4 tasks.* run 3/)],
    [{ rank: 3 }, fault('FAILED_PRECONDITION', 'SLURM_PROCID is 3')],
  ];
  for (const [step, error] of cases) {
    inStep(t, step);
    t.throws(() => new SlurmClusterResolver(), error, JSON.stringify(step));
  }
});
