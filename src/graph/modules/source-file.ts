import { createHash } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import type * as Babel from '@babel/parser';
import type * as ES from 'estree';
import { type CodeReads, readsOf } from '../inputs/code-reads';

const load = createRequire(__filename);

export const CODE_FILE = /\.([cm]?[jt]s|[jt]sx)$/;
export const TYPESCRIPT_FILE = /\.([cm]?ts|tsx)$/;
/** Any use of `Math` but that of another member by name. */
export const MATH_RANDOM = /\bMath\b(?!\s*\.\s*(?!random\b)\w)/;
/** File systems keep time in steps, and a second edit within one would leave the same stamp. */
const SETTLING_MS = 2000;

/** A file that a module loads, as it was when it was read. */
export interface SourceFile {
  path: string;
  digest: string;
  changedAt: number;
  /** Whether it has `import` or `export` declarations. */
  isModule: boolean;
  mayDraw?: boolean;
  /** Undefined for data, and for code that imports and reads nothing. */
  reads?: CodeReads;
  /** Why it could not be parsed. */
  fault?: string;
}

const known = new Map<string, { stamp: string; file: SourceFile }>();

function parse(path: string, text: string): Pick<SourceFile, 'isModule' | 'reads' | 'fault'> {
  // Loading the parser takes longer than most modules do.
  if (!/\b(import|require|process|fromModule)\b|\bfrom\s*['"]/.test(text)) return { isModule: /\bexport\b/.test(text) };
  const plugins: Babel.ParserPlugin[] = [
    ['estree', { classFeatures: true }],
    'decorators-legacy',
    'deprecatedImportAssert',
  ];
  if (TYPESCRIPT_FILE.test(path)) plugins.push('typescript');
  if (path.endsWith('x')) plugins.push('jsx');
  try {
    const { program } = (load('@babel/parser') as typeof Babel).parse(text, {
      sourceType: 'unambiguous',
      plugins,
      ranges: true,
      attachComment: false,
      createImportExpressions: true,
      allowReturnOutsideFunction: true,
      errorRecovery: true,
    });
    return { isModule: program.sourceType === 'module', reads: readsOf(program as unknown as ES.Program) };
  } catch (error) {
    return { isModule: false, fault: String(error) };
  }
}

export function readSourceFile(path: string): SourceFile {
  const { size, ino, mtimeMs, ctimeMs } = statSync(path);
  const stamp = Date.now() - ctimeMs < SETTLING_MS ? '' : [size, ino, mtimeMs, ctimeMs].join();
  const before = known.get(path);
  if (stamp !== '' && before?.stamp === stamp) return before.file;

  const bytes = readFileSync(path);
  const digest = createHash('sha256').update(bytes).digest('hex').slice(0, 16);
  let file: SourceFile = { path, digest, changedAt: ctimeMs, isModule: false };
  if (before?.file.digest === digest) file = { ...before.file, changedAt: ctimeMs };
  else if (CODE_FILE.test(path)) {
    const text = bytes.toString();
    file = { ...file, ...parse(path, text), mayDraw: MATH_RANDOM.test(text) };
  }
  known.set(path, { stamp, file });
  return file;
}
