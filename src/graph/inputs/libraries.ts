import { createRequire } from 'node:module';
import { join, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { AnyFunction } from '../capture/format';
import type { ScopeReader } from '../capture/scopes';
import { packageAt } from '../modules/packages';

const { cache } = createRequire(__filename);
const OWN_FOLDER = join(__dirname, '../..') + sep;

/** Tells the user's functions from those of libraries, whose versions stand for their code and their files' variables. */
export class Libraries {
  readonly #scripts = new Map<AnyFunction, string>();
  readonly #names = new Map<string, string | undefined>();

  constructor(private readonly reader: ScopeReader) {}

  /** The path of the file that a function was written in, if it has one. */
  scriptOf(fn: AnyFunction): string {
    let script = this.#scripts.get(fn);
    if (script === undefined) {
      script = this.reader.locationOf(fn)?.script ?? '';
      if (script.startsWith('file:///')) script = fileURLToPath(script);
      this.#scripts.set(fn, script);
    }
    return script;
  }

  /** 'node', 'tensorfeed' or a package's `name@version`. Undefined for the user's own function. */
  nameOf(fn: AnyFunction): string | undefined {
    const script = this.scriptOf(fn);
    if (script.startsWith('node:')) return 'node';
    if (script.startsWith(OWN_FOLDER)) return 'tensorfeed';
    if (!this.#names.has(script)) {
      const installed = packageAt(script);
      this.#names.set(script, installed && `${installed.name}@${installed.version}`);
    }
    return this.#names.get(script);
  }

  /** The name under which a function's CommonJS file exports it. Such a function was made with none of the user's values. */
  exportNameOf(fn: AnyFunction): string | undefined {
    const exports: unknown = cache[this.scriptOf(fn)]?.exports;
    if (exports === fn) return 'default';
    return Object.keys(exports ?? {}).find((key) => Object.getOwnPropertyDescriptor(exports, key)?.value === fn);
  }
}
