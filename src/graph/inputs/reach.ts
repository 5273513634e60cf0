import { EventEmitter } from 'node:events';
import { Transform } from 'node:stream';
import { TextDecoder, types } from 'node:util';
import { type Analysis, type Usage, WHOLE } from '../capture/analyze';
import { isRequire } from '../capture/capture-closure';
import { isNative } from '../capture/capture-data';
import { OBSTACLES } from '../capture/context';
import type { AnyFunction, ValueName } from '../capture/format';
import { isStandardGlobal } from '../capture/globals';
import { NameTable } from '../capture/names';
import { Place } from '../capture/place';
import type { ScopeReader } from '../capture/scopes';
import { isTensor } from '../capture/tensors';
import { withoutViteProxy } from '../capture/vite';
import type { ModuleReference } from '../function-types';
import { isModuleExport } from '../module-export';
import { attachmentsOf, graphOf } from '../node';
import { signaturesOf } from '../signature';
import type { Bindings } from './evaluate';
import { analysisOf, classesOf, contentsOf, isObject, readQuietly, usesThis } from './introspect';
import type { Libraries } from './libraries';

/** One thing that a function can reach. Together, in order, they determine what it computes. */
export type Finding =
  | { kind: 'data'; data: string | ArrayBufferView }
  | { kind: 'code'; fn: AnyFunction; analysis: Analysis; bindings: Bindings; inLibrary: boolean; place: Place }
  /** With `held`, it lies in an object, and no variable names it. */
  | { kind: 'named'; name: ValueName; value: object; held: boolean; place: Place }
  | { kind: 'module'; reference: ModuleReference }
  | { kind: 'pending'; promise: Promise<unknown>; place: Place }
  | { kind: 'addon'; fn: AnyFunction; place: Place }
  | { kind: 'unreadable'; problem: string; fix?: string; place: Place };

type Findings = Generator<Finding>;

/** How a value was come to: by names in the user's code, in an instance, or inside a library's function. */
type Route = 'name' | 'field' | 'library';

interface Visit {
  value: object;
  place: Place;
  usage: Usage;
  route: Route;
  /** Whether it was found among all the contents of another value, where no code names it. */
  held: boolean;
}

const data = (value: string | ArrayBufferView): Finding => ({ kind: 'data', data: value });
const sourceOf = (fn: object): string => Function.prototype.toString.call(fn);

const itemCountOf = (value: object): number =>
  Array.isArray(value) ? value.length : types.isMap(value) || types.isSet(value) ? value.size : 0;

/** What Node keeps for emitters and streams. */
const PLUMBING = /^_(events|eventsCount|readableState|writableState|handle)$/;
const FUNCTION_KEYS = /^(name|length|arguments|caller)$/;

/** Goes through all that a function can reach, also what cannot travel. It calls nothing of the user's but getters. */
export class Reach {
  readonly #names = new NameTable();
  readonly #positions = new Map<object, number>();
  readonly #usages = new Map<object, Set<Usage>>();
  readonly #queue: Visit[] = [];
  readonly #weak: Visit[] = [];
  /** The source of each class that has an instance among the findings. */
  readonly #classes = new Map<AnyFunction, string>();
  /** Arrow functions that use `this`, which V8 does not show. */
  readonly #arrows: Visit[] = [];

  constructor(
    private readonly reader: ScopeReader,
    /** Without it, libraries are gone through as the user's own code is. */
    private readonly libraries?: Libraries,
    /** A longer array, map or set counts as unreadable. */
    private readonly mostItems = Infinity,
  ) {}

