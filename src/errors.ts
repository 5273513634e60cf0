/** gRPC's status names, in the order of their numbers. */
export const STATUS_NAMES = [
  'OK',
  'CANCELLED',
  'UNKNOWN',
  'INVALID_ARGUMENT',
  'DEADLINE_EXCEEDED',
  'NOT_FOUND',
  'ALREADY_EXISTS',
  'PERMISSION_DENIED',
  'RESOURCE_EXHAUSTED',
  'FAILED_PRECONDITION',
  'ABORTED',
  'OUT_OF_RANGE',
  'UNIMPLEMENTED',
  'INTERNAL',
  'UNAVAILABLE',
  'DATA_LOSS',
  'UNAUTHENTICATED',
] as const;

export type ErrorCode = Exclude<(typeof STATUS_NAMES)[number], 'OK'>;

/** A web URL may hold a password or a signature, so messages and logs name it without its user and its query. */
export function withoutSecrets(text: string): string {
  return text.replace(/\b(https?:\/\/)(?:[^\s/?]*@)?([^\s?"]*)(?:\?[^\s"]*[^\s".,:;)])?/g, '$1$2');
}

/** Every failure that tensorfeed reports. */
export class FeedError extends Error {
  override readonly name = 'FeedError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: { cause?: unknown },
  ) {
    super(withoutSecrets(message), options);
  }
}

export function codeOfStatus(status: number): ErrorCode {
  const name = STATUS_NAMES.at(status) ?? 'UNKNOWN';
  return name === 'OK' ? 'UNKNOWN' : name;
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof FeedError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  if (error instanceof Error) return error.message;
  return typeof error === 'string' ? error : describe(error);
}

export function toFeedError(error: unknown, code: ErrorCode = 'INTERNAL'): FeedError {
  return error instanceof FeedError ? error : new FeedError(code, messageOf(error), { cause: error });
}

/** A short account of any value, for an error message. */
export function describe(value: unknown): string {
  if (typeof value === 'string') {
    return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
  }
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'function') return 'a function';
  if (Array.isArray(value)) return `an array of length ${value.length}`;
  if (typeof value !== 'object' || value === null) return String(value);
  const kind = (value.constructor as { name?: string } | undefined)?.name ?? 'Object';
  if (kind !== 'Object') return `an instance of ${kind}`;
  const keys = Object.keys(value);
  return keys.length === 0 ? 'an empty object' : `an object with keys ${keys.slice(0, 8).join(', ')}`;
}

/** The one shape of message for a wrong argument. */
export function invalid(expected: string, subject: string, received: unknown): FeedError {
  return new FeedError('INVALID_ARGUMENT', `Expected ${expected} for ${subject}, received ${describe(received)}`);
}

export function refuse(message: string): never {
  throw new FeedError('INVALID_ARGUMENT', message);
}
