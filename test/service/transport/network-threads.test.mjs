import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import t from 'tap';
import { startCluster } from '../../support/service.mjs';

const { target } = await startCluster(t);

const READER = `
  const { Dataset } = await import('tensorfeed');
  console.log((await Dataset.range(3).distribute({ service: '${target}' }).toArray()).join());`;
const SERVER = `
  const { DispatchServer } = await import('tensorfeed');
  await (await DispatchServer.start()).stop();`;

const run = (code, threads) =>
  promisify(execFile)(process.execPath, ['--input-type=module', '-e', code], {
    env: { ...process.env, TENSORFEED_NETWORK_THREADS: threads },
  });

for (const threads of ['', '1', '5']) {
  t.test(`a reader works with '${threads}'`, async (t) => t.equal((await run(READER, threads)).stdout, '0,1,2\n'));
}

t.test('calls outlive the server whose threads they share', async (t) => {
  const code = `
    const { Dataset, DispatchServer } = await import('tensorfeed');
    const server = await DispatchServer.start();
    const dataset = Dataset.range(40).map(() => new Uint8Array(8 << 20)).distribute({ service: '${target}' });
    const counts = [0, 0];
    for await (const _ of dataset) if (counts[0]++ === 0) await server.stop();
    await (await DispatchServer.start()).stop();
    for await (const _ of dataset) counts[1]++;
    console.log(counts.join());`;
  t.equal((await run(code, '1')).stdout, '40,40\n');
});

for (const threads of ['0', '65', '2x', '-1', '99999999999999999999']) {
  t.test(`'${threads}' is refused`, async (t) => {
    const stderr = new RegExp(`TENSORFEED_NETWORK_THREADS is '${threads}'. Set it to a whole number from 1 to 64`);
    for (const code of [READER, SERVER]) await t.rejects(run(code, threads), { code: 1, stderr });
  });
}
