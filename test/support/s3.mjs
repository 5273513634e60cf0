// A real S3 server on loopback: SeaweedFS.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { pickUnusedPort } from 'tensorfeed/testing';
import { cachedWeed } from '../../scripts/setup/conda.mjs';

const weed = cachedWeed();
export const needsS3 = { skip: !weed && 'needs SeaweedFS, which `npm run setup -- test` installs' };

/** Made-up keys, and nothing that could lead to a real account. */
export const S3_ENV = {
  AWS_ACCESS_KEY_ID: 'testkey',
  AWS_SECRET_ACCESS_KEY: 'testsecret',
  AWS_REGION: 'us-east-1',
  AWS_CONFIG_FILE: '/dev/null',
  AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
  AWS_EC2_METADATA_DISABLED: 'true',
};

const IDENTITIES = [
  {
    name: 'owner',
    credentials: [{ accessKey: 'testkey', secretKey: 'testsecret' }],
    actions: ['Admin', 'Read', 'Write', 'List'],
  },
  { name: 'anonymous', actions: ['Read:public', 'List:public'] },
];

/** It has the buckets `data`, and `public`, which anyone may read. */
export async function startS3() {
  const folder = mkdtempSync(join(tmpdir(), 'tensorfeed-s3-'));
  writeFileSync(join(folder, 's3.json'), JSON.stringify({ identities: IDENTITIES }));
  const ports = {};
  for (const server of ['master', 'volume', 'filer', 's3'])
    for (const kind of ['port', 'port.grpc']) ports[`${server}.${kind}`] = await pickUnusedPort();
  const flags = {
    ...ports,
    dir: folder,
    ip: '127.0.0.1',
    'ip.bind': '127.0.0.1',
    'master.telemetry': false,
    'master.volumeSizeLimitMB': 1024,
    'volume.max': 30,
    's3.port.iceberg': 0,
    's3.config': join(folder, 's3.json'),
  };
  const args = ['server', '-filer', '-s3', ...Object.entries(flags).map(([name, value]) => `-${name}=${value}`)];
  const server = spawn(weed, args, { cwd: folder, stdio: 'ignore', env: { ...process.env, TMPDIR: folder } });
  // It takes half a minute to stop when it is asked.
  const kill = () => server.kill('SIGKILL');
  process.on('exit', kill);

  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const s3 = await import('@aws-sdk/client-s3');
  const endpoint = `http://127.0.0.1:${ports['s3.port']}`;
  const credentials = { accessKeyId: S3_ENV.AWS_ACCESS_KEY_ID, secretAccessKey: S3_ENV.AWS_SECRET_ACCESS_KEY };
  const client = new s3.S3Client({
    endpoint,
    credentials,
    region: S3_ENV.AWS_REGION,
    forcePathStyle: true,
    maxAttempts: 1,
  });
  const placeOf = (url) => ({ Bucket: url.split('/')[2], Key: url.split('/').slice(3).join('/') });
  const put = (url, Body) => client.send(new s3.PutObjectCommand({ ...placeOf(url), Body }));
  for (const Bucket of ['data', 'public']) {
    const create = () => client.send(new s3.CreateBucketCommand({ Bucket })).catch(() => undefined);
    while (
      !(await create()
        .then(() => put(`s3://${Bucket}/.ready`, 'x'.repeat(2000)))
        .catch(() => undefined))
    ) {
      if (server.exitCode !== null) throw new Error(`SeaweedFS ended with status ${server.exitCode}`);
      await delay(100);
    }
  }
  return {
    endpoint,
    pid: server.pid,
    put,
    remove: (url) => client.send(new s3.DeleteObjectCommand(placeOf(url))),
    async stop() {
      client.destroy();
      if (kill()) await once(server, 'exit');
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
