// The two notes in a saved folder: one from when the save began, and one from when it was whole.
import { FeedError } from '../../errors';
import type { ColumnType } from '../../graph/file-args';
import type { Folder } from '../../storage/folder';
import { damaged } from '../storage';

export const SAVE_FORMATS = ['tensorfeed', 'parquet'] as const;
export type SaveFormat = (typeof SAVE_FORMATS)[number];

/** Readers of Parquet folders pass over a name that begins with an underscore. */
export const PLAN_NAME = '_tensorfeed-plan.json';
export const MANIFEST_NAME = '_tensorfeed.json';
const VERSION = 1;

/** All that decides the parts, so that a second run makes the same ones. */
export interface SavePlan {
  /** Of the pipeline and what it reads. */
  identity: string;
  seed: number;
  format: SaveFormat;
  /** How many elements, positions or splits make one part. */
  partUnits: number;
  /** The mean size of the first elements. */
  bytesPerRow: number;
  /** For Parquet. */
  type?: ColumnType;
}

export interface Manifest extends SavePlan {
  /** In order. */
  parts: [name: string, count: number][];
}

const PART_NAME = /^part-\d{8,}\.(tensorfeed|parquet)$/;

export const isPart = (name: string): boolean => PART_NAME.test(name);
export const nameOfPart = (number: number, format: SaveFormat): string =>
  `part-${String(number).padStart(8, '0')}.${format}`;

export const textOf = (note: SavePlan): string => `${JSON.stringify({ version: VERSION, ...note })}\n`;

function readNote(folder: Folder, name: string): Partial<Manifest> {
  const text = folder.readText(name);
  let note: (Partial<Manifest> & { version?: unknown }) | null;
  try {
    note = JSON.parse(text) as typeof note;
  } catch (cause) {
    throw new FeedError('DATA_LOSS', `${folder.pathOf(name)} is damaged. Delete the folder, and save again`, { cause });
  }
  if (note?.version === VERSION) return note;
  throw new FeedError(
    'FAILED_PRECONDITION',
    `${folder.pathOf(name)} has version ${String(note?.version)}, and this tensorfeed reads version ${VERSION}. Upgrade tensorfeed`,
  );
}

export const readPlan = (folder: Folder): SavePlan => readNote(folder, PLAN_NAME) as SavePlan;

export function readManifest(folder: Folder): Manifest {
  const manifest = readNote(folder, MANIFEST_NAME);
  const isSound = (part: unknown): boolean =>
    Array.isArray(part) && isPart(String(part[0])) && Number.isSafeInteger(part[1]) && part[1] > 0;
  if (Array.isArray(manifest.parts) && manifest.parts.every(isSound)) return manifest as Manifest;
  throw damaged(folder.pathOf(MANIFEST_NAME), 'its list of parts is not sound');
}
