import type { DType } from '../../element/dtype';
import type { NDArray } from '../../element/ndarray';

export type AnyFunction = (...args: never[]) => unknown;

export const FORMAT_VERSION = 1;

/**
 * A function and all that it reaches, as a flat table whose first record is the function itself. Records point at
 * each other by position, so the nest stays shallow and acyclic whatever shape the values have.
 */
export type CapturedFunction = { version: typeof FORMAT_VERSION; records: ValueRecord[] };

export type Ref = { ref: number };
export type Slot = number | bigint | string | boolean | null | undefined | Ref;
export type Entry = [key: Slot, value: Slot];

/** Where a value is found in any process: under a module's exports or, with no module, under `globalThis`. */
export type ValueName = { module: string | null; path: string[] };

export type FunctionRecord = {
  kind: 'function';
  name: string;
  source: string;
  strict: boolean;
  variables: [name: string, value: Slot][];
  properties: Entry[];
};

export type ObjectRecord = { kind: 'object'; nullPrototype: boolean; properties: Entry[] };

/** A typed array, Buffer, DataView or ArrayBuffer, as a range of a `memory` record. */
export type ViewRecord = { kind: 'view'; type: string; memory: number; byteOffset: number; byteLength: number };

export type TensorRecord = { kind: 'tensor'; value: NDArray };

export type ValueRecord =
  | FunctionRecord
  | ObjectRecord
  | ViewRecord
  | TensorRecord
  | ({ kind: 'named' } & ValueName)
  | { kind: 'namespace'; module: string }
  | { kind: 'require' }
  | { kind: 'importStar' }
  | { kind: 'promisified'; original: Slot }
  | { kind: 'array'; items: Slot[] }
  | { kind: 'numbers'; items: NDArray<'float64'> }
  | { kind: 'irregularArray'; length: number; properties: Entry[] }
  | { kind: 'map'; entries: Entry[] }
  | { kind: 'set'; items: Slot[] }
  | { kind: 'date'; time: number }
  | { kind: 'regexp'; source: Slot; flags: string; lastIndex: number }
  | { kind: 'url'; href: string }
  | { kind: 'symbol'; key: string; registered: boolean }
  | { kind: 'utf16'; units: NDArray<'uint16'> }
  | { kind: 'memory'; data: NDArray }
  | { kind: 'ndarray'; dtype: DType; shape: number[]; data: Slot }
  | { kind: 'variableLengthNdarray'; value: NDArray };
