import t from 'tap';
import { GCEClusterResolver, UnionClusterResolver } from 'tensorfeed/cluster';
import { checkApiFailures, credentials, fakeCompute } from './google.mjs';
import { fault, sameSpec } from '../helpers.mjs';

const GROUP = 'projects/p/zones/z/instanceGroups/g';
const make = (options) =>
  new GCEClusterResolver({
    project: 'p',
    zone: 'z',
    instanceGroup: 'g',
    port: 8470,
    credentials: credentials(),
    ...options,
  });

t.test('the running instances of every page, sorted as text', async (t) => {
  const api = await fakeCompute(t, [
    { a: '10.0.0.2', b: '10.0.0.10' },
    undefined,
    { c: '10.0.0.1', deleted: undefined },
  ]);
  const resolver = make({ apiEndpoint: api.url });
  sameSpec(t, await resolver.clusterSpec(), { worker: ['10.0.0.10:8470', '10.0.0.1:8470', '10.0.0.2:8470'] });
  t.match(api.requests[0], {
    method: 'POST',
    path: `/compute/v1/${GROUP}/listInstances`,
    body: '{"instanceState":"RUNNING"}',
    headers: { authorization: 'Bearer test-token' },
  });
  t.equal(await resolver.master(), 'grpc://10.0.0.10:8470');
  Object.assign(resolver, { taskId: 1, rpcLayer: 'test' });
  t.strictSame(
    [await resolver.master(), await resolver.master('worker', 2, '')],
    ['test://10.0.0.1:8470', '10.0.0.2:8470'],
  );
  t.throws(() => (resolver.taskType = 'ps'), fault('FAILED_PRECONDITION', 'cannot reset the taskType'));
});

t.test('groups join into one cluster, with an injected client too', async (t) => {
  const service = {
    instanceGroups: {
      listInstances: async ({ instanceGroup }) => ({ data: { items: [{ instance: `x/${instanceGroup}` }] } }),
    },
    instances: { get: async ({ instance }) => ({ data: { networkInterfaces: [{ networkIP: `ip-of-${instance}` }] } }) },
  };
  const groups = [make({ service }), make({ service, instanceGroup: 'h' }), make({ service, taskType: 'ps', port: 1 })];
  sameSpec(t, await new UnionClusterResolver(...groups).clusterSpec(), {
    worker: ['ip-of-g:8470', 'ip-of-h:8470'],
    ps: ['ip-of-g:1'],
  });
});

t.test('an empty group, an instance without an address, and an API that is busy once', async (t) => {
  const api = await fakeCompute(t, [undefined]);
  const resolver = make({ apiEndpoint: api.url });
  sameSpec(t, await resolver.clusterSpec(), { worker: {} });
  await t.rejects(
    resolver.dispatcherAddress(),
    fault('UNAVAILABLE', `no chief and no worker in the running instances of ${GROUP}`),
  );

  const bare = await fakeCompute(t, [{ a: '' }]);
  await t.rejects(
    make({ apiEndpoint: bare.url }).clusterSpec(),
    fault('FAILED_PRECONDITION', 'projects/p/zones/z/instances/a has no'),
  );

  const busy = await fakeCompute(t, [{ a: '10.0.0.1' }]);
  const { answer } = busy;
  busy.answer = (request) => (busy.requests.length === 2 ? { status: 503 } : answer(request));
  sameSpec(t, await make({ apiEndpoint: busy.url }).clusterSpec(), { worker: ['10.0.0.1:8470'] });
});

t.test('failures name the group', async (t) => {
  await checkApiFailures(t, make, GROUP);
  t.throws(() => make({ port: undefined }), fault('INVALID_ARGUMENT', 'option "port"'));
  const aborted = make({ apiEndpoint: 'http://127.0.0.1:9' }).clusterSpec({ signal: AbortSignal.abort() });
  await t.rejects(aborted, fault('CANCELLED', 'signal'));
});
