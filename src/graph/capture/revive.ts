import { promisify } from 'node:util';
import type { DataByDType, DType } from '../../element/dtype';
import { NDArray } from '../../element/ndarray';
import { describe, FeedError, messageOf } from '../../errors';
import {
  type AnyFunction,
  type CapturedFunction,
  type Entry,
  FORMAT_VERSION,
  type FunctionRecord,
  type Slot,
  type ValueName,
  type ValueRecord,
} from './format';
import { PREFIX_LENGTH, scriptNameOf } from './frames';
import { reviveMemory, reviveView } from './memory';
import { loadModule, namespaceOf } from './modules';
import { disposeWith, reviveTensor, type Tensor } from './tensors';

/** Rebuilds a captured function. It keeps the NDArrays in `captured`, and may write to them. */
export function reviveFunction(captured: CapturedFunction): AnyFunction {
  const version: unknown = (captured as Partial<CapturedFunction> | null | undefined)?.version;
  if (version !== FORMAT_VERSION) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `Expected version ${FORMAT_VERSION} for a captured function, received ${describe(version)}. ` +
        'Run the same release of tensorfeed on the trainer and the workers',
    );
  }
  try {
    return new Revival(captured.records).run();
  } catch (cause) {
    if (cause instanceof FeedError) throw cause;
    throw new FeedError('INVALID_ARGUMENT', `Cannot rebuild a captured function: ${messageOf(cause)}`, { cause });
  }
}

/** Containers and closures are created empty and filled afterwards, which is what lets them form cycles. */
class Revival {
  private readonly values = new Map<number, unknown>();
  private readonly fills: (() => void)[] = [];
  private readonly tensors: Tensor[] = [];

  constructor(private readonly records: ValueRecord[]) {}

  run(): AnyFunction {
    const fn = this.at(0);
    if (typeof fn !== 'function') throw new Error(`it is ${describe(fn)}`);
    for (const fill of this.fills) fill();
    disposeWith(fn, this.tensors);
    return fn as AnyFunction;
  }

  private at(position: number): unknown {
    if (!Object.hasOwn(this.records, position)) throw new Error(`it has no record ${position}`);
    if (!this.values.has(position)) this.values.set(position, this.create(this.records[position]));
    return this.values.get(position);
  }

  private get(slot: Slot): unknown {
    return typeof slot === 'object' && slot !== null ? this.at(slot.ref) : slot;
  }

  private later<Value>(value: Value, fill: (value: Value) => void): Value {
    this.fills.push(() => fill(value));
    return value;
  }

  private withProperties(target: object, properties: Entry[]): object {
    return this.later(target, () => {
      for (const [slot, item] of properties) {
        const [key, value] = [this.get(slot) as PropertyKey, this.get(item)];
        // Defined, not assigned: the key may be `__proto__`.
        Object.defineProperty(target, key, { value, writable: true, enumerable: true, configurable: true });
      }
    });
  }

  private create(record: ValueRecord): unknown {
    switch (record.kind) {
      case 'function': {
        const [fn, bind] = compile(record);
        this.later(fn, () => bind(...record.variables.map(([, slot]) => this.get(slot))));
        return this.withProperties(fn, record.properties);
      }
      case 'named':
        return lookUp(record);
      case 'namespace':
        return namespaceOf(loadModule(record.module));
      case 'require':
        return loadModule;
      case 'importStar':
        return importStar;
      case 'promisified':
        return promisify(this.get(record.original) as AnyFunction);
      case 'object':
        return this.withProperties(record.nullPrototype ? (Object.create(null) as object) : {}, record.properties);
      case 'array':
        return this.later<unknown[]>([], (array) => record.items.forEach((item) => array.push(this.get(item))));
      case 'numbers':
        return Array.from(record.items.data);
      case 'irregularArray':
        return this.withProperties(new Array(record.length), record.properties);
      case 'map':
        return this.later(new Map(), (map) => record.entries.forEach(([k, v]) => map.set(this.get(k), this.get(v))));
      case 'set':
        return this.later(new Set(), (set) => record.items.forEach((item) => set.add(this.get(item))));
      case 'date':
        return new Date(record.time);
      case 'regexp': {
        const { source, flags, lastIndex } = record;
        return Object.assign(new RegExp(this.get(source) as string, flags), { lastIndex });
      }
      case 'url':
        return new URL(record.href);
      case 'symbol':
        return record.registered ? Symbol.for(record.key) : lookUp({ module: null, path: ['Symbol', record.key] });
      case 'utf16':
        return Array.from(record.units.data, (unit) => String.fromCharCode(unit)).join('');
      case 'memory':
        return reviveMemory(record.data);
      case 'view':
        return reviveView(record, this.at(record.memory) as ArrayBufferLike);
      case 'ndarray':
        return new NDArray(record.dtype, record.shape, this.get(record.data) as DataByDType[DType]);
      case 'variableLengthNdarray':
        return record.value;
      case 'tensor':
        this.tensors.push(reviveTensor(record));
        return this.tensors.at(-1);
      default:
        throw new Error(`it has a record of the unknown kind ${describe((record as ValueRecord).kind)}`);
    }
  }
}

type Compiled = [fn: AnyFunction, bind: (...values: unknown[]) => void];

function compile(record: FunctionRecord): Compiled {
  const { name, source, strict, variables } = record;
  const declarations = variables.map(([variable]) => `var ${variable};`).join('');
  const assignments = variables.map(([variable], at) => `${variable} = arguments[${at}];`).join('');
  // The source starts on the first line, so a stack trace counts lines from the top of the function.
  const prefix = `(function () {${strict ? "'use strict';" : ''} return [`.padEnd(PREFIX_LENGTH);
  const script = `${prefix}${source}\n, function () {${assignments}}]; ${declarations}})()\n//# sourceURL=${scriptNameOf(record)}`;
  // Indirect eval sees only globals and, unlike node:vm, supports import() without an experimental flag.
  const compiled = (0, eval)(script) as Compiled;
  Object.defineProperty(compiled[0], 'name', { value: name });
  return compiled;
}

function lookUp({ module, path }: ValueName): unknown {
  let value = module === null ? globalThis : loadModule(module);
  for (const key of path) value = (value as Record<string, unknown> | undefined)?.[key];
  if (value !== undefined) return value;
  throw new FeedError(
    'FAILED_PRECONDITION',
    `A function uses \`${path.join('.')}\`${module === null ? '' : ` from '${module}'`}, which does not exist here. ` +
      'Run the same versions on the trainer and the workers',
  );
}

function importStar(exports: { __esModule?: boolean }): object {
  return exports.__esModule ? exports : namespaceOf(exports);
}
