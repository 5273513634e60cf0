// What the resolvers that call an API have in common.
import { type ErrorCode, FeedError, messageOf } from '../../errors';
import { isPassing } from '../../rpc/dispatcher-locator';
import { sleep, systemClock } from '../../util/clock';
import { keepingAlive } from '../../util/event-loop';
import { Scope, throwIfCancelled, unlessCancelled } from '../../util/signals';

const TRIES = 3;
const FIRST_PAUSE_MS = 200;

const CODES_BY_STATUS: Partial<Record<number, ErrorCode>> = {
  400: 'INVALID_ARGUMENT',
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  408: 'DEADLINE_EXCEEDED',
  410: 'ABORTED',
  429: 'RESOURCE_EXHAUSTED',
};
const NETWORK_FAULT =
  /^(E(CONN\w+|(HOST|NET)UNREACH|TIMEDOUT|PIPE|AI_AGAIN|NOTFOUND)|UND_ERR_\w+|ERR_STREAM_PREMATURE_CLOSE)$/;

/** The fields in which the clients' errors differ. */
interface ClientError {
  status?: unknown;
  code?: unknown;
  body?: unknown;
  cause?: ClientError;
}

/** Kubernetes' client puts all of the reply in its message, and the API's own words are enough. */
function reasonOf(error: unknown): string {
  const { body, cause } = (error ?? {}) as ClientError;
  try {
    const { message } = (typeof body === 'string' ? JSON.parse(body) : body) as { message?: unknown };
    if (typeof message === 'string') return message;
  } catch {
    // There is no such body.
  }
  const reason = messageOf(messageOf(error) === 'fetch failed' ? cause : error);
  return reason.replace(/\s+/g, ' ').slice(0, 300);
}

function explain(failure: string, cause: unknown): FeedError {
  if (cause instanceof FeedError) return new FeedError(cause.code, `${failure}: ${cause.message}`, { cause });
  const { status, code, cause: inner } = (cause ?? {}) as ClientError;
  const http = [status, code].find((value): value is number => typeof value === 'number' && value >= 300);
  if (http === undefined) {
    const unreachable = [code, inner?.code].some((name) => typeof name === 'string' && NETWORK_FAULT.test(name));
    return new FeedError(unreachable ? 'UNAVAILABLE' : 'UNKNOWN', `${failure}: ${reasonOf(cause)}`, { cause });
  }
  const known = CODES_BY_STATUS[http] ?? (http >= 500 ? 'UNAVAILABLE' : 'UNKNOWN');
  return new FeedError(known, `${failure}: HTTP ${http}, ${reasonOf(cause)}`, { cause });
}

/** Makes one request, again if the API is busy or out of reach. An error begins with the words of `failure`. */
export async function callApi<T>(failure: string, signal: AbortSignal, request: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    throwIfCancelled(signal);
    try {
      return await request();
    } catch (cause) {
      const error = explain(failure, cause);
      if (!isPassing(error) || tries === TRIES) throw error;
    }
    await sleep(systemClock, FIRST_PAUSE_MS * tries * (0.5 + Math.random()), signal);
  }
}

/** Gives up on `work` at the deadline, whether or not it heeds its signal. */
export async function withDeadline<T>(
  what: string,
  timeoutMs: number,
  outer: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const scope = new Scope(outer);
  const cancel = systemClock.after(timeoutMs, () =>
    scope.close(
      new FeedError('DEADLINE_EXCEEDED', `Could not lookup ${what}: no answer in ${timeoutMs} ms (timeoutMs)`),
    ),
  );
  try {
    throwIfCancelled(scope.signal);
    return await keepingAlive(unlessCancelled(work(scope.signal), scope.signal));
  } finally {
    cancel();
    scope.close();
  }
}

/** Loads an optional client library. `install` is its name with the version that runs on every Node that we do. */
export async function loadLibrary<T>(install: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (cause) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      `This resolver needs a client library that did not load (${messageOf(cause).split('\n')[0]}). Run: npm install ${install}`,
      { cause },
    );
  }
}
