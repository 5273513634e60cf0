import t from 'tap';
import { Dataset } from 'tensorfeed';
import { createClusterSpec, pickUnusedPort } from 'tensorfeed/testing';
import { listWorkers } from '../../dist/dispatcher/server.js';
import { until } from '../servers/helpers.mjs';
import { range, sorted } from '../support/service.mjs';
import { fakeCompute, fakeMetadata } from './resolvers/google.mjs';
import { fakeHttp, launchWith, serve } from './helpers.mjs';

const readyLine = (job, index, address) =>
  `tensorfeed /job:${job}/replica:0/task:${index} is ready at grpc://${address}\n`;

await t.test(
  'four processes with only TF_CONFIG form a service, and two trainers read equal, disjoint shards',
  async (t) => {
    const { ps: trainer, ...service } = await createClusterSpec({ hasChief: true, numWorkers: 3, numPs: 2 });
    const configOf = (type, index) => ({ TF_CONFIG: { cluster: { ...service, trainer }, task: { type, index } } });
    const workers = range(3).map((index) => serve(t, configOf('worker', index)));
    // They come up before their leader does.
    await Promise.all(workers.map((worker) => worker.prints(/ready/)));
    const servers = [serve(t, configOf('chief', 0)), ...workers];
    await servers[0].prints(/ready/);
    await until('all have joined', async () => (await listWorkers(service.chief[0])).length === 3);

    const outputs = await Promise.all(
      range(2).map((index) => launchWith(t, configOf('trainer', index), 'test/cluster/fixtures/trainer.mjs').ended),
    );
    const shards = outputs.map(({ stdout }) => JSON.parse(stdout));
    t.strictSame(
      shards.map(({ length }) => length),
      [100, 100],
    );
    t.strictSame(sorted(shards.flat().map(({ value }) => value)), range(200));
    const pids = workers.map(({ child }) => child.pid);
    t.ok(
      shards.flat().every(({ pid }) => pids.includes(pid)),
      'the workers made them',
    );

    for (const { child } of servers) child.kill('SIGTERM');
    const lines = [
      readyLine('chief', 0, service.chief[0]),
      ...service.worker.map((address, at) => readyLine('worker', at, address)),
    ];
    const ends = await Promise.all(servers.map(({ ended }) => ended));
    t.strictSame(
      ends.map(({ status, stdout }) => [status, stdout]),
      lines.map((line) => [0, line]),
    );
  },
);

await t.test('Slurm, an instance group and a TPU each give this machine its role', async (t) => {
  const token = { access_token: 'token', expires_in: 3600 };
  await fakeMetadata(t, { instance: '', 'instance/service-accounts/default/token': token });
  const place = ['--project', 'p', '--zone', 'z'];
  // This machine comes first in each, so it leads and dials no other.
  const compute = await fakeCompute(t, [{ other: '203.0.113.1', own: '127.0.0.1' }]);
  const networkEndpoints = [{ ipAddress: '127.0.0.1' }, { ipAddress: '127.0.0.2' }];
  const tpu = await fakeHttp(t, () => ({ body: { state: 'READY', networkEndpoints } }));
  const cases = [
    [
      { SLURM_PROCID: 0, SLURM_STEP_NODELIST: '127.0.0.[1-2]', SLURM_STEP_TASKS_PER_NODE: '1(x2)' },
      'slurm',
      '--jobs',
      'worker=2',
    ],
    [{}, 'gce', ...place, '--instance-group', 'g', '--api-endpoint', compute.url],
    [{ TPU_NAME: 'a', TPU_WORKER_ID: 0 }, 'tpu', ...place, '--api-endpoint', tpu.url],
  ];
  const check = async ([variables, ...flags]) => {
    const port = await pickUnusedPort();
    const server = serve(t, variables, '--threads', 1, '--port', port, '--resolver', ...flags);
    t.equal((await server.prints(/.*\n/))[0], readyLine('worker', 0, `127.0.0.1:${port}`), flags[0]);
    t.strictSame(
      await Dataset.range(3)
        .distribute({ service: `127.0.0.1:${port}` })
        .toArray(),
      range(3),
    );
  };
  await Promise.all(cases.map(check));
});

await t.test('a server that cannot take a role says what it looked at', async (t) => {
  const remote = { TF_CONFIG: { cluster: { worker: ['203.0.113.1:1'] }, task: { type: 'worker', index: 0 } } };
  const cases = [
    [{}, [], 1, /no task to serve in the variable TF_CONFIG, which is not set/],
    [{ TF_CONFIG: { cluster: remote.TF_CONFIG.cluster } }, [], 1, /it has no "task", and 0 of its 1 tasks.*--job-name/],
    [remote, [], 1, /will not listen on 0.0.0.0.*--insecure/],
    [{}, ['--resolver', 'kubernetes'], 1, /lacks KUBERNETES_SERVICE_HOST.*--off-cluster/],
    [{}, ['--resolver', 'gce', '--zone', 'z'], 2, /--resolver gce needs --project, --instance-group, --port/],
    [{}, ['--namespace', 'a'], 2, /--resolver tf-config does not take --namespace/],
    [{}, ['--lookup-timeout-ms', 1], 2, /--resolver tf-config does not take --lookup-timeout-ms/],
    // That variable belongs to `status`.
    [{ TENSORFEED_TIMEOUT_MS: 1 }, [], 1, /no task to serve in the variable TF_CONFIG/],
    [{}, ['--threads', 0], 2, /for --threads, received 0/],
  ];
  const check = async ([variables, flags, status, stderr]) =>
    t.match(await serve(t, variables, ...flags).ended, { status, stdout: /^$/, stderr });
  await Promise.all(cases.map(check));
});

await t.test('--lookup-timeout-ms reaches the resolver', async (t) => {
  await fakeMetadata(t, { instance: '', 'instance/service-accounts/default/token': { access_token: 'token' } });
  const silent = await fakeHttp(t, () => undefined);
  const tpu = ['--resolver', 'tpu', '--tpu', 'a', '--project', 'p', '--zone', 'z', '--api-endpoint', silent.url];
  const server = serve(t, {}, ...tpu, '--lookup-timeout-ms', 123);
  t.equal((await server.prints(/no answer in (\d+) ms/, 'stderr'))[1], '123');
});

await t.test('a cluster with no chief and no worker gets a notice', async (t) => {
  const server = serve(t, { TF_CONFIG: { cluster: { workers: ['localhost:0'] } } });
  await t.resolves(server.prints(/serves only sessions.*no chief and no worker.*jobs are: workers/, 'stderr'));
});
