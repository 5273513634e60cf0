import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { messageOf } from '../../errors';
import type { StoredObject } from '../messages';
import { request, requestJson, requestRange } from './http';
import { bucketAndKey, StatusError, type Store } from './store';

const SCOPE = 'https://www.googleapis.com/auth/devstorage.read_write';

interface Metadata {
  name: string;
  size: string;
  generation: string;
}

interface Identity {
  headers(): Promise<Record<string, string>>;
  /** Why there are no credentials, if so. Public buckets need none. */
  anonymous?: string;
}

const nobody = (anonymous: string): Identity => ({ headers: () => Promise.resolve({}), anonymous });

async function identify(): Promise<Identity> {
  if (process.env.STORAGE_EMULATOR_HOST) return nobody('STORAGE_EMULATOR_HOST is set');
  const library = await import('google-auth-library').catch(() => undefined);
  if (!library) return nobody('they need a package: npm install google-auth-library@10');
  try {
    const client = await new library.GoogleAuth({ scopes: SCOPE, projectId: 'unused' }).getClient();
    return { headers: async () => Object.fromEntries(await client.getRequestHeaders()) };
  } catch (error) {
    return nobody(messageOf(error));
  }
}

function endpoint(): string {
  const { STORAGE_EMULATOR_HOST: emulator, CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE: override } = process.env;
  const address = emulator || override || 'https://storage.googleapis.com';
  return new URL(address.includes('://') ? address : `http://${address}`).origin;
}

const objectsIn = (bucket: string, api = ''): string =>
  `${endpoint()}${api}/storage/v1/b/${encodeURIComponent(bucket)}/o`;

function addressOf(url: string): string {
  const [bucket, key] = bucketAndKey(url);
  // A bucket is a folder.
  if (key === '') throw new StatusError(404);
  return `${objectsIn(bucket)}/${encodeURIComponent(key)}`;
}

const toObject = (url: string, { size, generation }: Metadata): StoredObject => ({
  url,
  bytes: Number(size),
  version: generation,
});

/** Google Cloud Storage, by its JSON API. */
export function googleStore(): Store {
  let identity: Promise<Identity> | undefined;
  let anonymous: string | undefined;
  async function headers(): Promise<Record<string, string>> {
    const known = await (identity ??= identify());
    ({ anonymous } = known);
    return known.headers().catch((error: unknown) => {
      // The token's server has turned the credentials down, which no second try will change.
      throw [400, 401, 403].includes((error as { status?: number }).status ?? 0)
        ? new StatusError(401, messageOf(error))
        : error;
    });
  }

  return {
    async list(url, deep, page, attempt) {
      const [bucket, prefix] = bucketAndKey(url);
      const query = new URLSearchParams({ prefix, fields: 'items(name,size,generation),nextPageToken' });
      if (!deep) query.set('delimiter', '/');
      if (page !== undefined) query.set('pageToken', page);
      const [body] = await requestJson(`${objectsIn(bucket)}?${query.toString()}`, await headers(), attempt);
      const { items = [], nextPageToken } = body as { items?: Metadata[]; nextPageToken?: string };
      return { objects: items.map((item) => toObject(`gs://${bucket}/${item.name}`, item)), next: nextPageToken };
    },
    async stat(url, attempt) {
      const [body] = await requestJson(addressOf(url), await headers(), attempt);
      return toObject(url, body as Metadata);
    },
    async read(object, start, end, attempt) {
      const address = `${addressOf(object.url)}?alt=media&ifGenerationMatch=${encodeURIComponent(object.version)}`;
      // Otherwise an object that was stored as gzip comes unpacked, and whole.
      const asStored = { ...(await headers()), 'accept-encoding': 'gzip' };
      return requestRange(address, asStored, [object, start, end], attempt);
    },
    async write(url, file, ifAbsent, attempt) {
      const [bucket, name] = bucketAndKey(url);
      const query = new URLSearchParams({ uploadType: 'media', name, ...(ifAbsent && { ifGenerationMatch: '0' }) });
      const sent = { ...(await headers()), 'content-length': String((await stat(file)).size) };
      const options = { method: 'POST', headers: sent, body: createReadStream(file) };
      (await request(`${objectsIn(bucket, '/upload')}?${query.toString()}`, options, attempt)).resume();
    },
    async remove(url, attempt) {
      (await request(addressOf(url), { method: 'DELETE', headers: await headers(), accepts: [404] }, attempt)).resume();
    },
    onRefused() {
      identity = undefined;
      return anonymous === undefined
        ? "Check that this machine's Google credentials are valid, and may use the bucket"
        : `The request had no credentials (${anonymous}). Set GOOGLE_APPLICATION_CREDENTIALS`;
    },
  };
}
