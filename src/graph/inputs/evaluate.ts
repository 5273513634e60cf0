import { createRequire } from 'node:module';
import type * as EslintScope from 'eslint-scope';
import type * as ES from 'estree';
import { isRequire } from '../capture/capture-closure';
import { literalText } from '../capture/context';

const load = createRequire(__filename);

/** Stands for any `require` function. */
export const REQUIRE = Symbol('require');
/** In a pattern, any text. */
export const ANY = '*';

/** The values of the variables that some code takes from outside, as far as they are known. */
export type Bindings = ReadonlyMap<string, unknown>;

const GLOBALS: Bindings = new Map<string, unknown>([
  ...Object.entries({ process, globalThis, global: globalThis, require: REQUIRE }),
  ['__dirname', '.'],
]);
const INTEROP_HELPER = /^_+(importDefault|importStar|toESM|interopRequire\w+)$/;
/** Nodes that give their operand's value. */
const WRAPPER = /^(Chain|TSAs|TSSatisfies|TSNonNull)Expression$|^TSTypeAssertion$/;
const MOST_PATTERNS = 64;
/** A file that names itself imports nothing new. */
const OWN_FILE: string[] = [];

export const isProcessPart = (value: unknown): boolean =>
  value === process || value === process.env || value === process.argv;

/** The operands of which a node gives one as its own value. */
export function operandsOf(node: ES.Node): ES.Node[] {
  if (node.type === 'AwaitExpression') return [node.argument];
  if (WRAPPER.test(node.type)) return [(node as ES.ChainExpression).expression];
  if (node.type === 'SequenceExpression') return node.expressions.slice(-1);
  if (node.type === 'LogicalExpression') return [node.left, node.right];
  if (node.type === 'ConditionalExpression') return [node.consequent, node.alternate];
  return node.type === 'CallExpression' && INTEROP_HELPER.test(calleeOf(node)) ? node.arguments.slice(0, 1) : [];
}

export function keyOf(node: ES.MemberExpression | ES.Property): string | undefined {
  const key = node.type === 'Property' ? node.key : node.property;
  if (!node.computed && key.type === 'Identifier') return key.name;
  return key.type === 'Literal' ? String(key.value) : literalText(key);
}

/** The last name in `f()`, `object.f()` or `(0, module.f)()`. */
export function calleeOf({ callee }: ES.CallExpression): string {
  const target = callee.type === 'SequenceExpression' ? (callee.expressions.at(-1) as ES.Node) : callee;
  if (target.type === 'MemberExpression') return keyOf(target) ?? '';
  return target.type === 'Identifier' ? target.name : '';
}

export function memberOf(holder: unknown, key: string | undefined): unknown {
  if (holder === process && key === 'default') return process;
  if (holder === process) return key === 'env' || key === 'argv' ? process[key] : undefined;
  if (holder === globalThis) return key === 'process' ? process : undefined;
  if (key === undefined || typeof holder !== 'object' || holder === null || isProcessPart(holder)) return undefined;
  try {
    // Not the getter of a class, which may do anything.
    return Object.hasOwn(holder, key) ? Reflect.get(holder, key) : undefined;
  } catch {
    return undefined;
  }
}

const moduleNamed = (specifier: ES.Node | undefined): unknown =>
  /^(node:)?process$/.test(literalText(specifier) ?? '') ? process : undefined;

/** In a pattern, what callers pass for one parameter of the function with this name. */
export const parameterMark = (name: string, position: number): string => `\0${position} ${name}\0`;

function product(parts: string[][], separator = ''): string[] {
  const join = (heads: string[], tails: string[]): string[] =>
    heads.length * tails.length > MOST_PATTERNS
      ? [ANY]
      : heads.flatMap((head) => tails.map((tail) => head + separator + tail));
  return parts.length === 0 ? [ANY] : parts.reduce(join);
}

/** Works out what expressions give, without running them: parts of `process`, and patterns for strings. */
export class Evaluator {
  readonly #references = new Map<ES.Node, EslintScope.Reference>();
  readonly #values = new Map<ES.Node, unknown>();
  readonly #patterns = new Map<ES.Node, string[]>();

  constructor(
    program: ES.Program,
    private readonly parents: Map<ES.Node, ES.Node>,
    private readonly bindings: Bindings,
  ) {
    const options = { ecmaVersion: 2022, sourceType: 'module', ignoreEval: true, fallback: 'iteration' } as const;
    for (const { references } of (load('eslint-scope') as typeof EslintScope).analyze(program, options).scopes)
      for (const reference of references)
        if (reference.isRead()) this.#references.set(reference.identifier as ES.Node, reference);
  }

