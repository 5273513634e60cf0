import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { snapshot } from '../element/snapshot';
import type { Element } from '../element/types';
import { describe, FeedError, messageOf } from '../errors';
import { aName, isPlainObject } from '../util/checks';
import { allowsInlineCode, confined, hasDataRoot, isAllowed, outsideDataRoot } from '../util/confinement';
import { untraced } from '../util/files/trace';
import { pathOfUrl } from './file-url';
import type { ModuleReference } from './function-types';
import { noticingData } from './modules/data-reads';
import { changedFile, checkVersions, ImportGraph } from './modules/import-graph';
import { checkUnchanged, currentUrl } from './modules/reload';
import { TYPESCRIPT_FILE } from './modules/source-file';

declare const RESULT: unique symbol;

/** A function that each worker imports for itself, and that returns `Result`. It is plain data, so it can be captured. */
export interface ModuleExport<Result = unknown> {
  /** @internal */
  readonly tensorfeedModule: ModuleReference;
  readonly [RESULT]: Result;
}

export function isModuleExport(value: unknown): value is ModuleExport {
  return isPlainObject(value) && isPlainObject(value.tensorfeedModule);
}

const loader = (): NodeJS.Require => createRequire(join(process.cwd(), 'index.js'));

/** Empty for a package, and for a file that is not on this machine. */
function digestOf(specifier: string): string {
  try {
    if (!isAbsolute(specifier)) return '';
    return createHash('sha256')
      .update(readFileSync(loader().resolve(specifier)))
      .digest('hex')
      .slice(0, 16);
  } catch {
    return '';
  }
}

