import type * as Inspector from 'node:inspector';
import { createRequire } from 'node:module';
import { runInThisContext } from 'node:vm';
import { FeedError, messageOf } from '../../errors';
import type { AnyFunction } from './format';
import { scriptName } from './scripts';

const load = createRequire(__filename);
const HANDOFF_KEY = 'tensorfeed.capture';

/** One level of a closure. The outermost level is the global object itself. */
export interface Scope {
  isGlobal: boolean;
  /** Whether it is the top level of the function's file. */
  isFile: boolean;
  variables: Record<string, unknown>;
}

/** Shared by this code and the inspector, so that real values cross instead of the protocol's descriptions of them. */
interface Mailbox {
  value?: unknown;
}

type V8Scope = { description: string; object: Record<string, unknown> };
type Slots = { name: string; value?: Inspector.Runtime.RemoteObject }[];

/** Where a function's parameters start. Both count from 0. */
export interface Location {
  /** A path, a URL or nothing. */
  script: string;
  line: number;
  column: number;
}

interface Replies {
  'Runtime.evaluate': Inspector.Runtime.EvaluateReturnType;
  'Runtime.callFunctionOn': Inspector.Runtime.CallFunctionOnReturnType;
  'Runtime.getProperties': Inspector.Runtime.GetPropertiesReturnType & { privateProperties?: Slots };
}

/** Reads closures, and what else V8 hides, through an in-process inspector session, which is synchronous and opens no port. */
export class ScopeReader {
  private readonly mailbox: Mailbox = {};
  private session: Inspector.Session | undefined;
  private mailboxId: string | undefined;

  /** The scopes around a function, innermost first. */
  scopesOf(fn: AnyFunction): Scope[] {
    return this.guarded(() => {
      const handle = this.slotsOf(fn).find(({ name }) => name === '[[Scopes]]')?.value;
      if (handle === undefined) throw new Error('it shows no [[Scopes]]');
      const scopes = Array.from(this.valueOf(handle) as ArrayLike<V8Scope>);
      const outermost = scopes.findLast(({ description }) => description !== 'Global' && description !== 'Script');
      return scopes.map((scope) => ({
        isGlobal: scope.description === 'Global',
        // A CommonJS file runs inside a function that has no name.
        isFile: scope === outermost && ['Module', 'Closure'].includes(scope.description),
        variables: scope.object,
      }));
    });
  }

  /** Those of an object's private fields, such as `#size`, and internal slots, such as `[[Target]]`, that match. */
  hiddenOf(object: object, pattern: RegExp): [name: string, value: unknown][] {
    return this.guarded(() =>
      this.slotsOf(object).flatMap(({ name, value }): [string, unknown][] =>
        value && pattern.test(name) ? [[name, this.valueOf(value)]] : [],
      ),
    );
  }

  locationOf(fn: AnyFunction): Location | undefined {
    return this.guarded(() => {
      const slot = this.slotsOf(fn).find(({ name }) => name === '[[FunctionLocation]]');
      if (!slot) return undefined;
      const { scriptId, lineNumber, columnNumber = 0 } = slot.value?.value as Inspector.Debugger.Location;
      return { script: scriptName(scriptId), line: lineNumber, column: columnNumber };
    });
  }

  /** Lets go of everything that the inspector has seen. */
  close(): void {
    this.session?.disconnect();
  }

  private guarded<T>(read: () => T): T {
    try {
      return read();
    } catch (cause) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        `Cannot read a function's variables, because node:inspector failed: ${messageOf(cause)}. ` +
          'Export the function from a module and pass fromModule(specifier, exportName, ...args) instead',
        { cause },
      );
    }
  }

  private slotsOf(object: object): Slots {
    this.mailbox.value = object;
    const { objectId } = this.callOnMailbox('function () { return this.value; }');
    const { internalProperties = [], privateProperties = [] } = this.post('Runtime.getProperties', {
      objectId,
      ownProperties: true,
      nonIndexedPropertiesOnly: true,
    });
    return [...internalProperties, ...privateProperties];
  }

  private valueOf({ objectId, unserializableValue, value }: Inspector.Runtime.RemoteObject): unknown {
    if (objectId === undefined && unserializableValue === undefined) return value;
    this.callOnMailbox('function (value) { this.value = value; }', { objectId, unserializableValue });
    return this.mailbox.value;
  }

  private callOnMailbox(functionDeclaration: string, ...args: object[]): Inspector.Runtime.RemoteObject {
    const objectId = (this.mailboxId ??= this.connect());
    return this.post('Runtime.callFunctionOn', { objectId, functionDeclaration, arguments: args }).result;
  }

  private connect(): string | undefined {
    this.session = new (load('node:inspector') as typeof Inspector).Session();
    this.session.connect();
    // The inspector evaluates in the thread's main context, which under Jest is not the one that this module sees.
    const mainGlobal = runInThisContext('globalThis') as Record<symbol, unknown>;
    mainGlobal[Symbol.for(HANDOFF_KEY)] = this.mailbox;
    try {
      const expression = `globalThis[Symbol.for('${HANDOFF_KEY}')]`;
      return this.post('Runtime.evaluate', { expression }).result.objectId;
    } finally {
      Reflect.deleteProperty(mainGlobal, Symbol.for(HANDOFF_KEY));
    }
  }

  private post<Method extends keyof Replies>(method: Method, params: object): Replies[Method] {
    let reply: { error: Error | null; result: unknown } | undefined;
    this.session?.post(method, params, (error, result) => (reply = { error, result }));
    if (!reply) throw new Error(`${method} did not answer at once`);
    if (reply.error) throw reply.error;
    return reply.result as Replies[Method];
  }
}
