import { OAuth2Client } from 'google-auth-library';
import { fakeHttp, fault, setEnv } from '../helpers.mjs';

/** Real credentials, with a token that needs no refresh. */
export function credentials() {
  const client = new OAuth2Client();
  client.setCredentials({ access_token: 'test-token' });
  return client;
}

export const apiError = (status) => ({ status, body: { error: { code: status, message: `refused with ${status}` } } });

/** A metadata server with these values, by path, for as long as the test runs. */
export async function fakeMetadata(t, values) {
  const fake = await fakeHttp(t, ({ path, headers }) => {
    const body = values[path.replace('/computeMetadata/v1/', '')];
    const status = headers['metadata-flavor'] !== 'Google' ? 403 : body === undefined ? 404 : 200;
    return { status, body, headers: { 'metadata-flavor': 'Google' } };
  });
  setEnv(t, { GCE_METADATA_HOST: fake.host, GCE_METADATA_IP: fake.host });
  return fake;
}

/** What every resolver does with an API that fails. `make(options)` gives one whose errors must name `subject`. */
export async function checkApiFailures(t, make, subject) {
  const lookUp = async (answer, options) => {
    const api = await fakeHttp(t, answer);
    return [make({ apiEndpoint: api.url, ...options }).clusterSpec(), api];
  };
  const statuses = [
    [401, 'UNAUTHENTICATED', 1],
    [403, 'PERMISSION_DENIED', 1],
    [404, 'NOT_FOUND', 1],
    [429, 'RESOURCE_EXHAUSTED', 3],
    [500, 'UNAVAILABLE', 3],
    [503, 'UNAVAILABLE', 3],
  ];
  const byStatus = statuses.map(async ([status, code, tries]) => {
    const [spec, api] = await lookUp(() => apiError(status));
    await t.rejects(spec, fault(code, new RegExp(`${subject}.*HTTP ${status}, refused with ${status}`)), `${status}`);
    t.equal(api.requests.length, tries, `tries after ${status}`);
  });
  const unusable = ['', '<html>'].map(async (body) => {
    const [spec] = await lookUp(() => ({ body }));
    await t.rejects(spec, fault('UNKNOWN', new RegExp(`${subject}.*Expected a JSON object`)), `the body "${body}"`);
  });
  const absent = make({ apiEndpoint: 'http://127.0.0.1:9' }).clusterSpec();
  await Promise.all([
    ...byStatus,
    ...unusable,
    t.rejects(absent, fault('UNAVAILABLE', new RegExp(`${subject}.*ECONNREFUSED`))),
  ]);

  const [spec, silent] = await lookUp(() => undefined, { timeoutMs: 300 });
  await t.rejects(spec, fault('DEADLINE_EXCEEDED', new RegExp(`${subject}.*no answer in 300 ms`)));
  // A request that stayed open would keep the process alive.
  await Promise.all(silent.requests.map(({ closed }) => closed));
}

/** A Compute Engine API with one group. Each page maps names to addresses; an instance without one has been deleted. */
export function fakeCompute(t, pages) {
  return fakeHttp(t, ({ path, query: { pageToken = 0 } }) => {
    if (path.endsWith('/listInstances')) {
      const at = Number(pageToken);
      const items = pages[at] && Object.keys(pages[at]).map((name) => ({ instance: `https://fake/instances/${name}` }));
      return { body: { items, nextPageToken: at + 1 < pages.length ? String(at + 1) : undefined } };
    }
    const networkIP = Object.assign({}, ...pages)[path.split('/instances/')[1]];
    return networkIP === undefined ? apiError(404) : { body: { networkInterfaces: [{ networkIP }] } };
  });
}
