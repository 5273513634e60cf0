const words = (text: string): string[] => text.trim().split(/\s+/);

/** Globals that are cheap to read, and whose members are worth knowing: `const { floor } = Math`. */
export const CORE_GLOBALS = words(`
  Object Function Array Number Boolean String Symbol BigInt Date RegExp Promise Proxy Reflect JSON Math Intl Atomics
  Map Set WeakMap WeakSet WeakRef FinalizationRegistry Iterator WebAssembly
  Error AggregateError EvalError RangeError ReferenceError SyntaxError TypeError URIError
  ArrayBuffer SharedArrayBuffer DataView Int8Array Uint8Array Uint8ClampedArray Int16Array Uint16Array Int32Array
  Uint32Array BigInt64Array BigUint64Array Float16Array Float32Array Float64Array
  parseFloat parseInt isFinite isNaN decodeURI decodeURIComponent encodeURI encodeURIComponent escape unescape
  Buffer URL console process performance crypto
`);

/** The rest. Node loads many on first use, and warns about some, so they are read only when a name suggests one. */
const OTHER_GLOBALS = words(`
  globalThis global undefined NaN Infinity eval DisposableStack AsyncDisposableStack SuppressedError
  setTimeout setInterval setImmediate clearTimeout clearInterval clearImmediate queueMicrotask structuredClone
  atob btoa fetch navigator localStorage sessionStorage
  AbortController AbortSignal Blob BroadcastChannel CloseEvent Crypto CryptoKey CustomEvent DOMException Event
  EventTarget File FormData Headers MessageChannel MessageEvent MessagePort Navigator Request Response SubtleCrypto
  TextDecoder TextEncoder URLPattern URLSearchParams WebSocket
  Performance PerformanceEntry PerformanceMark PerformanceMeasure PerformanceObserver PerformanceObserverEntryList
  PerformanceResourceTiming
  ByteLengthQueuingStrategy CountQueuingStrategy CompressionStream DecompressionStream TextDecoderStream
  TextEncoderStream ReadableStream ReadableByteStreamController ReadableStreamBYOBReader ReadableStreamBYOBRequest
  ReadableStreamDefaultController ReadableStreamDefaultReader TransformStream TransformStreamDefaultController
  WritableStream WritableStreamDefaultController WritableStreamDefaultWriter
`);

const STANDARD_GLOBALS = new Set([...CORE_GLOBALS, ...OTHER_GLOBALS]);

/** Whether a worker has this global of its own. Any other global was put there by the program, and must travel. */
export function isStandardGlobal(name: string): boolean {
  return STANDARD_GLOBALS.has(name);
}
