import { existsSync, readdirSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { FeedError, hasCode, messageOf } from '../errors';
import { confined } from '../util/confinement';
import { notePath } from '../util/files/trace';
import type { Tfjs } from './runtime';

interface ModelJson {
  format?: string;
  modelTopology?: { node?: unknown };
}

type WeightsManifest = { paths: string[]; weights: unknown[] }[];
type Loader = (handler: { load(): Promise<unknown> }) => Promise<unknown>;

interface ModelLoaders {
  loadLayersModel?: Loader;
  loadGraphModel?: Loader;
  node?: { loadSavedModel(folder: string): Promise<unknown> };
  io: {
    getModelArtifactsForJSON(
      json: ModelJson,
      loadWeights: (manifest: WeightsManifest) => Promise<[unknown[], ArrayBufferLike[]]>,
    ): Promise<unknown>;
  };
}

const SAVED_MODEL = 'saved_model.pb';

/** The model's main file, and what tells one state of it from another. */
export function findModel(location: string): { file: string; version: string } {
  const path = resolve(location);
  confined(path);
  const file = [join(path, 'model.json'), join(path, SAVED_MODEL)].find(existsSync) ?? path;
  const stats = statSync(confined(file), { throwIfNoEntry: false });
  if (stats?.isFile()) return { file, version: `${stats.size} ${stats.mtimeMs}` };
  throw new FeedError(
    'NOT_FOUND',
    `loadModel() found no model.json or ${SAVED_MODEL} at ${path}. Every worker must be able to read it at this path`,
  );
}

/** Reads the files itself, as only tfjs-node knows file URLs. */
async function load(tf: ModelLoaders, file: string): Promise<unknown> {
  if (file.endsWith(SAVED_MODEL)) {
    if (!tf.node) throw new Error('a SavedModel needs @tensorflow/tfjs-node, and does not run on WebGPU');
    // TensorFlow opens the files itself.
    for (const name of readdirSync(dirname(file), { recursive: true, encoding: 'utf8' }))
      notePath(confined(join(dirname(file), name)));
    return tf.node.loadSavedModel(dirname(file));
  }
  const json = JSON.parse(await readFile(confined(file), 'utf8')) as ModelJson;
  const loader = json.format === 'graph-model' || json.modelTopology?.node ? tf.loadGraphModel : tf.loadLayersModel;
  if (!loader) throw new Error('this program has loaded only the core of tfjs. Import @tensorflow/tfjs');
  const readWeights = async (path: string): Promise<ArrayBufferLike> =>
    new Uint8Array(await readFile(confined(join(dirname(file), path)))).buffer;
  const artifacts = await tf.io.getModelArtifactsForJSON(json, async (manifest) => [
    manifest.flatMap(({ weights }) => weights),
    await Promise.all(manifest.flatMap(({ paths }) => paths).map(readWeights)),
  ]);
  return loader({ load: () => Promise.resolve(artifacts) });
}

export async function loadModel(tf: Tfjs, file: string): Promise<unknown> {
  try {
    return await load(tf as unknown as ModelLoaders, file);
  } catch (cause) {
    if (hasCode(cause, 'PERMISSION_DENIED')) throw cause;
    throw new FeedError('FAILED_PRECONDITION', `Could not load the model ${file}: ${messageOf(cause)}`, { cause });
  }
}
