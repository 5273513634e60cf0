import { setTimeout as sleep } from 'node:timers/promises';
import { FeedError, messageOf } from '../../errors';
import { notice } from '../../util/notice';
import { type Attempt, REPLACED, StatusError, type Store } from './store';

const STALL_MS = Number(process.env.TENSORFEED_STORE_TIMEOUT_MS) || 30_000;
/** How long a request may get nowhere. A person waits for a listing, and a whole training depends on a read. */
const PATIENCE_MS = { brief: STALL_MS / 2, long: 4 * STALL_MS };
/** An upload that is slower than this counts as stalled. */
const LEAST_BYTES_PER_STALL = 1 << 20;
const LEAST_TRIES = 3;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = STALL_MS / 4;
const NOTICE_AFTER_MS = 5000;
const MAX_RUNNING = 128;

export interface Errand {
  /** As in "Could not read". */
  verb: string;
  url: string;
  store: Store;
  patience: keyof typeof PATIENCE_MS;
  allows: Attempt['allows'];
  /** Rises while a request gets somewhere, which renews the patience. */
  done?: () => number;
}

function mayPass(error: unknown): boolean {
  if (error instanceof StatusError)
    return (
      [408, 429].includes(error.status) ||
      (error.status >= 500 && error.status !== 501) ||
      /RequestTimeout|Conflict/.test(error.message)
    );
  const { code = '' } = error as NodeJS.ErrnoException;
  return !(
    error instanceof FeedError ||
    error instanceof URIError ||
    /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|INVALID_URL|ENOENT/.test(code)
  );
}

function explain(error: unknown, { verb, url, store }: Errand): FeedError {
  const failure = (code: FeedError['code'], text: string): FeedError =>
    new FeedError(code, `Could not ${verb} ${url}: ${text}`);
  const reason = messageOf(error) || ((error as NodeJS.ErrnoException).code ?? '');
  if (error instanceof FeedError) return failure(error.code, reason);
  if (mayPass(error))
    return failure('UNAVAILABLE', `${reason}, try after try. Check the address, the network and the store`);
  const status = error instanceof StatusError ? error.status : 0;
  if (status === 401 || status === 403) return failure('PERMISSION_DENIED', `${reason}. ${store.onRefused()}`);
  if (status === 404 || status === 410)
    return failure('NOT_FOUND', `${reason}. Check the name, and that nothing has deleted it`);
  if (status !== REPLACED && status !== 416)
    return failure('UNAVAILABLE', `${reason}. Check the URL and the store's settings`);
  return verb === 'write'
    ? failure('ALREADY_EXISTS', 'it exists')
    : new FeedError(
        'FAILED_PRECONDITION',
        `${url} has been replaced since the dataset was built. Build the dataset again`,
      );
}

let running = 0;
const waiting: (() => void)[] = [];
let noticedAt = -Infinity;

async function tryOnce<T>({ allows }: Errand, work: (attempt: Attempt) => Promise<T>): Promise<T> {
  if (running < MAX_RUNNING) running++;
  else await new Promise<void>((resolve) => waiting.push(resolve));
  const abort = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  let ended = false;
  let onProgress: Attempt['onProgress'] = () => undefined;
  const stalled = new Promise<never>((_, reject) => {
    onProgress = (unseenBytes = 0) => {
      const ms = STALL_MS * Math.max(1, unseenBytes / LEAST_BYTES_PER_STALL);
      clearTimeout(timer);
      if (!ended) timer = setTimeout(() => reject(new Error(`nothing came for ${Math.round(ms / 1000)} s`)), ms);
    };
    onProgress();
  });
  try {
    return await Promise.race([work({ signal: abort.signal, onProgress, allows }), stalled]);
  } catch (error) {
    // It frees the connection.
    abort.abort();
    throw error;
  } finally {
    clearTimeout(timer);
    ended = true;
    const next = waiting.shift();
    if (next) next();
    else running--;
  }
}

/** Tries again, with growing pauses, after anything that may pass. */
export async function persistently<T>(errand: Errand, work: (attempt: Attempt) => Promise<T>): Promise<T> {
  for (let [tries, since, done] = [1, 0, 0]; ; tries++) {
    try {
      return await tryOnce(errand, work);
    } catch (error) {
      const [now, reached] = [performance.now(), errand.done?.() ?? 0];
      if (tries === 1 || reached > done) [tries, since, done] = [1, now, reached];
      if (!mayPass(error) || (tries >= LEAST_TRIES && now - since > PATIENCE_MS[errand.patience]))
        throw explain(error, errand);
      if (now - since > NOTICE_AFTER_MS && now - noticedAt > 6 * NOTICE_AFTER_MS) {
        noticedAt = now;
        notice(`Still trying to ${errand.verb} ${errand.url}: ${messageOf(error)}`);
      }
      // Workers that are throttled together must not come back together.
      const pauseMs = Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** (tries - 1)) * (0.5 + Math.random() / 2);
      await sleep(Math.max(pauseMs, Math.min(2 * STALL_MS, error instanceof StatusError ? error.retryAfterMs : 0)));
    }
  }
}
