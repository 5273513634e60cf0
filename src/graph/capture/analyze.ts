import { createRequire } from 'node:module';
import type * as EslintScope from 'eslint-scope';
import type * as ES from 'estree';
import { findContextUse, literalText, type Obstacle, OBSTACLES } from './context';
import { parseFunction } from './parse';

const load = createRequire(__filename);

/** How much of a value the code can see: all of it, or only some members, as in `config.image.size`. */
export interface Usage {
  whole: boolean;
  members: Map<string, Usage>;
}

export const WHOLE: Usage = { whole: true, members: new Map() };

export interface FreeVariable {
  name: string;
  usage: Usage;
  /** The code tests it with `typeof`, so it need not exist. */
  optional: boolean;
  /** False where the code only counts or stores in it, as with `calls++;`. */
  isRead: boolean;
  /** Set when every use is a call with one literal string, as with `require('node:fs')`. */
  literalCalls: string[] | undefined;
}

export interface Analysis {
  source: string;
  strict: boolean;
  isClass: boolean;
  isArrow: boolean;
  variables: FreeVariable[];
  imports: string[];
  /** The constructs that cannot travel. */
  obstacles: Obstacle[];
  /** An outer variable that the code assigns to. */
  assigned: string | undefined;
}

type Parents = Map<ES.Node, ES.Node>;

const CACHE_SIZE = 512;
const cache = new Map<string, Analysis>();

/** What a function's text needs from outside itself. Throws a SyntaxError. */
export function analyze(text: string, preferStrict: boolean): Analysis {
  const key = `${String(preferStrict)}:${text}`;
  const analysis = cache.get(key) ?? analyzeAfresh(text, preferStrict);
  cache.delete(key);
  cache.set(key, analysis);
  if (cache.size > CACHE_SIZE) cache.delete(cache.keys().next().value as string);
  return analysis;
}

function analyzeAfresh(text: string, preferStrict: boolean): Analysis {
  const { source, strict, program, root } = parseFunction(text, preferStrict);
  const context = findContextUse(root);
  const scopes = (load('eslint-scope') as typeof EslintScope).analyze(program, { ecmaVersion: 2022, ignoreEval: true });
  const variables = new Map<string, FreeVariable>();
  let assigned: string | undefined;

  for (const reference of scopes.globalScope?.through ?? []) {
    const identifier = reference.identifier as ES.Identifier;
    const { name } = identifier;
    const variable = variables.get(name) ?? { name, usage: unused(), optional: false, isRead: false, literalCalls: [] };
    variables.set(name, variable);
    noteUse(variable, identifier, context.parents);
    variable.isRead ||= !reference.isWrite() || !isOnlyUpdated(identifier, context.parents);
    assigned ??= reference.isWrite() ? name : assignedExport(identifier, context.parents);
  }
  return {
    source,
    strict,
    isClass: root.type === 'ClassExpression',
    isArrow: root.type === 'ArrowFunctionExpression',
    variables: [...variables.values()],
    imports: context.imports,
    obstacles: [...context.obstacles, ...(variables.has('arguments') ? [OBSTACLES.arguments] : [])],
    assigned,
  };
}

function unused(): Usage {
  return { whole: false, members: new Map() };
}

function noteUse(variable: FreeVariable, identifier: ES.Identifier, parents: Parents): void {
  const parent = parents.get(identifier);
  if (parent?.type === 'UnaryExpression' && parent.operator === 'typeof') variable.optional = true;

  const called = parent?.type === 'CallExpression' && parent.callee === identifier && parent.arguments.length === 1;
  const literal = called ? literalText(parent.arguments[0]) : undefined;
  if (literal === undefined) variable.literalCalls = undefined;
  else variable.literalCalls?.push(literal);

  let usage = variable.usage;
  let access = staticAccess(identifier, parents);
  while (access && !isWritten(access.node, parents)) {
    const member = usage.members.get(access.key) ?? unused();
    usage.members.set(access.key, member);
    usage = member;
    access = staticAccess(access.node, parents);
  }
  usage.whole = true;
}

/** The `.key` or `['key']` that is applied to a node, if any. */
function staticAccess(object: ES.Node, parents: Parents): { node: ES.Node; key: string } | undefined {
  const node = parents.get(object);
  if (node?.type !== 'MemberExpression' || node.object !== object) return undefined;
  const key = !node.computed && node.property.type === 'Identifier' ? node.property.name : literalText(node.property);
  return key === undefined ? undefined : { node, key };
}

function isWritten(node: ES.Node, parents: Parents): boolean {
  const parent = parents.get(node);
  switch (parent?.type) {
    case 'AssignmentExpression':
    case 'AssignmentPattern':
    case 'ForInStatement':
    case 'ForOfStatement':
      return parent.left === node;
    case 'UpdateExpression':
    case 'ArrayPattern':
    case 'RestElement':
      return true;
    case 'UnaryExpression':
      return parent.operator === 'delete';
    case 'Property':
      return parent.value === node && parents.get(parent)?.type === 'ObjectPattern';
    default:
      return false;
  }
}

/** Whether an assignment to it is one whose outcome the code does not look at. */
function isOnlyUpdated(identifier: ES.Identifier, parents: Parents): boolean {
  const update = parents.get(identifier) as ES.Node;
  const isPlain =
    update.type === 'AssignmentExpression' ? /^[-+]?=$/.test(update.operator) : update.type === 'UpdateExpression';
  const holder = parents.get(update);
  if (holder?.type === 'SequenceExpression') return isPlain && holder.expressions.at(-1) !== update;
  return isPlain && holder?.type === 'ExpressionStatement';
}

/** tsc compiles an assignment to `export let count` into one to `exports.count`. */
function assignedExport(identifier: ES.Identifier, parents: Parents): string | undefined {
  const access = identifier.name === 'exports' ? staticAccess(identifier, parents) : undefined;
  return access && isWritten(access.node, parents) ? access.key : undefined;
}
