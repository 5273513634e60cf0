import { types } from 'node:util';
import { FeedError, invalid, messageOf } from '../../errors';
import { type Usage, WHOLE } from './analyze';
import { captureClosure, type ClosureEncoder, isRequire } from './capture-closure';
import {
  captureCodeUnits,
  captureData,
  captureProperty,
  captureSymbol,
  enumerableKeys,
  hasLoneSurrogate,
  isPlainObject,
} from './capture-data';
import {
  type AnyFunction,
  type CapturedFunction,
  type Entry,
  FORMAT_VERSION,
  type ObjectRecord,
  type Ref,
  type Slot,
  type ValueRecord,
} from './format';
import { rememberFunction } from './frames';
import { MemoryPlan } from './memory';
import { NameTable } from './names';
import { Place } from './place';
import { ScopeReader } from './scopes';

/**
 * Turns a function and what it captures into plain data, the same in every process. Typed arrays are not copied, so
 * serialize the result before they change. `subject` names the function in a refusal.
 */
export function captureFunction(fn: AnyFunction, subject: string): CapturedFunction {
  if (typeof fn !== 'function') throw invalid('a function', subject, fn);
  return new Capture(false).run(fn, Place.root(subject));
}

export interface Sketch {
  captured: CapturedFunction;
  /** Whether it needed no stand-in, and so is what `captureFunction` gives. */
  whole: boolean;
}

/** As `captureFunction`, with a stand-in for each value that cannot travel. It only tells functions apart. */
export function sketchFunction(fn: AnyFunction): Sketch {
  const capture = new Capture(true);
  return { captured: capture.run(fn, Place.root('a function')), whole: capture.whole };
}

function standInFor(value: object): ValueRecord {
  const key = typeof value === 'function' ? Function.prototype.toString.call(value) : '';
  return { kind: 'symbol', key, registered: false };
}

/** A plain object, of which only the members that some function can see are taken. */
interface PartialObject {
  record: ObjectRecord;
  taken: Map<string | symbol, Entry>;
  usages: Set<Usage>;
}

interface Visit {
  value: object;
  position: number;
  place: Place;
  usage: Usage;
}

class Capture implements ClosureEncoder {
  readonly scopes = new ScopeReader();
  readonly memory = new MemoryPlan();
  whole = true;
  private readonly names = new NameTable();
  private readonly records: (ValueRecord | undefined)[] = [];
  private readonly positions = new Map<object, number>();
  private readonly objects = new Map<object, PartialObject>();
  /** A queue rather than recursion, so that a long linked list cannot overflow the stack. */
  private readonly queue: Visit[] = [];

  constructor(readonly lenient: boolean) {}

  run(fn: AnyFunction, place: Place): CapturedFunction {
    try {
      return { version: FORMAT_VERSION, records: this.recordsOf(fn, place) };
    } finally {
      this.scopes.close();
    }
  }

  private recordsOf(fn: AnyFunction, place: Place): ValueRecord[] {
    this.slot(fn, () => place);
    for (const visit of this.queue) {
      try {
        this.visit(visit);
      } catch (cause) {
        this.whole = false;
        if (this.lenient) this.records[visit.position] ??= standInFor(visit.value);
        else if (cause instanceof FeedError) throw cause;
        else throw visit.place.refuse(`could not be read (${messageOf(cause)})`, undefined, cause);
      }
    }
    for (const [value, { record, taken }] of this.objects) {
      record.properties = Reflect.ownKeys(value).flatMap((key) => (taken.has(key) ? [taken.get(key) as Entry] : []));
    }
    const records = this.records as ValueRecord[];
    this.memory.finish(records);
    return records;
  }

  add(record: ValueRecord): Ref {
    return { ref: this.records.push(record) - 1 };
  }

  slot(value: unknown, place: () => Place, usage = WHOLE): Slot {
    if (typeof value === 'symbol') return this.add(captureSymbol(value, place()));
    if (typeof value === 'string' && hasLoneSurrogate(value)) return this.add(captureCodeUnits(value));
    if (value === null || (typeof value !== 'object' && typeof value !== 'function')) return value as Slot;
    const position = this.positions.get(value) ?? this.records.push(undefined) - 1;
    this.positions.set(value, position);
    this.queue.push({ value, position, place: place(), usage });
    return { ref: position };
  }

  private visit({ value, position, place, usage }: Visit): void {
    this.records[position] ??= this.recordOf(value, place);
    const partial = this.objects.get(value);
    if (!partial || partial.usages.has(usage)) return;
    partial.usages.add(usage);

    const take = (key: string | symbol, memberUsage: Usage): void =>
      void partial.taken.set(key, captureProperty(value, key, memberUsage, place, this));
    // An inherited method, such as hasOwnProperty, can see every member.
    const inherits = [...usage.members.keys()].some((key) => key in value && !Object.hasOwn(value, key));
    if (usage.whole || inherits) for (const key of enumerableKeys(value)) take(key, WHOLE);
    for (const [key, memberUsage] of usage.members) if (Object.hasOwn(value, key)) take(key, memberUsage);
  }

  private recordOf(value: object, place: Place): ValueRecord {
    const name = this.names.nameOf(value);
    if (name) return { kind: 'named', module: name.module, path: [...name.path] };
    if (types.isProxy(value)) throw place.refuse('is a Proxy', 'Copy its data into a plain object');
    if (isRequire(value)) throw place.refuse('loads modules relative to its own file');
    if (typeof value === 'function') {
      const record = captureClosure(value as AnyFunction, place, this);
      if (record.kind === 'function') rememberFunction(value as AnyFunction, record);
      return record;
    }

    const module = this.names.mirroredModule(value);
    if (module !== undefined) return { kind: 'namespace', module };
    if (!isPlainObject(value)) return captureData(value, place, this);
    const record: ObjectRecord = { kind: 'object', nullPrototype: !Object.getPrototypeOf(value), properties: [] };
    this.objects.set(value, { record, taken: new Map(), usages: new Set() });
    return record;
  }
}
