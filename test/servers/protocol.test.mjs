import { once } from 'node:events';
import { createServer } from 'node:http2';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { askHealth } from '../status/helpers.mjs';
import { startCluster } from '../support/service.mjs';

const HEADER = 'tensorfeed-protocol';
const FAILED_PRECONDITION = '9';

t.test('servers answer their own protocol, or none, and refuse another by its number', async (t) => {
  const { dispatcher, workers } = await startCluster(t);
  for (const { address } of [dispatcher, ...workers]) {
    const messages = [];
    const ask = (moreHeaders) =>
      askHealth(t, address, 'Check', '', { moreHeaders, onMessage: (text) => messages.push(text) }).ended;
    t.strictSame(await ask({}), { statuses: ['SERVING'], code: '0' });
    t.strictSame(await ask({ [HEADER]: '1' }), { statuses: ['SERVING'], code: '0' });
    for (const other of ['2', '10']) {
      t.strictSame(await ask({ [HEADER]: other }), { statuses: [], code: FAILED_PRECONDITION });
      t.match(messages.at(-1), `protocol ${other}, and this server speaks 1. Run one version`);
    }
  }
});

t.test('a reader names its protocol, and passes a refusal on at once', async (t) => {
  const later = createServer().on('stream', (stream, headers) => {
    const refusal = { 'grpc-status': FAILED_PRECONDITION, 'grpc-message': `Not protocol ${headers[HEADER]}` };
    stream.on('error', () => undefined);
    stream.respond({ ':status': 200, 'content-type': 'application/grpc', ...refusal }, { endStream: true });
  });
  later.on('session', (session) => t.teardown(() => void session.destroy()));
  await once(later.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void later.close());
  const dataset = Dataset.range(3).distribute({ service: `127.0.0.1:${later.address().port}` });
  await t.rejects(dataset.toArray(), { code: 'FAILED_PRECONDITION', message: /Not protocol 1/ });
});
