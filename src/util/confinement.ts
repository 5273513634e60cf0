import { lstatSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, sep } from 'node:path';
import { FeedError, invalid } from '../errors';
import { aName, type Check, listOf, oneOf } from './checks';
import { isUnder, isUrl } from './urls';

export const CODE_LEVELS = ['none', 'modules', 'inline'] as const;
type CodeLevel = (typeof CODE_LEVELS)[number];

/** What pipelines and sessions may do on a server. */
export interface ConfinementOptions {
  /** 'none' runs only built-ins, and 'modules' also fromModule() functions. Default: 'inline', any function. */
  allowCode?: CodeLevel;
  /** The folders and URL prefixes that hold every file, object, cache, model and module that a pipeline may name. Default: no limit. */
  dataRoot?: string | readonly string[];
}

const aFolder: Check<string> = (value, subject) => {
  const path = aName(value, subject);
  if (isUrl(path)) {
    if (/^\w+:\/\/[^/*?]+[^*?]*$/.test(path) && isUnder(path, path)) return path;
    throw invalid('the start of a URL, with a bucket or host and no wildcard or query,', subject, path);
  }
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw invalid('a folder that exists', subject, path);
  return realpathSync.native(path);
};

export const CONFINEMENT_CHECKS = {
  allowCode: oneOf(CODE_LEVELS),
  dataRoot: (value: unknown, subject: string) => listOf(aFolder)(Array.isArray(value) ? value : [value], subject),
};

let allowed: CodeLevel = 'inline';
let roots: readonly string[] | undefined;

/** Sets the limits for all that this thread runs. They are checked options. */
export function confineThread({ allowCode = 'inline', dataRoot }: ConfinementOptions): void {
  allowed = allowCode;
  roots = dataRoot === undefined ? undefined : [dataRoot].flat();
}

export const hasDataRoot = (): boolean => roots !== undefined;
export const dataRoots = (): readonly string[] | undefined => roots;
export const allowsInlineCode = (): boolean => allowed === 'inline';

export function checkCode(kind: 'modules' | 'inline', level = allowed): void {
  if (level === 'inline' || level === kind) return;
  const [what, fix] =
    level === 'none'
      ? ['function', 'A pipeline may use only the built-ins of ops']
      : ['inline function', 'Put the function in a module, and use fromModule()'];
  throw new FeedError(
    'PERMISSION_DENIED',
    `This server runs no ${what}, as its allowCode (--allow-code) is '${level}'. ${fix}`,
  );
}

/** Where a path leads, or would once its missing parts are made. Undefined if that cannot be told. */
function destinationOf(path: string): string | undefined {
  const missing: string[] = [];
  // Nothing is normalized first: the system takes "link/.." to the parent of the link's target.
  for (let part = isAbsolute(path) ? path : process.cwd() + sep + path; ; part = dirname(part)) {
    try {
      // A link to nowhere counts as present, and has no real path: writing through it would make its target.
      if (lstatSync(part, { throwIfNoEntry: false })) return join(realpathSync.native(part), ...missing);
    } catch {
      return undefined;
    }
    if (basename(part) === '..') return undefined;
    missing.unshift(basename(part));
  }
}

function within(path: string, folders: readonly string[]): string | undefined {
  if (isUrl(path)) return folders.some((root) => isUrl(root) && isUnder(path, root)) ? path : undefined;
  const real = destinationOf(path);
  const holds = (root: string): boolean => real === root || (real?.startsWith(join(root, sep)) ?? false);
  return folders.some(holds) ? real : undefined;
}

export const isAllowed = (path: string): boolean => !roots || within(path, roots) !== undefined;

/** The same whether or not the file exists. */
export function outsideDataRoot(path: string): FeedError {
  return new FeedError(
    'PERMISSION_DENIED',
    `${path} is not inside this server's dataRoot (--data-root), which is ${roots?.join(', ') ?? 'not set'}. ` +
      'Links and ".." count where they lead',
  );
}

/** Gives the path to use in place of this one, unless it leads out of the data root. */
export function confined(path: string): string {
  const real = roots ? within(path, roots) : path;
  if (real === undefined) throw outsideDataRoot(path);
  return real;
}
