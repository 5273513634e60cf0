import type * as ES from 'estree';
import { childrenOf } from '../capture/parse';
import {
  ANY,
  type Bindings,
  calleeOf,
  Evaluator,
  isProcessPart,
  keyOf,
  memberOf,
  operandsOf,
  parameterMark,
  REQUIRE,
} from './evaluate';

export interface Import {
  /** A specifier, in which `*` stands for a part that is computed. */
  pattern: string;
  line: number;
}

/** What the text of a function or a file shows that it takes from its process. */
export interface CodeReads {
  /** Patterns for the names of the environment variables that it reads. */
  variables: Set<string>;
  /** Whether it reads the command line's arguments. */
  argv: boolean;
  imports: Import[];
  /** Patterns for the arguments of its calls, by the marks of their parameters. */
  passed: Map<string, Set<string>>;
  /** Its strings and property names, one of which may be the name of a variable. */
  words: Set<string>;
}

/** A name that is passed further back than this is not followed. */
const FOLLOWED_PARAMETERS = 3;
const MARK = /\0[^\0]*\0/g;
/** Nodes that look at a value without reading from it or passing it on. */
const INSPECTING = /^(Unary|Binary|Logical|Conditional|Sequence)Expression$|^(If|Expression)Statement$|^TS/;

/** `name` is what other code calls the program by, if it is one function. Throws a RangeError if it nests too deeply. */
export function readsOf(program: ES.Program, bindings: Bindings = new Map(), name = ''): CodeReads {
  return new Reader(program, bindings, name).reads;
}

export const withoutMarks = (pattern: string): string => pattern.replace(MARK, ANY);

/** Puts in a pattern what `codes` pass for the parameter that it marks. */
export function fillMarks(pattern: string, codes: CodeReads[]): string[] {
  const mark = pattern.match(MARK)?.[0];
  if (mark === undefined) return [pattern];
  const passed = codes.flatMap((code) => [...(code.passed.get(mark) ?? [])]);
  return (passed.length > 0 ? passed : [ANY]).map((text) => withoutMarks(pattern.replace(mark, () => text)));
}

class Reader {
  readonly reads: CodeReads = { variables: new Set(), argv: false, imports: [], passed: new Map(), words: new Set() };
  readonly #parents = new Map<ES.Node, ES.Node>();
  readonly #evaluator: Evaluator;

  constructor(
    program: ES.Program,
    bindings: Bindings,
    private readonly name: string,
  ) {
    const nodes = new Set<ES.Node>([program]);
    for (const node of nodes) {
      for (const child of childrenOf(node)) {
        this.#parents.set(child, node);
        nodes.add(child);
      }
    }
    this.#evaluator = new Evaluator(program, this.#parents, bindings);
    for (const node of nodes) {
      const value = this.#evaluator.valueOf(node);
      if (isProcessPart(value)) this.#noteUse(node, value);
      this.#noteImport(node);
      if (node.type === 'CallExpression') this.#noteCall(node);
      if (node.type === 'Literal' && typeof node.value === 'string') this.reads.words.add(node.value);
      if (node.type === 'MemberExpression' || node.type === 'Property') this.reads.words.add(keyOf(node) ?? '');
    }
  }

  #noteImport(node: ES.Node): void {
    const { source, importKind, exportKind } = node as { source?: ES.Node; importKind?: string; exportKind?: string };
    let specifier = importKind === 'type' || exportKind === 'type' ? undefined : source;
    // TypeScript's `import x = require('x')`.
    if ((node.type as string) === 'TSExternalModuleReference') specifier = (node as ES.ChainExpression).expression;
    if (node.type === 'CallExpression') {
      const loads = this.#evaluator.valueOf(node.callee) === REQUIRE || calleeOf(node) === 'fromModule';
      if (loads) specifier = node.arguments.at(0);
    }
    if (!specifier) return;
    for (const pattern of this.#evaluator.patternsOf(specifier))
      this.reads.imports.push({ pattern: withoutMarks(pattern), line: node.loc?.start.line ?? 0 });
  }

  #noteCall(call: ES.CallExpression): void {
    const pass = (callee: string, position: number, patterns: string[]): void => {
      const mark = parameterMark(callee, position);
      const known = this.reads.passed.get(mark) ?? new Set();
      for (const pattern of patterns) known.add(withoutMarks(pattern));
      this.reads.passed.set(mark, known);
    };
    for (const [at, argument] of call.arguments.slice(0, FOLLOWED_PARAMETERS).entries()) {
      pass(calleeOf(call), at, this.#evaluator.patternsOf(argument));
      // A function that is passed on, as in `names.map(setting)`, may be called with anything.
      if (argument.type === 'Identifier') pass(argument.name, 0, [ANY]);
    }
  }

  /** `node` gives `process`, `process.env` or `process.argv`. */
  #noteUse(node: ES.Node, value: unknown): void {
    const parent = this.#parents.get(node) as ES.Node;
    if (operandsOf(parent).includes(node)) return;
    if (parent.type === 'MemberExpression' && parent.object === node) {
      const user = this.#parents.get(parent);
      const isWritten =
        (user?.type === 'AssignmentExpression' && user.left === parent && user.operator === '=') ||
        (user?.type === 'UnaryExpression' && user.operator === 'delete');
      if (keyOf(parent) === 'hasOwnProperty') this.#noteWhole(value);
      else if (!isWritten) this.#noteMember(value, parent);
    } else if (parent.type === 'BinaryExpression' && parent.operator === 'in') {
      if (value === process.env) this.#noteVariables(this.#evaluator.patternsOf(parent.left));
    } else if (parent.type === 'VariableDeclarator') {
      const declaration = this.#parents.get(parent) as ES.Node;
      if (this.#parents.get(declaration)?.type === 'ExportNamedDeclaration' && parent.id.type === 'Identifier')
        this.#noteWhole(value);
      else this.#noteDeclared(parent.id, value);
    } else if (!INSPECTING.test(parent.type)) this.#noteWhole(value);
  }

  #noteDeclared(target: ES.Node, value: unknown): void {
    // The evaluator follows a variable to its uses.
    if (target.type === 'Identifier' || !isProcessPart(value)) return;
    if (target.type === 'AssignmentPattern') this.#noteDeclared(target.left, value);
    else if (target.type !== 'ObjectPattern') this.#noteWhole(value);
    else {
      for (const property of target.properties) {
        if (property.type === 'RestElement') this.#noteWhole(value);
        else {
          this.#noteMember(value, property);
          this.#noteDeclared(property.value, memberOf(value, keyOf(property)));
        }
      }
    }
  }

  #noteMember(holder: unknown, access: ES.MemberExpression | ES.Property): void {
    const key = keyOf(access);
    const keyNode = access.type === 'Property' ? access.key : access.property;
    if (holder === process.env) this.#noteVariables(key === undefined ? this.#evaluator.patternsOf(keyNode) : [key]);
    // The first two are the paths of Node and of the program.
    else if (holder === process.argv) this.reads.argv ||= key !== '0' && key !== '1';
  }

  /** The value goes where it cannot be followed. */
  #noteWhole(value: unknown): void {
    if (value === process.argv) this.reads.argv = true;
    else this.reads.variables.add(ANY);
  }

  #noteVariables(patterns: string[]): void {
    for (const pattern of patterns)
      this.reads.variables.add(pattern.replaceAll(' \0', ` ${this.name || '(anonymous)'}\0`));
  }
}
