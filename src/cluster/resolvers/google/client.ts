// Google Cloud's metadata server and REST APIs.
import { FeedError, invalid } from '../../../errors';
import { isPlainObject, satisfying } from '../../../util/checks';
import { callApi, loadLibrary } from '../lookup';

const SCOPE = 'https://www.googleapis.com/auth/cloud-platform';

/** What is used of google-auth-library's `GoogleAuth` or `AuthClient`. */
export interface GoogleCredentials {
  request(options: object): Promise<{ data: unknown }>;
}

export interface GoogleApiOptions {
  /** 'default' takes the application default credentials, and null sends none. Default: 'default'. */
  credentials?: GoogleCredentials | 'default' | null;
  /** The API's base URL, without the version. Default: Google's public one. */
  apiEndpoint?: string;
}

export const aUrl = satisfying(
  'an http or https URL',
  (value): value is string => typeof value === 'string' && /^https?:\/\//.test(value) && URL.canParse(value),
);

export const anObject = satisfying('an API client', (value): value is object => typeof value === 'object' && !!value);

export const GOOGLE_CHECKS = {
  credentials(value: unknown, subject: string): GoogleApiOptions['credentials'] {
    if (value === 'default' || value === null) return value;
    if (typeof (value as Partial<GoogleCredentials>).request === 'function') return value as GoogleCredentials;
    throw invalid("'default', null, or a client of google-auth-library", subject, value);
  },
  apiEndpoint: aUrl,
};

/** Reads one value. gcp-metadata is of no use for it: on Google's machines its requests have no deadline. */
export function readMetadata(path: string, needed: string, signal: AbortSignal): Promise<string> {
  const host = process.env.GCE_METADATA_HOST || process.env.GCE_METADATA_IP || 'metadata.google.internal';
  const url = `${/^https?:\/\//.test(host) ? '' : 'http://'}${host}/computeMetadata/v1/${path}`;
  return callApi(`Could not get ${needed} from the metadata server at ${url}`, signal, async () => {
    const reply = await fetch(url, { headers: { 'Metadata-Flavor': 'Google' }, redirect: 'error', signal });
    const text = (await reply.text()).trim();
    if (!reply.ok) throw Object.assign(new Error(reply.statusText), { status: reply.status });
    if (reply.headers.get('Metadata-Flavor') !== 'Google') throw new Error('the reply is not from a metadata server');
    if (text === '') throw new Error('the reply is empty');
    return text;
  });
}

/** Sends requests with a resolver's credentials, whose tokens it keeps from one lookup to the next. */
export class GoogleClient {
  #credentials: GoogleApiOptions['credentials'];

  constructor({ credentials = 'default' }: GoogleApiOptions) {
    this.#credentials = credentials;
  }

  /** `project` spares the library its own search for one. */
  async request(
    project: string,
    options: { url: string; signal: AbortSignal } & Record<string, unknown>,
  ): Promise<{ data: unknown }> {
    let client = this.#credentials;
    if (client === 'default' || !client) {
      const { GoogleAuth, PassThroughClient } = await loadLibrary(
        'google-auth-library@10',
        () => import('google-auth-library'),
      );
      client = client
        ? await new GoogleAuth({ scopes: SCOPE, projectId: project }).getClient().catch((cause: unknown) => {
            const fix = 'Set GOOGLE_APPLICATION_CREDENTIALS, or give the option "credentials"';
            throw new FeedError('UNAUTHENTICATED', `Found no usable default credentials. ${fix}`, { cause });
          })
        : new PassThroughClient();
      this.#credentials = client;
    }
    return client.request({ ...options, retry: false });
  }
}

/** Calls an API, and gives the object that it answers with. */
export function callGoogle<T>(
  failure: string,
  signal: AbortSignal,
  request: () => Promise<{ data: unknown }>,
): Promise<T> {
  return callApi(failure, signal, async () => {
    const { data } = await request();
    if (!isPlainObject(data)) throw new FeedError('UNKNOWN', invalid('a JSON object', 'the reply', data).message);
    return data as T;
  });
}

export const joinUrl = (base: string, ...steps: string[]): string =>
  [base.replace(/\/+$/, ''), ...steps.map(encodeURIComponent)].join('/');
