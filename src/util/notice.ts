import { writeSync } from 'node:fs';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';
import { withoutSecrets } from '../errors';
import { printable } from './text';

export const LOG_FORMATS = ['text', 'json'] as const;
export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;
type LogLevel = (typeof LOG_LEVELS)[number];

export interface LogSettings {
  format: (typeof LOG_FORMATS)[number];
  level: LogLevel;
}

type Fields = Record<string, string | number | undefined>;

const DEFAULT_SETTINGS: LogSettings = { format: 'text', level: 'info' };
const SETTINGS_KEY = 'tensorfeed.log';
const settings = (): LogSettings | undefined => getEnvironmentData(SETTINGS_KEY) as LogSettings | undefined;

/** For this thread, and those that it starts from now on. */
export function configureLog(chosen: LogSettings): void {
  setEnvironmentData(SETTINGS_KEY, chosen);
}

function toStandardError(text: string): void {
  try {
    writeSync(2, text);
  } catch {
    // A closed or full standard error is no reason to stop reading.
  }
}

/** Whether a person reads the log, and wants more than its warnings. */
export function logsInfoAsText(): boolean {
  const { format, level } = settings() ?? DEFAULT_SETTINGS;
  return format === 'text' && LOG_LEVELS.indexOf(level) <= LOG_LEVELS.indexOf('info');
}

let hasStatusLine = false;

/** Replaces a terminal's last line, which the next notice erases, as does ''. */
export function drawStatusLine(text: string): void {
  if (hasStatusLine || text !== '') toStandardError(`\r\x1b[K${text}`);
  hasStatusLine = text !== '';
}

function write(level: LogLevel, text: string, fields?: Fields): void {
  const message = withoutSecrets(text);
  const { format, level: least } = settings() ?? DEFAULT_SETTINGS;
  if (LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(least)) return;
  // Later lines are indented, so that no name in a message can pass for a record of its own.
  const line =
    format === 'json'
      ? printable(JSON.stringify({ time: new Date().toISOString(), level, message, ...fields }))
      : `tensorfeed: ${message.split('\n').map(printable).join('\n  ')}`;
  drawStatusLine('');
  toStandardError(`${line}\n`);
}

/** Tells the user something now: a trainer that holds the event loop would hold back an asynchronous write. */
export function notice(message: string, level: LogLevel = 'warn'): void {
  write(level, message);
}

/** Records what happens in the ordinary course of things. A server inside someone's program keeps this to itself. */
export function logEvent(level: LogLevel, event: string, message: string, fields?: Fields): void {
  if (settings()) write(level, message, { event, ...fields });
}
