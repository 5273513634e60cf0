// Loads tfjs-node quietly, on any version of Node.
import util from 'node:util';

process.env.TF_CPP_MIN_LOG_LEVEL ??= '2';
// Otherwise libtensorflow may look for a cloud's metadata server.
process.env.NO_GCE_CHECK ??= 'true';

// tfjs-node calls these, which Node 23 removed.
util.isNullOrUndefined ??= (value) => value === null || value === undefined;
util.isArray ??= Array.isArray;

export const { default: tf } = await import('@tensorflow/tfjs-node');
