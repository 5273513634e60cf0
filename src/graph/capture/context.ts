import type * as ES from 'estree';
import { childrenOf } from './parse';

/** As a message names them. */
export const OBSTACLES = {
  this: '`this`',
  super: '`super`',
  arguments: 'the `arguments` of an outer function',
  importMeta: '`import.meta`',
  computedImport: '`import()` of a computed specifier',
  with: 'a `with` statement',
  eval: '`eval`',
} as const;

export type Obstacle = (typeof OBSTACLES)[keyof typeof OBSTACLES];

export interface ContextUse {
  /** The constructs that only mean something where the function was written, in order. */
  obstacles: Set<Obstacle>;
  /** The specifiers of its `import()` calls. */
  imports: string[];
  parents: Map<ES.Node, ES.Node>;
}

/** tsc and esbuild lower async functions to `helper(this, ..., function* () {})`, whether or not `this` is used. */
const LOWERING_HELPERS = new Set(['__awaiter', '__generator', '__asyncGenerator', '__async']);

/** Finds what a function takes from its surroundings other than through variables. */
export function findContextUse(root: ES.Node): ContextUse {
  const found: ContextUse = { obstacles: new Set(), imports: [], parents: new Map() };
  const forwarded = new Set<ES.Node>();

  // `outer` says whether `this` at a node is still that of the root.
  const visit = (node: ES.Node, outer: boolean): void => {
    const obstacle = obstacleAt(node, outer && !forwarded.has(node));
    if (obstacle) found.obstacles.add(obstacle);
    if (node.type === 'ImportExpression') {
      const specifier = literalText(node.source);
      if (specifier === undefined) found.obstacles.add(OBSTACLES.computedImport);
      else found.imports.push(specifier);
    }
    if (isLoweredCall(node)) for (const argument of node.arguments) forwarded.add(argument);
    for (const child of childrenOf(node)) {
      found.parents.set(child, node);
      visit(child, outer && (forwarded.has(child) || !bindsThis(child, node)));
    }
  };
  visit(root, true);
  return found;
}

export function literalText(node: ES.Node | undefined): string | undefined {
  if (node?.type === 'Literal' && typeof node.value === 'string') return node.value;
  if (node?.type === 'TemplateLiteral' && node.expressions.length === 0)
    return node.quasis[0].value.cooked ?? undefined;
  return undefined;
}

function obstacleAt(node: ES.Node, outer: boolean): Obstacle | undefined {
  switch (node.type) {
    case 'ThisExpression':
      return outer ? OBSTACLES.this : undefined;
    case 'Super':
      return outer ? OBSTACLES.super : undefined;
    case 'MetaProperty':
      return node.meta.name === 'import' ? OBSTACLES.importMeta : undefined;
    case 'WithStatement':
      return OBSTACLES.with;
    case 'CallExpression':
      return node.callee.type === 'Identifier' && node.callee.name === 'eval' ? OBSTACLES.eval : undefined;
    default:
      return undefined;
  }
}

function bindsThis(node: ES.Node, parent: ES.Node): boolean {
  if (parent.type === 'PropertyDefinition') return node === parent.value;
  return node.type === 'FunctionExpression' || node.type === 'FunctionDeclaration' || node.type === 'StaticBlock';
}

function isLoweredCall(node: ES.Node): node is ES.CallExpression {
  if (node.type !== 'CallExpression' || node.arguments.at(0)?.type !== 'ThisExpression') return false;
  const name = node.callee.type === 'MemberExpression' ? node.callee.property : node.callee;
  return name.type === 'Identifier' && LOWERING_HELPERS.has(name.name);
}
