import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import * as s3 from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import { messageOf } from '../../errors';
import { checkRange, rangeHeader } from './http';
import { bucketAndKey, StatusError, type Store } from './store';

const MAX_PARTS = 10_000;
const PARTS_AT_ONCE = 4;
const LEAST_PART_BYTES = 8 << 20;

/** Without credentials it sends unsigned requests, as public buckets take. `unsigned` then says why. */
async function connect(): Promise<{ client: s3.S3Client; unsigned?: string }> {
  const { AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_S3, AWS_DEFAULT_REGION = 'us-east-1' } = process.env;
  const config: s3.S3ClientConfig = {
    region: await new s3.S3Client({}).config.region().catch(() => AWS_DEFAULT_REGION),
    followRegionRedirects: true,
    // Other makers' servers seldom have a host name for each bucket, or the newer checksums.
    forcePathStyle: Boolean(AWS_ENDPOINT_URL_S3 ?? AWS_ENDPOINT_URL),
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    requestHandler: { httpAgent: { maxSockets: Infinity }, httpsAgent: { maxSockets: Infinity } },
  };
  const client = new s3.S3Client(config);
  try {
    await client.config.credentials();
    return { client };
  } catch (error) {
    const credentials = { accessKeyId: '', secretAccessKey: '' };
    const signer: s3.S3ClientConfig['signer'] = { sign: (request) => Promise.resolve(request) };
    return { client: new s3.S3Client({ ...config, credentials, signer }), unsigned: messageOf(error) };
  }
}

function placeOf(url: string): { Bucket: string; Key: string } {
  const [Bucket, Key] = bucketAndKey(url);
  return { Bucket, Key };
}

/** Amazon S3 and the servers that speak its protocol. */
export function s3Store(): Store {
  let connection: ReturnType<typeof connect> | undefined;
  let unsigned: string | undefined;

  async function using<T>(use: (client: s3.S3Client) => Promise<T>): Promise<T> {
    const connected = await (connection ??= connect());
    ({ unsigned } = connected);
    try {
      return await use(connected.client);
    } catch (error) {
      const { name, $metadata } = error as Partial<s3.S3ServiceException>;
      const status = $metadata?.httpStatusCode ?? 0;
      // The SDK's own message may quote the request, with its token.
      throw status >= 300 ? new StatusError(status, name?.startsWith('Unknown') ? '' : name) : error;
    }
  }

  return {
    list: (prefix, deep, page, { signal }) =>
      using(async (client) => {
        const { Bucket, Key: Prefix } = placeOf(prefix);
        const input = { Bucket, Prefix, Delimiter: deep ? undefined : '/', ContinuationToken: page };
        const listed = await client.send(new s3.ListObjectsV2Command(input), { abortSignal: signal });
        const objects = (listed.Contents ?? []).map(({ Key = '', Size = 0, ETag = '' }) => ({
          url: `s3://${Bucket}/${Key}`,
          bytes: Size,
          version: ETag,
        }));
        return { objects, next: listed.IsTruncated ? listed.NextContinuationToken : undefined };
      }),
    stat: (url, { signal }) =>
      using(async (client) => {
        // A bucket is a folder.
        if (placeOf(url).Key === '') throw new StatusError(404);
        const head = await client.send(new s3.HeadObjectCommand(placeOf(url)), { abortSignal: signal });
        return { url, bytes: head.ContentLength ?? 0, version: head.ETag ?? '' };
      }),
    read: (object, start, end, { signal }) =>
      using(async (client) => {
        const input = { ...placeOf(object.url), Range: rangeHeader(start, end), IfMatch: object.version || undefined };
        const { Body, ContentRange } = await client.send(new s3.GetObjectCommand(input), { abortSignal: signal });
        const body = (Body as Readable).on('error', () => undefined);
        checkRange(ContentRange, object, start);
        return body;
      }),
    write: (url, file, ifAbsent, { signal, onProgress }) =>
      using(async (client) => {
        const { size } = await stat(file);
        const partSize = Math.max(LEAST_PART_BYTES, Math.ceil(size / MAX_PARTS));
        const params = { ...placeOf(url), Body: createReadStream(file), IfNoneMatch: ifAbsent ? '*' : undefined };
        // Upload's own abort() would leave its requests running.
        const send = (command: s3.PutObjectCommand): Promise<unknown> =>
          client.send(command, command instanceof s3.AbortMultipartUploadCommand ? {} : { abortSignal: signal });
        const abortable = Object.assign(Object.create(client) as s3.S3Client, { send });
        const upload = new Upload({ client: abortable, params, partSize, queueSize: PARTS_AT_ONCE });
        // Only a whole part shows.
        const awaitPart = (): void => onProgress(Math.min(size, PARTS_AT_ONCE * partSize));
        upload.on('httpUploadProgress', awaitPart);
        awaitPart();
        await upload.done().finally(() => params.Body.destroy());
      }),
    remove: (url, { signal }) =>
      using(async (client) => {
        await client.send(new s3.DeleteObjectCommand(placeOf(url)), { abortSignal: signal });
      }),
    onRefused() {
      connection = undefined;
      return unsigned === undefined
        ? "Check that this machine's AWS credentials are valid, and may use the bucket"
        : `The request was not signed (${unsigned}). Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE`;
    },
  };
}
