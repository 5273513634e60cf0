import { createRequire } from 'node:module';
import type * as Acorn from 'acorn';
import type * as ES from 'estree';

const load = createRequire(__filename);
const STRICT_PREFIX = "'use strict';";

export interface ParsedFunction {
  /** An expression that gives the function. */
  source: string;
  strict: boolean;
  program: ES.Program;
  root: ES.Node;
}

/**
 * Parses what `Function.prototype.toString` gave, rewriting it where it would not stand alone. Code that is only valid
 * in sloppy mode is parsed so, whatever `preferStrict` says. Throws a SyntaxError.
 */
export function parseFunction(text: string, preferStrict: boolean): ParsedFunction {
  if (preferStrict) {
    try {
      return withoutCounters(parseEitherForm(text, true));
    } catch {
      // The sloppy parse below reports the error, if there still is one.
    }
  }
  return withoutCounters(parseEitherForm(text, false));
}

export function childrenOf(node: ES.Node): ES.Node[] {
  return Object.values(node)
    .flat()
    .filter((value: unknown): value is ES.Node => typeof (value as Partial<ES.Node> | null)?.type === 'string');
}

function parseExpression(source: string, strict: boolean): ParsedFunction {
  const program = (load('acorn') as typeof Acorn).parse(`${strict ? STRICT_PREFIX : ''}(${source}\n)`, {
    ecmaVersion: 'latest',
    ranges: true,
    // These need a context that the function has left; accepting them here allows a better message later.
    allowImportExportEverywhere: true,
    allowSuperOutsideMethod: true,
    checkPrivateFields: false,
  }) as unknown as ES.Program;
  return { source, strict, program, root: (program.body.at(-1) as ES.ExpressionStatement).expression };
}

function rangeIn({ strict }: ParsedFunction, node: ES.Node): [start: number, end: number] {
  const shift = (strict ? STRICT_PREFIX.length : 0) + '('.length;
  const [start, end] = node.range as [number, number];
  return [start - shift, end - shift];
}

function parseEitherForm(text: string, strict: boolean): ParsedFunction {
  try {
    return parseExpression(text, strict);
  } catch (error) {
    const source = methodAsFunction(text, strict);
    if (source === undefined) throw error;
    return parseExpression(source, strict);
  }
}

/** Turns `async *name(x) {}` into `async function* (x) {}`. The key goes, as a computed one has variables of its own. */
function methodAsFunction(text: string, strict: boolean): string | undefined {
  let holder: ParsedFunction;
  try {
    holder = parseExpression(`{${text.replace(/^((?:async\s*)?\*?\s*)#/, '$1')}}`, strict);
  } catch {
    return undefined;
  }
  const method = ((holder.root as ES.ObjectExpression).properties[0] as ES.Property).value as ES.FunctionExpression;
  const keyword = `${method.async ? 'async ' : ''}function${method.generator ? '*' : ''}`;
  return `${keyword} ${holder.source.slice(...rangeIn(holder, method))}`;
}

const COUNTER = /^cov_[0-9a-z]+(\(\))?\.[sfb](\[\d+\])+\+\+$/;

/** Istanbul's counters are named after the file's absolute path, and would count for nobody on a worker. */
function withoutCounters(parsed: ParsedFunction): ParsedFunction {
  if (!parsed.source.includes('cov_')) return parsed;
  const counters: [number, number][] = [];
  const visit = (node: ES.Node): void => {
    const range = rangeIn(parsed, node);
    if (node.type === 'UpdateExpression' && COUNTER.test(parsed.source.slice(...range))) counters.push(range);
    else childrenOf(node).forEach(visit);
  };
  visit(parsed.root);
  let source = parsed.source;
  for (const [start, end] of counters.sort(([a], [b]) => b - a)) {
    source = `${source.slice(0, start)}0${source.slice(end)}`;
  }
  return parseExpression(source, parsed.strict);
}