  /** Undefined where it is not known. */
  valueOf(node: ES.Node): unknown {
    // Set first, as variables can be defined by each other.
    if (!this.#values.has(node)) this.#values.set(node, undefined).set(node, this.#evaluate(node));
    return this.#values.get(node);
  }

  /** Patterns of which the string that a node gives matches one. */
  patternsOf(node: ES.Node): string[] {
    if (!this.#patterns.has(node)) this.#patterns.set(node, [ANY]).set(node, this.#describe(node));
    return this.#patterns.get(node) as string[];
  }

  #evaluate(node: ES.Node): unknown {
    const operands = operandsOf(node).map((operand) => this.valueOf(operand));
    if (operands.length > 0) return operands.length === 1 ? operands[0] : operands.find(isProcessPart);
    switch (node.type) {
      case 'Identifier':
        return this.#variableValue(node);
      case 'MemberExpression':
        return memberOf(this.valueOf(node.object), keyOf(node));
      case 'ImportExpression':
        return moduleNamed(node.source);
      case 'CallExpression':
        if (calleeOf(node) === 'createRequire') return REQUIRE;
        return this.valueOf(node.callee) === REQUIRE ? moduleNamed(node.arguments[0]) : undefined;
      default:
        return undefined;
    }
  }

  #variableValue(identifier: ES.Identifier): unknown {
    const reference = this.#references.get(identifier);
    if (!reference) return undefined;
    const definition = reference.resolved?.defs.at(0);
    if (!definition || identifier.name === '__dirname') {
      const value = (this.bindings.has(identifier.name) ? this.bindings : GLOBALS).get(identifier.name);
      return isRequire(value) ? REQUIRE : value;
    }
    if (definition.type === 'ImportBinding') {
      const module = moduleNamed(definition.parent.source);
      const { imported } = definition.node as Partial<ES.ImportSpecifier>;
      return imported?.type === 'Identifier' ? memberOf(module, imported.name) : module;
    }
    const value = this.#assignedTo(definition.name);
    return typeof value === 'string' && !this.#isConstant(reference) ? undefined : value;
  }

  /** What a declaration gives a variable or a pattern. */
  #assignedTo(target: ES.Node): unknown {
    const parent = this.parents.get(target);
    if (parent?.type === 'VariableDeclarator') return parent.init ? this.valueOf(parent.init) : undefined;
    if (parent?.type === 'AssignmentPattern') return this.#assignedTo(parent);
    if (parent?.type !== 'Property') return undefined;
    return memberOf(this.#assignedTo(this.parents.get(parent) as ES.Node), keyOf(parent));
  }

  #isConstant({ resolved }: EslintScope.Reference): boolean {
    return resolved?.references.every((reference) => !reference.isWrite() || reference.init === true) ?? false;
  }

  #describe(node: ES.Node): string[] {
    const value = this.valueOf(node);
    if (typeof value === 'string') return [value];
    const operands = operandsOf(node);
    if (operands.length > 0) return operands.flatMap((operand) => this.patternsOf(operand));
    const all = (nodes: ES.Node[]): string[][] => nodes.map((part) => this.patternsOf(part));
    switch (node.type) {
      case 'Literal':
        return [String(node.value)];
      case 'TemplateLiteral': {
        const gaps = all(node.expressions);
        return product(node.quasis.flatMap(({ value: { cooked } }, at) => [[cooked ?? ''], gaps.at(at) ?? ['']]));
      }
      case 'BinaryExpression':
        return node.operator === '+' ? product(all([node.left, node.right])) : [ANY];
      case 'Identifier':
        return node.name === '__filename' ? OWN_FILE : this.#variablePatterns(node);
      // The rest are the ways to name a file beside the code's own.
      case 'CallExpression':
        if (/^(fileURLToPath|pathToFileURL)$/.test(calleeOf(node))) return product(all(node.arguments.slice(0, 1)));
        if (/^(join|resolve)$/.test(calleeOf(node))) {
          const paths = product(all(node.arguments), '/');
          return paths.every((path) => path.startsWith('./')) ? paths : [ANY];
        }
        return [ANY];
      case 'NewExpression':
        return calleeOf(node) === 'URL' && isImportMeta(node.arguments.at(1), 'url')
          ? product([['./'], this.patternsOf(node.arguments[0])])
          : [ANY];
      case 'MemberExpression':
        if (keyOf(node) === 'href') return this.patternsOf(node.object);
        if (isImportMeta(node, 'url') || isImportMeta(node, 'filename')) return OWN_FILE;
        return [isImportMeta(node, 'dirname') ? '.' : ANY];
      default:
        return [ANY];
    }
  }

  #variablePatterns(identifier: ES.Identifier): string[] {
    const reference = this.#references.get(identifier);
    const definition = reference?.resolved?.defs.at(0);
    if (!reference || !definition || !this.#isConstant(reference)) return [ANY];
    const parent = this.parents.get(definition.name);
    if (parent?.type === 'VariableDeclarator') return parent.init ? this.patternsOf(parent.init) : [ANY];
    if (definition.type !== 'Parameter') return [ANY];
    const position = definition.node.params.indexOf(definition.name);
    return [position < 0 ? ANY : parameterMark(this.#nameOf(definition.node), position)];
  }

  /** Empty for the code's outermost function, whose name only its caller knows. */
  #nameOf(fn: ES.Function): string {
    const holder = this.parents.get(fn);
    if (holder?.type === 'ExpressionStatement') return '';
    const id = holder?.type === 'VariableDeclarator' ? holder.id : (fn as Partial<ES.FunctionDeclaration>).id;
    return id?.type === 'Identifier' ? id.name : '(anonymous)';
  }
}

function isImportMeta(node: ES.Node | undefined, key: string): boolean {
  return node?.type === 'MemberExpression' && node.object.type === 'MetaProperty' && keyOf(node) === key;
}