  *from(root: object): Findings {
    yield this.#note(root, () => Place.root('a function'), 'name');
    while (this.#queue.length > 0) {
      for (const visit of this.#queue) yield* this.#visit(visit);
      this.#queue.length = 0;
      yield* this.#weakEntries();
    }
    for (const { value, place } of this.#arrows) {
      // One that is written in a class has an instance of it for `this`.
      const source = sourceOf(value);
      if (place.isRoot || ![...this.#classes.values()].some((text) => text.includes(source)))
        yield {
          kind: 'unreadable',
          problem: 'uses `this`',
          fix: 'Write `const self = this` before it, and use `self`',
          place,
        };
    }
  }

  #note(value: unknown, place: () => Place, route: Route, named?: Usage): Finding {
    const usage = named ?? WHOLE;
    if (typeof value === 'string') return data(JSON.stringify(value));
    if (!isObject(value)) return data(`${typeof value} ${Object.is(value, -0) ? '-0' : String(value)}`);
    const position = this.#positions.get(value) ?? this.#positions.size;
    this.#positions.set(value, position);
    const usages = this.#usages.get(value) ?? new Set();
    if (!usages.has(WHOLE) && !usages.has(usage))
      this.#queue.push({ value, place: place(), usage, route, held: !named });
    this.#usages.set(value, usages.add(usage));
    return data(`#${position}`);
  }

  *#visit(visit: Visit): Findings {
    const { value, place, usage, route, held } = visit;
    const mirrored = types.isProxy(value) ? undefined : this.#names.mirroredModule(value);
    const name = this.#names.nameOf(value) ?? (mirrored === undefined ? undefined : { module: mirrored, path: [] });
    if (name) {
      yield { kind: 'named', name, value, held, place };
      const own = value === globalThis ? [...usage.members.keys()].filter((key) => !isStandardGlobal(key)) : [];
      yield* this.#members(visit, own);
    } else if (types.isProxy(value)) yield* this.#hidden(visit, /^\[\[(Target|Handler)\]\]$/);
    else if (usage === WHOLE) yield* this.#whole(visit);
    else if (!usage.whole && [...usage.members.keys()].every((key) => this.#standsAlone(value, key)))
      yield* this.#members(visit, [...usage.members.keys()]);
    else this.#note(value, () => place, route);
  }

  /** Whether using this member shows nothing of the others. */
  #standsAlone(holder: object, key: string): boolean {
    return Object.hasOwn(holder, key) ? !usesThis(readQuietly(holder, key)) : !(key in holder);
  }

  *#members({ value, place, usage, route }: Visit, keys: string[]): Findings {
    for (const key of keys)
      yield this.#note(readQuietly(value, key), () => place.member(key), route, usage.members.get(key));
  }

  *#hidden({ value, place, route }: Visit, pattern: RegExp): Findings {
    for (const [name, item] of this.reader.hiddenOf(value, pattern)) {
      yield data(name);
      yield this.#note(
        item,
        () => (name.startsWith('#') ? place.then(`.${name}`) : place),
        route === 'name' ? 'field' : route,
      );
    }
  }

  *#whole(visit: Visit): Findings {
    const { value, place } = visit;
    const graph = graphOf(value);
    if (typeof value === 'function') yield* this.#function(visit, value as AnyFunction);
    else if (graph) {
      for (const { node, name, args, content, files } of signaturesOf(graph)) {
        yield data(
          JSON.stringify([name, args, content, files.map(({ bytes, digest, stamp }) => [bytes, digest, stamp])]),
        );
        yield this.#note(attachmentsOf(node).fn?.given, () => place, 'name');
      }
    } else if (ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value)) {
      yield data(value.constructor.name);
      yield data(ArrayBuffer.isView(value) ? value : new DataView(value));
    } else if (itemCountOf(value) > this.mostItems) yield { kind: 'unreadable', problem: 'is too large', place };
    else if (this.#isLogger(value)) yield data('logger');
    else if (isTensor(value)) {
      yield this.#note(value.isDisposed || [value.dtype, value.shape, value.dataSync()], () => place, 'field');
    } else {
      if (isModuleExport(value)) yield { kind: 'module', reference: value.tensorfeedModule };
      yield* this.#object(visit);
    }
  }

  /** A library's logger holds the process's id and the time, and nothing comes back from it. */
  #isLogger(value: object): boolean {
    return ['info', 'warn', 'error'].every((key) => {
      const method = key in value && readQuietly(value, key);
      return typeof method === 'function' && this.libraries?.nameOf(method as AnyFunction) !== undefined;
    });
  }

  *#object(visit: Visit): Findings {
    const { value, place, route } = visit;
    const constructor: unknown = Object.getOwnPropertyDescriptor(value, 'constructor')?.value;
    if (typeof constructor === 'function' && constructor.prototype === value) {
      yield* this.#prototype(visit, constructor as AnyFunction);
      return;
    }
    const classes = classesOf(value);
    for (const type of classes) if (!this.#classes.has(type)) this.#classes.set(type, sourceOf(type));
    const natives = classes.filter((type) => this.#classes.get(type)?.endsWith('{ [native code] }'));
    const isInstance = classes.length > natives.length;
    if (isInstance && this.libraries?.nameOf(classes[0]) === 'node' && !(value instanceof Transform)) {
      // A socket, a stream or a timer leads out of the process, and its counters say nothing of what comes back.
      const isChannel = value instanceof EventEmitter || value instanceof EventTarget || 'hasRef' in value;
      if (isChannel || value instanceof TextDecoder) {
        const { encoding, fatal, ignoreBOM } = isChannel ? ({} as Partial<TextDecoder>) : value;
        yield data(JSON.stringify([classes[0].name, encoding, fatal, ignoreBOM]));
        return;
      }
    }
    const inside: Visit = { ...visit, route: isInstance && route === 'name' ? 'field' : route };
    yield* this.#builtInState(
      inside,
      natives.some(({ name }) => name !== 'Object' && name !== 'Function'),
    );
    yield* this.#properties(inside, isInstance ? PLUMBING : undefined);
    if (classes.some((type) => this.#classes.get(type)?.includes('#'))) yield* this.#hidden(inside, /^#/);
    yield this.#note(Object.getPrototypeOf(value), () => place, route);
  }

  *#prototype(visit: Visit, constructor: AnyFunction): Findings {
    const { value, place, route } = visit;
    if (isNative(constructor)) yield data(constructor.name);
    else if (this.libraries?.nameOf(constructor) !== undefined) yield this.#note(constructor, () => place, route);
    else {
      yield* this.#properties(visit);
      yield this.#note(Object.getPrototypeOf(value), () => place, route);
    }
  }

  *#builtInState(visit: Visit, hasNativeClass: boolean): Findings {
    const { value, place, route } = visit;
    const isIterator = /Generator$|Iterator/.test(String(readQuietly(value, Symbol.toStringTag)));
    if (types.isWeakMap(value) || types.isWeakSet(value)) this.#weak.push(visit);
    else if (types.isPromise(value)) {
      const [[, state]] = this.reader.hiddenOf(value, /^\[\[PromiseState\]\]$/);
      if (state === 'pending') yield { kind: 'pending', promise: value, place };
      yield* this.#hidden(visit, /^\[\[Promise(State|Result)\]\]$/);
    } else if (isIterator || types.isExternal(value) || hasNativeClass) {
      const contents = isIterator ? undefined : contentsOf(value);
      for (const item of contents ?? []) yield this.#note(item, () => place.then('.values()'), route);
      const problem = isIterator ? 'is an iterator' : `keeps its state in native code`;
      if (!contents && route !== 'library') yield { kind: 'unreadable', problem, place };
    }
  }

  *#properties({ value, place, route }: Visit, skipped?: RegExp): Findings {
    for (const key of Reflect.ownKeys(value)) {
      // Node's async hooks leave numbers of their own on promises.
      if (typeof key === 'string' ? skipped?.test(key) : types.isPromise(value)) continue;
      const descriptor = types.isModuleNamespaceObject(value)
        ? { value: readQuietly(value, key) }
        : (Object.getOwnPropertyDescriptor(value, key) as { value?: unknown; get?: unknown });
      yield this.#note(key, () => place, route);
      yield this.#note('get' in descriptor ? descriptor.get : descriptor.value, () => place.member(key), route);
    }
  }

  /** Compilers keep private fields in WeakMaps. An entry matters only if its key can be reached. */
  *#weakEntries(): Findings {
    for (const { value, place, route } of this.#weak) {
      for (const [key, position] of [...this.#positions]) {
        if (!(value as WeakSet<object>).has(key)) continue;
        yield data(`#${position}`);
        if (types.isWeakMap(value)) yield this.#note(value.get(key), () => place.then('.get()'), route);
      }
    }
  }

  *#function(visit: Visit, fn: AnyFunction): Findings {
    const { place, route } = visit;
    if (isRequire(fn)) return;
    if (isNative(fn)) {
      yield data(fn.name);
      if (fn.name.startsWith('bound ')) yield* this.#hidden(visit, /^\[\[(TargetFunction|BoundThis|BoundArgs)\]\]$/);
      // Those without a name settle promises.
      else if (route === 'name') yield { kind: 'addon', fn, place };
      else if (route === 'field' && fn.name !== '')
        yield { kind: 'unreadable', problem: 'is a native function', place };
      return;
    }
    const library = this.libraries?.nameOf(fn);
    const inLibrary = library !== undefined;
    const exported = inLibrary ? this.libraries?.exportNameOf(fn) : undefined;
    if (exported !== undefined) {
      yield data(`${String(library)} ${exported} ${sourceOf(fn)}`);
      return;
    }
    const analysis = analysisOf(fn);
    yield data(`${library ?? ''} ${analysis?.source ?? sourceOf(fn)}`);
    if (!analysis) {
      if (!inLibrary) yield { kind: 'unreadable', problem: 'cannot be parsed on its own', place };
      return;
    }
    if (!inLibrary) yield* this.#obstacles(visit, analysis);

    const bindings = new Map<string, unknown>();
    const scopes = analysis.variables.length > 0 ? this.reader.scopesOf(fn) : [];
    for (const { name, usage, isRead } of analysis.variables) {
      const scope = scopes.find(({ variables }) => Object.hasOwn(variables, name));
      if (!isRead || !scope || (inLibrary && (scope.isFile || scope.isGlobal))) continue;
      if (scope.isGlobal && isStandardGlobal(name) && !/^global(This)?$/.test(name)) continue;
      const value = withoutViteProxy(name, readQuietly(scope.variables, name), usage);
      bindings.set(name, value);
      yield this.#note(value, () => place.variable(name), inLibrary ? 'library' : 'name', usage);
    }
    yield { kind: 'code', fn, analysis, bindings, inLibrary, place };

    const own: Visit = { ...visit, route: inLibrary ? 'library' : 'name' };
    yield* this.#properties(own, inLibrary ? /^(name|length|arguments|caller|prototype)$/ : FUNCTION_KEYS);
    if (analysis.isClass && analysis.source.includes('#')) yield* this.#hidden(own, /^#/);
    if (analysis.isClass) yield this.#note(Object.getPrototypeOf(fn), () => place, own.route);
  }

  *#obstacles(visit: Visit, { obstacles, isArrow }: Analysis): Findings {
    for (const obstacle of obstacles) {
      if (obstacle === OBSTACLES.this || obstacle === OBSTACLES.super) {
        if (isArrow) this.#arrows.push(visit);
      } else if (obstacle === OBSTACLES.eval || obstacle === OBSTACLES.arguments) {
        const fix = 'Read what it needs into a constant outside the function';
        yield { kind: 'unreadable', problem: `uses ${obstacle}`, fix, place: visit.place };
      }
    }
  }
}
