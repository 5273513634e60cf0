import type { AugmentFunctions } from './augment-types';
import type { FormatFunctions } from './format-types';
import type { JsonFunctions } from './json-types';
import type { KernelFunctions } from './kernel-types';
import type { TableFunctions } from './table-types';

export type Codec = 'none' | 'lz4' | 'zstd' | 'snappy';

export interface StoreChange {
  key: string;
  /** Left out to delete the key. */
  value?: Uint8Array;
  /** A key that has a value keeps it. */
  ifAbsent?: boolean;
}

/** A large value that has arrived, and is still the core's. */
export interface NativeBlockHandle {
  handle: unknown;
  bytes: number;
}

/** The keys that lead to a part of a value. */
export type ValuePath = readonly (string | number)[];

/** Whom a server answers. Certificates and the key are PEM. */
export interface GateSettings {
  token?: string;
  cert?: string;
  key?: string;
  clientCa?: string;
  /** These need no credentials. */
  openMethods: string[];
  maxConnections: number;
  /** Only processes of this user may connect. */
  sameUserOnly: boolean;
}

/** What native/addon exports. A "value" is a nest of arrays, objects, primitives and NDArrays. */
export interface Addon extends AugmentFunctions, FormatFunctions, JsonFunctions, KernelFunctions, TableFunctions {
  initialize(makeError: (status: number, message: string) => Error, deliver: (tokens: number[]) => void): void;
  setArrayClass(arrayClass: unknown): void;
  /** Sets a variable of the whole process, as native libraries see it, unless it is set. */
  setDefaultEnv(name: string, value: string): void;
  /** Gives freed memory back to the system. */
  trimMemory(): void;

  /** Pooled memory, not cleared. */
  allocate(bytes: number): ArrayBuffer;
  release(buffer: ArrayBufferLike): void;
  openBlockHandle(handle: unknown): unknown;
  dropBlockHandle(handle: unknown): void;
  /** Changes V8's count of the memory outside its heap, and gives the count. */
  adjustExternalMemory(bytes: number): number;
  /** What this process holds of the shared memory that servers write to. */
  arenaBytes(): number;
  /** Whether this user owns the other end of an accepted TCP socket. */
  isOwnUser(descriptor: number): boolean;
  poolStats(): { liveBytes: number; idleBytes: number };

  encodeFrame(value: unknown, codec: Codec): Uint8Array;
  decodeFrame(frame: Uint8Array): unknown;
  fingerprint(value: unknown): string;

  openCall(
    address: string,
    method: string,
    livenessTimeoutMs: number,
    framed: boolean,
    windowBytes: number,
    toTensorFlow: boolean,
    credentials: {
      token?: string;
      tls?: { ca?: string; cert?: string; key?: string; serverName?: string };
      /** A server on loopback must be this user's or root's. */
      sameUserOnly: boolean;
    },
  ): number;
  limitFrames(call: number, maxBytes: number, advice: string): void;
  listen(call: number, framed: boolean, windowBytes: number): void;
  /** Undefined while nothing has arrived; null once nothing more will. */
  receive(call: number, handleAt?: ValuePath): unknown;
  sendMessage(call: number, bytes: Uint8Array): boolean;
  sendFrame(call: number, value: unknown, codec: Codec | 'auto'): boolean;
  sendTensors(call: number, components: unknown[], snappy: boolean): void;
  finishCall(call: number, status: number, message: string): void;
  watchCall(call: number, event: number, token: number): void;
  callStatus(call: number): { code: number; message: string } | undefined;
  closeCall(call: number): void;

  startServer(address: string, livenessTimeoutMs: number, gate: GateSettings): { id: number; port: number };
  accept(server: number): { id: number; method: string } | undefined;
  /** Why connections could not be accepted lately. */
  takeTrouble(server: number): string | undefined;
  watchServer(server: number, token: number): void;
  stopServer(server: number, graceMs: number): void;

  /** Shows a value to every thread. Its large arrays are not copied, so nothing may write to them afterwards. */
  share(space: string, key: string, value: unknown, maxSpaceBytes?: number): boolean;
  findShared(space: string, key: string): unknown;
  /**
   * Some rows of a shared table, by pairs of a start and a length; see native/store/select_rows.h. They stay in
   * the core, behind a handle that a frame can take too.
   */
  selectShared(space: string, key: string, ranges: Uint32Array): NativeBlockHandle | undefined;
  dropShared(spacePrefix: string): void;

  saveFrame(path: string, value: unknown, codec: Codec): void;
  loadFrame(path: string): unknown;

  openStore(path: string, mode: 'owned' | 'shared'): number;
  readStore(store: number, key: string): Uint8Array | undefined;
  listStore(store: number): Required<StoreChange>[];
  writeStore(store: number, changes: StoreChange[]): void;
  closeStore(store: number): void;
  /** One standard frame, with a checksum. */
  packZstd(raw: Uint8Array): Buffer;
  unpackZstd(packed: Uint8Array): Buffer;
}
