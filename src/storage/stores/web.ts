import { requestRange, requestSize, type Response } from './http';
import { REPLACED, StatusError, type Store } from './store';

const versionOf = ({ headers }: Response): string => headers.etag ?? headers['last-modified'] ?? '';

/** Any server of HTTP or HTTPS that knows ranges. */
export function webStore(): Store {
  return {
    async stat(url, attempt) {
      const [bytes, response] = await requestSize(url, {}, attempt);
      return { url, bytes, version: versionOf(response) };
    },
    async read(object, start, end, attempt) {
      const response = await requestRange(object.url, {}, [object, start, end], attempt);
      // If-Match would not do: some servers ignore it, and it never matches a weak ETag.
      if (versionOf(response) !== object.version) throw new StatusError(REPLACED);
      return response;
    },
    onRefused: () => 'If the URL is signed, it may have expired: sign it again, for as long as the training takes',
  };
}
