import { type ErrorCode, FeedError, messageOf, toFeedError, withoutSecrets } from '../errors';

/** A FeedError as plain data, to cross a thread, a process or the network. */
export interface ErrorData {
  code: ErrorCode;
  message: string;
  cause?: { name: string; message: string; stack: string };
}

export function toErrorData(failure: unknown): ErrorData {
  const { code, message, cause } = toFeedError(failure);
  if (cause === undefined) return { code, message };
  const { name, stack } = cause instanceof Error ? cause : { name: 'Error', stack: '' };
  return {
    code,
    message,
    cause: { name, message: withoutSecrets(messageOf(cause)), stack: withoutSecrets(stack ?? '') },
  };
}

let translateStack = (stack: string): string => stack;

/** Lets the code that sends functions away put their places in this program into the stacks that come back. */
export function translateStacksWith(translate: (stack: string) => string): void {
  translateStack = translate;
}

/** `place` says where it happened, as in "on worker 127.0.0.1:5051". */
export function fromErrorData({ code, message, cause }: ErrorData, place?: string): FeedError {
  const text = place === undefined ? message : `${message} (${place})`;
  if (!cause) return new FeedError(code, text);
  const stack = translateStack(cause.stack);
  const error = new FeedError(code, text, { cause: Object.assign(new Error(cause.message), cause, { stack }) });
  // Many loggers print the stack alone, and the frames that matter are the far side's.
  if (stack !== '') error.stack = `FeedError: ${text}\n${stack.slice(stack.indexOf('\n    at ') + 1)}`;
  return error;
}
