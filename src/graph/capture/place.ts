import { FeedError } from '../../errors';

const FIX =
  'move the code into a module that the workers can load, and pass fromModule(specifier, exportName, ...args) instead';

/** Where a value was found, so that a refusal can name it as the user's code does. */
export class Place {
  private constructor(
    private readonly subject: string,
    /** The path of the helper whose variable this is; empty for a variable of the outermost function. */
    private readonly user: string,
    /** Such as `config.sockets[0]`; empty for the outermost function itself. */
    private readonly path: string,
  ) {}

  static root(subject: string): Place {
    return new Place(subject, '', '');
  }

  get isRoot(): boolean {
    return this.path === '';
  }

  /** A variable of the function that is here. */
  variable(name: string): Place {
    return new Place(this.subject, this.path, name);
  }

  member(key: unknown): Place {
    const isName = typeof key === 'string' && /^[a-z_$][\w$]*$/i.test(key);
    return this.then(isName ? `.${key}` : `[${typeof key === 'string' ? JSON.stringify(key) : String(key)}]`);
  }

  then(suffix: string): Place {
    return new Place(this.subject, this.user, `${this.path}${suffix}`);
  }

  /** `problem` continues a sentence about the value here: "is a bound function". */
  describe(problem: string): string {
    const user = this.user === '' ? 'it' : `its helper ${quote(this.user)}`;
    return this.path === '' ? `it ${problem}` : `${user} uses ${quote(this.path)}, which ${problem}`;
  }

  refuse(problem: string, hint?: string, cause?: unknown): FeedError {
    const fix = hint ? `${hint}, or ${FIX}` : `${FIX[0].toUpperCase()}${FIX.slice(1)}`;
    const message = `Cannot send ${this.subject} to the workers: ${this.describe(problem)}. ${fix}`;
    return new FeedError('INVALID_ARGUMENT', message, cause === undefined ? undefined : { cause });
  }
}

function quote(path: string): string {
  return `\`${path.length > 120 ? `${path.slice(0, 60)}…${path.slice(-60)}` : path}\``;
}