function callerFolder(): string {
  const { prepareStackTrace, stackTraceLimit } = Error as { prepareStackTrace?: unknown; stackTraceLimit: number };
  const trace: { stack?: NodeJS.CallSite[] } = {};
  try {
    Object.assign(Error, { prepareStackTrace: (_: Error, sites: NodeJS.CallSite[]) => sites, stackTraceLimit: 1 });
    Error.captureStackTrace(trace, fromModule);
    const file = trace.stack?.at(0)?.getFileName() ?? '';
    if (file.startsWith('file:')) return dirname(fileURLToPath(file));
    return isAbsolute(file) ? dirname(file) : process.cwd();
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/**
 * Names a module's export as the function of an operator, which calls it as `fn(element, context, ...args)`.
 * A relative specifier starts from the calling file. Workers must see the file at the same path, or have the package.
 */
export function fromModule<Result = Element>(
  specifier: string | URL,
  exportName: string,
  ...args: unknown[]
): ModuleExport<Result> {
  let target = aName(specifier instanceof URL ? specifier.href : specifier, 'the specifier of fromModule()');
  if (target.startsWith('file:')) target = resolve(pathOfUrl(target, 'the specifier of fromModule()'));
  else if (/^\.\.?\//.test(target)) target = resolve(callerFolder(), target);
  // TypeScript has its users write ./name.js for ./name.ts.
  const source = target.replace(/(?<=\.[cm]?)js$/, 'ts');
  if (isAbsolute(target) && !existsSync(target) && existsSync(source)) target = source;
  const reference = {
    specifier: target,
    exportName: aName(exportName, 'the export name of fromModule()'),
    args: args.map(snapshot),
    digest: digestOf(target),
  };
  importsOf(reference);
  // The brand exists only in the types.
  return { tensorfeedModule: reference } as ModuleExport<Result>;
}

function locate(specifier: string): string {
  try {
    const path = loader().resolve(specifier);
    return isAbsolute(path) ? pathToFileURL(path).href : path;
  } catch {
    // A package that only `import` can load, or a missing file, of which `import` gives the better account.
    return isAbsolute(specifier) ? pathToFileURL(specifier).href : specifier;
  }
}

/** Under a data root a module must be a file there. Where code is limited, it must be installed, and not Node's own. */
function checkSpecifier(specifier: string): void {
  // A URL, such as data:, can carry code of its own.
  if (!allowsInlineCode() && (isBuiltin(specifier) || URL.canParse(specifier))) {
    throw new FeedError(
      'PERMISSION_DENIED',
      `This server imports only files and packages, as its allowCode (--allow-code) is 'modules', and ${describe(specifier)} is neither`,
    );
  }
  if (!hasDataRoot() || isBuiltin(specifier)) return;
  if (isAbsolute(specifier)) confined(specifier);
  const url = locate(specifier);
  if (!url.startsWith('file:') || !isAllowed(fileURLToPath(url))) throw outsideDataRoot(specifier);
}

const importsByReference = new WeakMap<ModuleReference, ImportGraph>();

/** A module and its imports, as they were when this thread first met the reference. */
export function importsOf(reference: ModuleReference): ImportGraph {
  checkSpecifier(reference.specifier);
  const graph = importsByReference.get(reference) ?? untraced(() => new ImportGraph(reference.specifier));
  importsByReference.set(reference, graph);
  return graph;
}

/** For a module that the dataset's author did not have, so that an edit to it makes no other graph. */
export function checkUnedited(reference: ModuleReference): void {
  untraced(() => checkUnchanged(importsOf(reference), new ImportGraph(reference.specifier)));
}

function urlOf(reference: ModuleReference): string {
  const { specifier, digest } = reference;
  const expected = importsOf(reference).versions;
  const found = digestOf(specifier);
  if (digest !== '' && found !== '' && found !== digest) throw changedFile(specifier);
  const graph = new ImportGraph(specifier);
  checkVersions(expected, graph);
  return currentUrl(locate(specifier), graph);
}

export const lacksLoader = (error: unknown): boolean =>
  (error as NodeJS.ErrnoException | undefined)?.code === 'ERR_UNKNOWN_FILE_EXTENSION';

/** Newer versions of Node strip types themselves, but know no enums, and no ./name.js for ./name.ts. */
const exceedsStripping = (url: string, error: unknown): boolean =>
  TYPESCRIPT_FILE.test(url.split('?')[0]) &&
  /MODULE_NOT_FOUND|UNSUPPORTED_TYPESCRIPT_SYNTAX/.test(String((error as NodeJS.ErrnoException | undefined)?.code));

/** tsx's flags take effect only on a process's main thread, so elsewhere it is called by hand. */
async function importModule(url: string): Promise<unknown> {
  try {
    return await import(url);
  } catch (error) {
    if (!lacksLoader(error) && !exceedsStripping(url, error)) throw error;
    let tsx: { require(path: string, from: string): unknown };
    try {
      tsx = createRequire(url)('tsx/cjs/api') as typeof tsx;
    } catch {
      throw error;
    }
    return { default: tsx.require(fileURLToPath(url), url) };
  }
}

async function findExport(reference: ModuleReference): Promise<(...args: unknown[]) => unknown> {
  const { specifier, exportName } = reference;
  const url = urlOf(reference);
  let module: Record<string, unknown>;
  try {
    module = (await noticingData(importsOf(reference), () => importModule(url))) as Record<string, unknown>;
  } catch (cause) {
    const fix = lacksLoader(cause)
      ? 'Compile it to JavaScript, or install tsx in its project'
      : 'Every worker needs the module at that path, or the package installed';
    throw new FeedError('FAILED_PRECONDITION', `Could not import ${specifier}: ${messageOf(cause)}. ${fix}`, { cause });
  }
  // What a CommonJS module exports is its default export.
  const exported = { ...(module.default as object | undefined), ...module } as Record<string, unknown>;
  const found = [exported[exportName], (module.default as typeof exported | undefined)?.[exportName]].find(
    (value) => typeof value === 'function',
  );
  // What every function inherits is no export, and its constructor would compile text.
  if (found && (Object.hasOwn(exported, exportName) || !(exportName in Function)))
    return found as (...args: unknown[]) => unknown;
  const names = Object.keys(exported).filter((name) => typeof exported[name] === 'function');
  throw new FeedError(
    'NOT_FOUND',
    `${specifier} exports no function named "${exportName}". It exports: ${names.join(', ') || 'none'}`,
  );
}

export function importExport(reference: ModuleReference): Promise<(...args: unknown[]) => unknown> {
  // A cache knows the code by its contents, and a fresh checkout has other stamps.
  return untraced(() => findExport(reference));
}
