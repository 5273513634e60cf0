import type * as Inspector from 'node:inspector';
import { createRequire } from 'node:module';
import { runInThisContext } from 'node:vm';
import { FeedError, messageOf } from '../../errors';
import type { AnyFunction } from './format';

const load = createRequire(__filename);
const HANDOFF_KEY = 'tensorfeed.capture';

/** One level of a closure. The outermost level is the global object itself. */
export interface Scope {
  isGlobal: boolean;
  variables: Record<string, unknown>;
}

/** Shared by this code and the inspector, so that real values cross instead of the protocol's descriptions of them. */
interface Mailbox {
  fn?: AnyFunction;
  scopes?: ArrayLike<{ description: string; object: Record<string, unknown> }>;
}

interface Replies {
  'Runtime.evaluate': Inspector.Runtime.EvaluateReturnType;
  'Runtime.callFunctionOn': Inspector.Runtime.CallFunctionOnReturnType;
  'Runtime.getProperties': Inspector.Runtime.GetPropertiesReturnType;
}

/** Reads closures through an in-process inspector session, which is synchronous and opens no port. */
export class ScopeReader {
  private readonly mailbox: Mailbox = {};
  private session: Inspector.Session | undefined;
  private mailboxId: string | undefined;

  /** The scopes around a function, innermost first. */
  scopesOf(fn: AnyFunction): Scope[] {
    try {
      return this.read(fn);
    } catch (cause) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        `Cannot read a function's variables, because node:inspector failed: ${messageOf(cause)}. ` +
          'Export the function from a module and pass fromModule(specifier, exportName, ...args) instead',
        { cause },
      );
    }
  }

  /** Lets go of everything that the inspector has seen. */
  close(): void {
    this.session?.disconnect();
  }

  private read(fn: AnyFunction): Scope[] {
    const objectId = (this.mailboxId ??= this.connect());
    this.mailbox.fn = fn;
    const handle = this.post('Runtime.callFunctionOn', {
      objectId,
      functionDeclaration: 'function () { return this.fn; }',
    });
    const { internalProperties } = this.post('Runtime.getProperties', {
      objectId: handle.result.objectId,
      ownProperties: true,
    });
    const scopesId = internalProperties?.find(({ name }) => name === '[[Scopes]]')?.value?.objectId;
    if (scopesId === undefined) throw new Error('it shows no [[Scopes]]');
    this.post('Runtime.callFunctionOn', {
      objectId,
      functionDeclaration: 'function (scopes) { this.scopes = scopes; }',
      arguments: [{ objectId: scopesId }],
    });
    return Array.from(this.mailbox.scopes ?? [], ({ description, object }) => ({
      isGlobal: description === 'Global',
      variables: object,
    }));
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
