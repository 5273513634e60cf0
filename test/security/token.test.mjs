import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import t from 'tap';
import { Dataset, DispatchServer, fromDatasetId, registerDataset, WorkerServer } from 'tensorfeed';
import { Session } from 'tensorfeed/cluster';
import { pickUnusedPort } from 'tensorfeed/testing';
import { localService } from '../../dist/cluster/local-cluster.js';
import { listWorkers } from '../../dist/dispatcher/server.js';
import { serializeGraph } from '../../dist/graph/manifest.js';
import { graphOf } from '../../dist/graph/node.js';
import { launchWith, setEnv } from '../cluster/helpers.mjs';
import { filesIn, launch, run, temporaryFolder } from '../servers/helpers.mjs';
import { range, startCluster } from '../support/service.mjs';
import { COMMAND, fileWith, newAuthority, refusal, started, TOKEN } from './helpers.mjs';

const workDir = temporaryFolder();
const cluster = await startCluster(t, { token: TOKEN, dispatcher: { workDir } });
const { target: service } = cluster;
const read = (options) =>
  Dataset.range(3)
    .distribute({ service, connectTimeoutMs: 20_000, ...options })
    .toArray();

t.test('a missing or wrong token fails at once, for every client', async (t) => {
  const wrong = refusal(/The server at 127.0.0.1:\d+ refused the call. The token is wrong/);
  t.same(await read({ token: TOKEN }), range(3));
  await t.rejects(read(), refusal(/A token is required.*TENSORFEED_TOKEN/));
  await t.rejects(read({ token: 'another' }), wrong);
  await t.rejects(registerDataset(service, Dataset.range(1), { token: 'another' }), wrong);
  await t.rejects(fromDatasetId({ service, datasetId: 'any', token: 'another' }).elementSpec(), wrong);
  await t.rejects(WorkerServer.start({ dispatcherAddress: service, threads: 1, token: 'another' }), wrong);
});

t.test('the environment gives the token, and a file comes before the variable', async (t) => {
  setEnv(t, { TENSORFEED_TOKEN: TOKEN, TENSORFEED_TOKEN_FILE: undefined });
  t.same(await read(), range(3));
  process.env.TENSORFEED_TOKEN_FILE = fileWith('another\n');
  await t.rejects(read(), refusal(/token is wrong/));
  t.same(await read({ token: TOKEN }), range(3));
  process.env.TENSORFEED_TOKEN_FILE = fileWith('\n');
  t.throws(
    () => new DispatchServer(),
    /Expected 1 to 4096 ASCII.*TENSORFEED_TOKEN_FILE/,
    'an empty file opens nothing',
  );
});

t.test(
  'a worker reads another service with its own token, and only if the pipeline gave that one a token',
  async (t) => {
    const outer = await startCluster(t, { token: TOKEN });
    const datasetId = await registerDataset(service, Dataset.range(4), { token: TOKEN });
    const through = (token) =>
      fromDatasetId({ service, datasetId, token })
        .distribute({ service: outer.target, token: TOKEN, processingMode: 'parallel_epochs' })
        .toArray();
    t.same(await through(TOKEN), range(4));
    await t.rejects(through(undefined), refusal(/A token is required.*on worker/));
  },
);

t.test('the token is in no graph, state, work directory, command line or printed object', async (t) => {
  const inner = Dataset.range(4).distribute({ service, token: TOKEN });
  await registerDataset(service, inner, { token: TOKEN });
  const iterator = inner.iterator();
  await iterator.next();
  const places = {
    manifest: (await serializeGraph(graphOf(inner))).manifest,
    state: JSON.stringify(iterator.state()),
    stats: JSON.stringify(iterator.stats()),
    explanation: inner.explain(),
    workDir: Buffer.concat(Object.values(filesIn(workDir))),
    printed: inspect([inner, iterator, cluster, new Session({ token: TOKEN }), new DispatchServer({ token: TOKEN })], {
      depth: 20,
    }),
    error: inspect(t.throws(() => new DispatchServer({ token: `${TOKEN} ` }))),
  };
  await iterator.return();
  for (const { pid } of [cluster.dispatcher, ...cluster.workers])
    for (const part of ['cmdline', 'environ']) places[`${part} ${pid}`] = readFileSync(`/proc/${pid}/${part}`);
  for (const [place, content] of Object.entries(places)) t.notOk(content.includes(TOKEN), place);
});

t.test("service: 'local' keeps the machine's other users out", async (t) => {
  t.same(await read({ service: 'local' }), range(3));
  await t.rejects(listWorkers(await localService().resolve()), refusal(/A token is required/));
});

t.test("a reader passes over a former worker's address that another service has taken", async (t) => {
  const dataset = Dataset.range(50).distribute({ service, token: TOKEN });
  const port = await pickUnusedPort();
  const leaving = await cluster.addWorker({ port });
  t.same(await dataset.toArray(), range(50));
  await leaving.kill();
  await started(t, DispatchServer.start({ port, token: 'another' }));
  t.same(await dataset.toArray(), range(50));
});

t.test('the commands take a token and TLS, and print neither', async (t) => {
  const { ca, issue } = newAuthority('ours');
  const { cert, key } = issue();
  const tls = ['--tls-cert', cert, '--tls-key', key, '--tls-ca', ca];
  const token = ['--token-file', fileWith(`${TOKEN}\n`)];
  const dispatcher = launch(t, [COMMAND, 'dispatcher', ...token, ...tls, '--tls-client-ca', ca]);
  const [target] = await dispatcher.prints(/grpcs:\/\/\S+/);
  const joining = [COMMAND, 'worker', '--dispatcher', target, '--threads', '1', ...tls];
  const worker = launchWith(t, { TENSORFEED_TOKEN: TOKEN }, ...joining, '--allow-code', 'none');
  const cluster = { worker: [`127.0.0.1:${await pickUnusedPort()}`] };
  const serving = [COMMAND, 'serve', ...token, ...tls, '--allow-code', 'none', '--max-jobs', '5', '--threads', '1'];
  const task = launchWith(t, { TF_CONFIG: JSON.stringify({ cluster }) }, ...serving);
  const [registered, refused, misplaced] = await Promise.all([
    run(t, [COMMAND, 'register', 'test/security/fixtures/pipeline.mjs', '--dispatcher', target, ...token, ...tls]),
    run(t, [...joining, '--token-file', fileWith('another')]),
    run(t, [COMMAND, 'dispatcher', '--token-file', TOKEN]),
  ]);
  t.match(refused, { status: 1, stderr: /The token is wrong/ }, 'a worker that would wait for ever does not');
  t.match(misplaced, { status: 2, stderr: /Could not read the file that --token-file names/ });

  const options = { service: target, token: TOKEN, tls: { ca, cert, key } };
  t.same(await fromDatasetId({ ...options, datasetId: registered.stdout.trim() }).toArray(), range(6));
  const [taskTarget] = await task.prints(/grpcs:\/\/\S+/);
  for (const service of [target, taskTarget]) {
    const mapped = Dataset.range(1).map((x) => x);
    await t.rejects(mapped.distribute({ ...options, service }).toArray(), { code: 'PERMISSION_DENIED' });
  }

  const servers = [worker, task, dispatcher];
  for (const { child } of servers) child.kill('SIGTERM');
  const outputs = [registered, refused, misplaced, ...(await Promise.all(servers.map(({ ended }) => ended)))];
  t.notMatch(JSON.stringify(outputs), new RegExp(`${TOKEN}|PRIVATE KEY`));
});
